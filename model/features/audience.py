"""Audience maps: for each second of a video, the sum of where its viewers looked.

A viewer gives one *look* a second: their first direction in it, with a random error for privacy,
quantised to a fine lattice. A look adds `LOOK_WEIGHT` to the four cells around it, in whole
numbers, so that sums are exact, add in any order, and count their own viewers.
"""

from collections.abc import Iterable

import numpy as np

from model.arrays import Floats, Ints

ROWS, COLUMNS = 9, 16
CELLS = ROWS * COLUMNS
SUM = np.dtype("<u4")
# With fewer viewers than this, a map would be someone's path.
MIN_VIEWERS = 3
NO_LOOK = 0
EMPTY_MAP = bytes(CELLS * SUM.itemsize)

# Degrees of yaw and pitch. Each viewer is moved to a random point of an ellipse with these radii,
# which averaging their looks cannot undo. It is flat because people stay near the horizon, so an
# error in pitch hides little. Each look is then moved again, which hides the head's small motions.
_OFFSET_DEG, _JITTER_DEG = (20, 9), (6, 4)
# A fixed point could be worked out from where the crowd looked. So every few seconds the point is
# drawn anew, within this part of a turn to either side of the viewer's own.
_REDRAW_S, _REDRAW_TURNS = 5, 0.16

_STEPS = 8  # lattice points from one cell's centre to the next
LOOK_WEIGHT = _STEPS**2
_FINE_COLUMNS, _FINE_ROWS = COLUMNS * _STEPS, (ROWS - 1) * _STEPS + 1


def _spread() -> Ints:
    """[look, cell]: what a look adds to a map."""
    down = np.abs(np.arange(_FINE_ROWS)[:, None] - np.arange(ROWS) * _STEPS)
    across = np.abs(np.arange(_FINE_COLUMNS)[:, None] - np.arange(COLUMNS) * _STEPS)
    across = np.minimum(across, _FINE_COLUMNS - across)
    by_row, by_column = (np.maximum(_STEPS - d, 0).astype(np.uint8) for d in (down, across))
    return np.pad(np.kron(by_row, by_column), ((1, 0), (0, 0)))


_SPREAD = _spread()


def quantise(yaw_deg: Floats, pitch_deg: Floats) -> Ints:
    column = np.rint(((yaw_deg / 360 + 0.5) * COLUMNS - 0.5) * _STEPS) % _FINE_COLUMNS
    row = np.clip(np.rint(((0.5 - pitch_deg / 180) * ROWS - 0.5) * _STEPS), 0, _FINE_ROWS - 1)
    look: Ints = (1 + row * _FINE_COLUMNS + column).astype(np.uint16)
    return look


def noisy_looks(
    yaw_deg: Floats, pitch_deg: Floats, second: Ints, secret: Ints, rng: np.random.Generator
) -> Ints:
    """Directions as they may be summed. `secret` holds 64 random bits of each look's viewer."""
    period = (second.astype(np.uint64) + secret % _REDRAW_S) // _REDRAW_S
    turns = secret / 2**64 + _REDRAW_TURNS * (2 * _uniform(secret, period) - 1)
    angle = 2 * np.pi * turns
    return quantise(
        rng.normal(yaw_deg + _OFFSET_DEG[0] * np.cos(angle), _JITTER_DEG[0]),
        rng.normal(pitch_deg + _OFFSET_DEG[1] * np.sin(angle), _JITTER_DEG[1]),
    )


def _uniform(seed: Ints, index: Ints) -> Floats:
    """From 0 to 1: number `index` of the SplitMix64 sequence of each seed, the same anywhere."""
    bits = seed + index * 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor
    return bits / 2**64


def look_maps(look: Ints) -> Ints:
    """[..., cell]: the map of each look alone; empty for `NO_LOOK`."""
    return _SPREAD.take(look, axis=0)


def as_array(maps: Iterable[bytes]) -> Ints:
    """[map, cell], from stored maps."""
    return np.frombuffer(b"".join(maps), SUM).reshape(-1, CELLS)


def as_maps(second_S: Ints, sums_SC: Ints) -> dict[int, bytes]:
    """Stored maps by second, from [second, cell] sums."""
    return dict(zip(second_S.tolist(), (row.tobytes() for row in sums_SC.astype(SUM)), strict=True))


def viewers(sums: Ints) -> Ints:
    count: Ints = sums.sum(-1, dtype=np.int64) // LOOK_WEIGHT
    return count


def first_in_second(media_s: Floats, owner: Ints) -> tuple[Ints, Ints]:
    """Which poses are looks, and the second of each. Poses are sorted by owner, then time."""
    second = np.floor(media_s + 1e-3).astype(np.int64)
    first = second >= 0
    first[1:] &= (second[1:] != second[:-1]) | (owner[1:] != owner[:-1])
    return np.flatnonzero(first), second[first]


def sum_by_group(group: Ints, look: Ints, groups: int) -> Ints:
    """[group, cell]: the summed maps of each group's looks."""
    order = np.argsort(group, kind="stable")
    present, starts = np.unique(group[order], return_index=True)
    sums = np.zeros((groups, CELLS), SUM)
    sums[present] = np.add.reduceat(look_maps(look[order]), starts, axis=0, dtype=SUM)
    return sums
