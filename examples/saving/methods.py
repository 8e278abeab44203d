"""The ways to choose each segment's sharp tiles, each at all the settings that it may be tuned to.

N segments that a viewer watched · T tiles · C directions on a lattice
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from examples.saving.encodes import Grid
from examples.saving.predictions import newest_pose
from examples.saving.viewports import Viewing, screen_directions, sum_by_tile
from model.arrays import Bools, Floats
from model.sphere import tile_centres, tile_index, wrap
from model.tiles.plan import allocate

TARGETS = (
    0.5,
    0.6,
    0.7,
    0.75,
    0.8,
    0.85,
    0.88,
    0.9,
    0.92,
    0.94,
    0.95,
    0.96,
    0.97,
    0.98,
    0.99,
    0.998,
)
# A still head's region is its view, blurred by so many degrees of yaw and of pitch, and cut off
# where a tile fills less than a threshold's part of it, as a multiple of the average tile's.
_SPREADS_DEG = ((3, 3), (12, 5), (12, 10), (25, 5), (25, 12), (45, 8), (45, 16), (80, 12))
_THRESHOLDS = (3, 2.4, 2, 1.6, 1.3, 1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.12, 0.06, 0.02, 0.005, 0.0001)
_LATTICE = (120, 60)


class Choice(NamedTuple):
    """Which tiles one setting of a method fetches."""

    setting: str
    fetched_NT: Bools


def plan(share_NT: Floats, ladder_T2: Floats, target: float) -> Bools:
    """The tiles that Foreview's plan fetches. A tile's ladder is: skipped, or sharp."""
    unlimited_N, target_N = (np.full(len(share_NT), each) for each in (np.inf, target))
    return allocate(share_NT, ladder_T2, unlimited_N, target_N).quality_WT > 0


def planned(share_NT: Floats, ladder_T2: Floats) -> Iterator[Choice]:
    for target in TARGETS:
        yield Choice(f"target {target}", plan(share_NT, ladder_T2, target))


def region(share_NT: Floats) -> Iterator[Choice]:
    for threshold in _THRESHOLDS:
        yield Choice(f"threshold {threshold}", share_NT * share_NT.shape[1] >= threshold)


def still_shares(watched: Sequence[Viewing], buffer_s: int, grid: Grid) -> dict[str, Floats]:
    """[N, T] for each spread: the tiles' shares of the screen if the head stays about where it is.

    The player knows its own head, so this takes the pose of the very moment of choosing.
    """
    heads = [(v.trace, newest_pose(v.trace, np.array(v.seconds) - buffer_s)) for v in watched]
    yaw_N = np.concatenate([trace.yaw_deg[pose] for trace, pose in heads])
    pitch_N = np.concatenate([trace.pitch_deg[pose] for trace, pose in heads])
    yaws, pitches = tile_centres(*_LATTICE)

    def weights(offset_deg: Floats, spread_deg: float) -> Floats:
        bell: Floats = np.exp(-0.5 * (offset_deg / spread_deg) ** 2)
        bell /= bell.sum(axis=1, keepdims=True)
        return bell

    return {
        f"spread {across}° by {down}°": np.einsum(
            "nc,nr,rct->nt",
            weights(wrap(yaws - yaw_N[:, None]), across),
            weights(pitches - pitch_N[:, None], down),
            _view_shares(grid),
            optimize=True,
        )
        for across, down in _SPREADS_DEG
    }


@cache
def _view_shares(grid: Grid) -> Floats:
    """[row, column, T]: each tile's part of the screen, for a head that faces each lattice cell."""
    yaws, pitches = tile_centres(*_LATTICE)
    views = (screen_directions(yaws, np.full_like(yaws, pitch), (48, 40)) for pitch in pitches)
    return np.array([sum_by_tile(tile_index(*view, *grid), math.prod(grid)) for view in views])
