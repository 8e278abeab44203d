"""Scores of one case's forecast. Each is an array with a row for each moment.

N moments · F frames · W windows · T tiles
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from model.arrays import Floats, Ints
from model.sphere import degrees_between, tile_index, unit_vectors
from training.evaluation.grid import CENTRES, manhattan
from training.evaluation.protocol import (
    DIRECTION_S,
    FOV_DEG,
    FRAMES_S,
    GRID,
    NEAR_S,
    Case,
    Forecast,
)
from training.evaluation.screen import evenly, on_screen, screen_share
from training.evaluation.streaming.qoe import allocate, quality

# The instants of a window where the screen is scored.
_SHARE_S = np.arange(1, 6) / 5
# `visible` speaks of a random instant, so these sit evenly about the window's middle.
_SEEN_S = _SHARE_S - 0.1
# One flat denial of the true tile must not make a whole set's score infinite.
_LEAST_CHANCE = 1e-6


class Truth(NamedTuple):
    """What a case's viewer really did."""

    tile_NF: Ints
    direction_N33: Floats
    share_N5T: Floats
    grid: tuple[int, int]

    @classmethod
    def of(cls, case: Case) -> "Truth":
        tile_NF = tile_index(*case.truth(FRAMES_S), *case.grid)
        return cls(
            tile_NF, unit_vectors(*case.truth(DIRECTION_S)), true_share(case, NEAR_S), case.grid
        )


def true_share(case: Case, start_W: Floats) -> Floats:
    """[N, W, T]: the part of the screen that each tile fills, in the seconds that start then."""
    view = case.truth(start_W[:, None] + _SHARE_S)
    share_NWT: Floats = screen_share(*view, case.grid, case.fov_deg, evenly(12)).mean(axis=2)
    return share_NWT


def true_visible(case: Case, start_W: Floats) -> Floats:
    """[N, W, T]: the part of each of those seconds for which some of each tile shows."""
    view = case.truth(start_W[:, None] + _SEEN_S)
    seen_NWT: Floats = on_screen(*view, case.grid, case.fov_deg).mean(axis=2)
    return seen_NWT


def score(forecast: Forecast, truth: Truth) -> dict[str, Floats]:
    tile_NF = forecast.centre_NFT.argmax(axis=-1)
    direction_N33 = unit_vectors(*np.moveaxis(forecast.direction_N32, -1, 0))
    scores = {
        "accuracy": (tile_NF == truth.tile_NF).mean(axis=1),
        "manhattan": manhattan(tile_NF, truth.tile_NF, truth.grid[0]).mean(axis=1),
        "degrees": degrees_between(direction_N33, truth.direction_N33),
        "missed": missed(forecast.rank_N5T, truth.share_N5T),
    }
    if forecast.visible_N5T is not None:
        chance_NF1 = np.take_along_axis(forecast.centre_NFT, truth.tile_NF[..., None], axis=-1)
        scores["log_likelihood"] = np.log(np.maximum(chance_NF1, _LEAST_CHANCE)).mean(axis=(1, 2))
    if truth.grid != GRID:  # the paper's own metrics are defined on its grid
        return scores
    scores["overlap"] = _overlaps()[tile_NF, truth.tile_NF].mean(axis=1)
    return scores | quality(allocate(tile_NF), truth.tile_NF)


def missed(rank: Floats, share: Floats) -> Floats:
    """The percentage of the screen that falls outside the third of the tiles ranked highest."""
    fetched = round(rank.shape[-1] / 3)
    left = np.argpartition(-rank, fetched, axis=-1)[..., fetched:]
    percent: Floats = 100 * np.take_along_axis(share, left, axis=-1).sum(axis=-1)
    return percent


@cache
def _overlaps() -> Floats:
    """[T, T]: of the tiles that screens centred on two tiles show, the part that both show."""
    shows_TT = on_screen(*CENTRES, GRID, FOV_DEG)
    both, either = shows_TT[:, None] & shows_TT, shows_TT[:, None] | shows_TT
    overlap_TT: Floats = both.sum(axis=-1) / either.sum(axis=-1)
    return overlap_TT
