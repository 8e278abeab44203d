"""Whether viewers get the sharp screen that a plan's `target` promises. Exits with 1 if not.

Usage: python scripts/measure_targets.py [--model FILE] TRACES...

N moments · W windows · T tiles
"""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, product
from pathlib import Path

import numpy as np

from model import SHIPPED_MODEL
from model.arrays import Floats
from model.formats.trace import read_videos
from model.predictor import Predictor
from model.runner import Runner
from model.tiles.plan import allocate
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.protocol import FOV_DEG, MAX_AUDIENCE, Case, cases
from training.evaluation.screen import evenly, screen_share
from training.evaluation.tables import markdown

TARGETS = (0.8, 0.9, 0.95, 0.98)
GRIDS = ((6, 4), (12, 6))
AHEAD_S = np.array([1.0, 4.0])
ALLOWED_SHORTFALL = 0.01
SKIP_OR_FETCH = np.array([[0.0, 1.0]])
# The moments of a segment at which the real screen is looked at.
WITHIN_S = np.array([1, 3, 5]) / 6


def real_shares(asked: Sequence[Case], grid: tuple[int, int]) -> Floats:
    """[N, W, T]"""
    views = (case.truth(AHEAD_S[:, None] + WITHIN_S) for case in asked)
    return np.concatenate([screen_share(*v, grid, FOV_DEG, evenly(12)).mean(axis=2) for v in views])


def outcome(share_NT: Floats, real_NT: Floats, target: float) -> tuple[float, float]:
    """The part of the screen that was really sharp, and the part of the tiles that was fetched."""
    each_N = np.ones(len(share_NT))
    fetched_NT = allocate(share_NT, SKIP_OR_FETCH, each_N * np.inf, each_N * target).quality_WT
    return float((fetched_NT * real_NT).sum(axis=1).mean()), float(fetched_NT.mean())


def main(paths: list[Path], model_file: Path) -> bool:
    predictor, windows_W2 = Predictor(Runner(model_file)), AHEAD_S[:, None] + (0, 1)
    rows, margins = [], []
    for set_name, members in groupby(cases(read_videos(paths)), lambda case: case.video.set):
        asked = list(members)
        real = {grid: real_shares(asked, grid) for grid in GRIDS}
        for grid, viewers in product(GRIDS, (0, MAX_AUDIENCE)):
            model = ModelForecaster(predictor, viewers)
            on_grid = (replace(case, grid=grid) for case in asked)
            share_NWT = np.concatenate([model.ask(c, ("share", windows_W2))[0][0] for c in on_grid])
            for window, ahead_s in enumerate(AHEAD_S):
                found = [outcome(share_NWT[:, window], real[grid][:, window], t) for t in TARGETS]
                margins += [sharp - t for (sharp, _), t in zip(found, TARGETS, strict=True)]
                cells = [f"{sharp:.3f} ({fetched:.0%})" for sharp, fetched in found]
                labels = "{}×{}".format(*grid), "yes" if viewers else "no", f"{ahead_s:.0f} s"
                rows.append([set_name, *labels, *cells])
    print(markdown(["Set", "Tiles", "Audience", "Ahead", *map(str, TARGETS)], rows))
    print(f"\nSharp part less target: from {min(margins):+.3f} to {max(margins):+.3f}.")
    return min(margins) >= -ALLOWED_SHORTFALL


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    arguments = parser.parse_args()
    sys.exit(not main(arguments.traces, arguments.model))
