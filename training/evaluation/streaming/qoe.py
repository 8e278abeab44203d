"""The paper's quality of experience (its equations 7 to 11), for chunks of one second.

Bitrates count in even shares: with no prediction, every tile would get 1.

N chunks, one after another · F frames · T tiles
"""

import numpy as np

from model.arrays import Floats, Ints
from training.evaluation.grid import COLUMNS, ROWS, TILES, manhattan, steps

_PYRAMID_TT = np.maximum(1 - manhattan(TILES[:, None], TILES) / ((COLUMNS + ROWS) / 2), 0)
_ACROSS_TT, _DOWN_TT = steps(TILES[:, None], TILES)
# Centred on a tile of a 2560×1440 frame, a 600×300 player reaches two columns and one row each way.
_PLAYER_TT = (_ACROSS_TT <= 2) & (_DOWN_TT <= 1)
_PLAYER_MEAN_TT = _PLAYER_TT / _PLAYER_TT.sum(axis=0)


def allocate(predicted_NF: Ints) -> Floats:
    """[N, T] bitrates: a floor, and a pyramid on each frame's predicted tile."""
    weight_NT = 1 + _frames_on(predicted_NF) @ _PYRAMID_TT
    bitrate_NT: Floats = weight_NT / weight_NT.mean(axis=1, keepdims=True)
    return bitrate_NT


def quality(bitrate_NT: Floats, true_NF: Ints) -> dict[str, Floats]:
    mean_NF, square_NF = (
        np.take_along_axis(values_NT @ _PLAYER_MEAN_TT, true_NF, axis=1)
        for values_NT in (bitrate_NT, bitrate_NT**2)
    )
    visited_N = np.count_nonzero(_frames_on(true_NF), axis=1)
    q1 = mean_NF.sum(axis=1) / visited_N
    q2 = np.sqrt(np.maximum(square_NF - mean_NF**2, 0)).sum(axis=1) / visited_N
    q3 = mean_NF.std(axis=1) / visited_N
    q4 = np.abs(np.diff(q1, prepend=q1[0]))
    return {"q1": q1, "q2": q2, "q3": q3, "q4": q4, "qoe": q1 - q2 - q3 - q4}


def _frames_on(tile_NF: Ints) -> Ints:
    count_NT: Ints = (tile_NF[..., None] == TILES).sum(axis=1)
    return count_NT
