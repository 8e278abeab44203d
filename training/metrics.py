"""Scores of one case's forecast. Each is an array with a row for each moment.

N moments · F frames · T tiles
"""

from typing import NamedTuple

import numpy as np

from model.arrays import Floats, Ints
from model.sphere import degrees_between, tile_index, unit_vectors
from training.protocol import DIRECTION_S, FOV_DEG, FRAMES_S, GRID, SCREEN_S, Case, Forecast
from training.screen import evenly, screen_share

FETCHED_TILES = 48


class Truth(NamedTuple):
    tile_NF: Ints
    direction_N33: Floats
    share_N5T: Floats

    @classmethod
    def of(cls, case: Case) -> "Truth":
        share = screen_share(*case.truth(SCREEN_S), GRID, FOV_DEG, evenly(12))
        tile_NF = tile_index(*case.truth(FRAMES_S), *GRID)
        return cls(tile_NF, unit_vectors(*case.truth(DIRECTION_S)), share.mean(axis=2))


def score(forecast: Forecast, truth: Truth) -> dict[str, Floats]:
    tile_NF = forecast.centre_NFT.argmax(axis=-1)
    direction_N33 = unit_vectors(*np.moveaxis(forecast.direction_N32, -1, 0))
    return {
        "accuracy": (tile_NF == truth.tile_NF).mean(axis=1),
        "manhattan": manhattan(tile_NF, truth.tile_NF).mean(axis=1),
        "degrees": degrees_between(direction_N33, truth.direction_N33),
        "missed": missed(forecast.rank_N5T, truth.share_N5T),
    }


def manhattan(a: Ints, b: Ints) -> Ints:
    """Steps from one tile to another, the short way round the seam."""
    columns = GRID[0]
    across = np.abs(a % columns - b % columns)
    steps: Ints = np.minimum(across, columns - across) + np.abs(a // columns - b // columns)
    return steps


def missed(rank: Floats, share: Floats) -> Floats:
    """The percentage of the screen that falls outside the tiles ranked highest."""
    left = np.argpartition(-rank, FETCHED_TILES, axis=-1)[..., FETCHED_TILES:]
    percent: Floats = 100 * np.take_along_axis(share, left, axis=-1).sum(axis=-1)
    return percent
