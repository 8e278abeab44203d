"""Where the other viewers looked: the stand-in for baselines that were built to see the video.

N moments · I instants · T tiles · O peaks
"""

import numpy as np

from model.arrays import Floats
from model.features import saliency
from training.evaluation.grid import CENTRES, TILES, steps
from training.evaluation.protocol import Case

_AROUND_TT = np.maximum(*steps(TILES[:, None], TILES)) <= 1


def attention(case: Case, ahead_I: Floats) -> Floats:
    """[N, I, T]: the audience maps that the model reads. Their mean is 1; with nobody, all is."""
    video, count = saliency.Saliency(audience=case.audience_maps()), len(case.second_N)
    maps = saliency.fetch([video] * count, np.add.outer(case.second_N, ahead_I))
    return maps.audience_BTC


def peaks(maps_NT: Floats, count: int) -> Floats:
    """[N, O, (yaw, pitch)]: the highest places, apart from each other; NaN where none is left."""
    left_NT, found = maps_NT.copy(), []
    for _ in range(count):
        tile_N = left_NT.argmax(axis=1)
        place_N2 = np.stack(CENTRES, axis=-1)[tile_N]
        found.append(np.where(left_NT.max(axis=1, keepdims=True) > 1, place_N2, np.nan))
        left_NT[_AROUND_TT[tile_N]] = 0
    return np.stack(found, axis=1)
