"""The streaming simulation, run for every predictor of an evaluation.

N moments · W seconds ahead · T tiles
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from tqdm import tqdm

from model.arrays import Floats
from model.errors import ForeviewError
from model.formats.trace import Video
from model.sphere import tile_index
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.metrics import true_share
from training.evaluation.protocol import (
    FRAMES_S,
    GRID,
    NEAR_S,
    TEST_VIDEOS,
    Case,
    Forecaster,
    cases,
)
from training.evaluation.streaming import simulation
from training.evaluation.streaming.bandwidth import Link
from training.evaluation.tables import Report, markdown

# How much of the unscored videos is used to turn a baseline's ranks into shares.
_FITTING_CASES, _FITTING_S = 100, 20
_WHOLE = "whole sphere"
_COLUMNS = {
    "fetched_mbps": ("Fetched, Mbit/s", ".1f"),
    "viewport_mbps": ("Viewport bitrate, Mbit/s", ".1f"),
    "qoe": ("QoE", ".0f"),
    "stalled_percent": ("Stalled, %", ".2f"),
    "bandwidth_needed": ("Bandwidth for equal quality", ".3f"),
}


def simulate(
    asked: Sequence[Case],
    forecasters: Mapping[str, Forecaster],
    unscored: Sequence[Video],
    links: Sequence[Link],
) -> list[dict[str, Any]]:
    """A row for each set, buffer and predictor."""
    asked = [replace(c, far=False) for c in asked if len(c.second_N) > simulation.FIRST_SEGMENT]
    if not asked:
        raise ForeviewError("the streaming simulation needs traces of ten seconds or more")
    fitting = _fitting_cases(unscored)
    by_rank = {
        name: _share_by_rank(forecaster, fitting)
        for name, forecaster in forecasters.items()
        if not isinstance(forecaster, ModelForecaster)
    }
    rows = []
    for set_name, members in groupby(asked, key=lambda case: case.video.set):
        own = list(members)
        viewings = [
            simulation.Viewing(
                true_share(c, NEAR_S[:1])[:, 0], tile_index(*c.truth(FRAMES_S), *GRID)
            )
            for c in own
        ]
        for name in tqdm([_WHOLE, *forecasters], "streaming", disable=None, leave=False):
            shares = None
            if name in forecasters:
                shares = [_shares(forecasters[name], case, by_rank.get(name)) for case in own]
            rows += [
                {"set": set_name, "buffer_s": buffer_s, "predictor": name}
                | simulation.replay(shares, viewings, links, buffer_s)
                | {"bandwidth_needed": simulation.bandwidth_needed(shares, viewings, buffer_s)}
                for buffer_s in simulation.BUFFERS_S
            ]
    return sorted(rows, key=lambda row: (row["set"], row["buffer_s"]))


def streaming_table(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = []
    for (set_name, buffer_s), group in groupby(rows, lambda row: (row["set"], row["buffer_s"])):
        for index, row in enumerate(group):
            figures = [format(row[key], style) for key, (_, style) in _COLUMNS.items()]
            lines.append(["" if index else f"{set_name}, {buffer_s} s", row["predictor"], *figures])
    return markdown(["Set, buffer", "Predictor", *(title for title, _ in _COLUMNS.values())], lines)


def add_to_report(report: Report, rows: Sequence[Mapping[str, Any]]) -> None:
    """The whole sphere is no predictor, so its figures go beside each one's."""
    whole = {(row["set"], row["buffer_s"]): row for row in rows if row["predictor"] == _WHOLE}
    for row in rows:
        if scores := report[row["set"]].get(row["predictor"]):
            beside = {key: whole[row["set"], row["buffer_s"]][key] for key in _COLUMNS}
            scores.setdefault("streaming", []).append({**row, "whole_sphere": beside})


def _fitting_cases(unscored: Sequence[Video]) -> list[Case]:
    found = list(cases([v for v in unscored if not v.matches(TEST_VIDEOS)], clips=False))
    if not found:
        raise ForeviewError(
            "the streaming simulation fits the baselines' tile shares on videos that are not "
            "scored: add some, or leave some out with --video"
        )
    chosen = np.random.default_rng(0).permutation(len(found))[:_FITTING_CASES]
    return [replace(found[i], second_N=found[i].second_N[-_FITTING_S:]) for i in sorted(chosen)]


def _share_by_rank(forecaster: Forecaster, fitting: Sequence[Case]) -> Floats:
    """[W, T]: how much of the screen the forecaster's first, second and later tiles really fill."""
    ranked = [
        np.take_along_axis(true_share(c, NEAR_S), np.argsort(-forecaster(c).rank_N5T), axis=-1)
        for c in fitting
    ]
    return -np.sort(-np.concatenate(ranked).mean(axis=0))


def _shares(forecaster: Forecaster, case: Case, by_rank_WT: Floats | None) -> Floats:
    rank_NWT = forecaster(case).rank_N5T
    if by_rank_WT is None:  # a model ranks tiles by their shares
        return rank_NWT
    shares_NWT = np.empty(rank_NWT.shape, np.float32)
    np.put_along_axis(shares_NWT, np.argsort(-rank_NWT), by_rank_WT[None], axis=-1)
    return shares_NWT
