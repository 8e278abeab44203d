"""What the audience's random error hides, and what it costs.

    python scripts/measure_privacy.py TRACES…

The attacker gets each viewer's looks, as by comparing maps, and knows how the error is drawn.

V viewers · S seconds · K candidates for a viewer's offset
"""

import sys
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from model.arrays import Floats, Ints
from model.features import audience
from model.formats.trace import Video, read_videos
from model.predictor import Predictor
from model.runner import Runner
from model.sphere import degrees_between, tile_centres, unit_vectors, vector_angles, wrap
from training.evaluation.evaluate import evaluate
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.protocol import MAX_AUDIENCE, cases
from training.evaluation.tables import markdown

SECONDS = 50
_YAW, _PITCH = tile_centres(audience.COLUMNS, audience.ROWS)
CELL_VECTORS = unit_vectors(_YAW, _PITCH[:, None]).reshape(-1, 3)
# The means that a viewer's error may have, in degrees of yaw and pitch.
_ANGLE_K = np.linspace(0, 2 * np.pi, 36, endpoint=False)
OFFSET_2K = np.stack([17 * np.cos(_ANGLE_K), 7.6 * np.sin(_ANGLE_K)])


def directions(looks: Ints) -> Floats:
    """[2, ...]: yaw and pitch."""
    return np.stack(vector_angles(*np.moveaxis(audience.look_maps(looks) @ CELL_VECTORS, -1, 0)))


def corrected(own_2S: Floats, others_2VS: Floats) -> Floats:
    """Takes off the offset that best fits the crowd, the horizon, and a start facing front."""
    path_2KS = own_2S[:, None] - OFFSET_2K[..., None]

    def closeness(apart_2: Floats) -> Floats:
        near: Floats = np.exp(-0.5 * ((wrap(apart_2[0]) / 12) ** 2 + (apart_2[1] / 7) ** 2))
        return near

    crowd_KS = closeness(path_2KS[:, :, None] - others_2VS[:, None]).mean(axis=1)
    # Neighbouring seconds are much alike, so each counts as a quarter of an observation.
    fit_K = np.log(crowd_KS + 0.003).sum(axis=1) / 4 + np.log(closeness(path_2KS[..., 0]) + 0.003)
    fit_K -= 0.5 * (np.median(path_2KS[1], axis=1) / 5) ** 2
    weight_K = np.exp(fit_K - fit_K.max())
    path_2S: Floats = own_2S - (OFFSET_2K @ weight_K / weight_K.sum())[:, None]
    return path_2S


def errors(video: Video) -> list[Floats]:
    """For each viewer of all the first `SECONDS`: the mean error of their looks, and corrected."""
    (_, noisy_SV), (_, exact_SV) = video.looks, video.draw_looks(None)
    whole_V = (exact_SV[:SECONDS] != audience.NO_LOOK).sum(axis=0) == SECONDS
    seen_2VS, true_2VS = (directions(looks[:SECONDS, whole_V].T) for looks in (noisy_SV, exact_SV))
    found = []
    for viewer in range(whole_V.sum() if whole_V.sum() > 1 else 0):
        own_2S, truth_S3 = seen_2VS[:, viewer], unit_vectors(*true_2VS[:, viewer])
        guesses = own_2S, corrected(own_2S, np.delete(seen_2VS, viewer, axis=1))
        found.append(
            np.mean([degrees_between(unit_vectors(*g), truth_S3) for g in guesses], axis=1)
        )
    return found


class ExactVideo(Video):
    """The same video, with no error in its audience's looks."""

    @cached_property
    def looks(self) -> tuple[Ints, Ints]:
        return self.draw_looks(None)


def missed(videos: list[Video], viewers: int) -> float:
    """At one in four of the protocol's moments, over the five seconds."""
    asked = [replace(case, second_N=case.second_N[::4]) for case in cases(videos)]
    (report,) = evaluate(asked, {"": ModelForecaster(Predictor(Runner()), viewers)}).values()
    return float(np.mean(report[""]["missed"]))


def main(paths: list[Path]) -> None:
    rows = []
    for name, members in groupby(read_videos(paths), lambda video: video.set):
        videos = list(members)
        as_seen, attacked = np.mean([error for video in videos for error in errors(video)], axis=0)
        exact: list[Video] = [ExactVideo(video.set, video.name, video.traces) for video in videos]
        alone, noisy, best = missed(videos, 0), *(missed(v, MAX_AUDIENCE) for v in (videos, exact))
        cost = f"{(noisy - best) / (alone - best):.0%}"
        rows.append([name, f"{as_seen:.1f}°", f"{attacked:.1f}°", cost])
    print(
        markdown(
            ["Set", "A look's error", "After the correction", "The audience's gain lost"], rows
        )
    )


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
