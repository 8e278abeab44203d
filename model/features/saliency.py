"""The two saliency channels as the network reads them, and the prior that they imply.

B predictions · T instants that the network reads · L seconds fetched · C cells of a map
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np

from model.arrays import Bools, Floats, Ints
from model.compiled import vectorised
from model.features.audience import (
    CELLS,
    EMPTY_MAP,
    LOOK_WEIGHT,
    MIN_VIEWERS,
    as_array,
)

# A live audience's newest map is a few seconds old by the time that it has been gathered.
LOOK_BACK_S = 3
# The general prior counts as this many viewers, so that a small audience moves it only a little.
_PRIOR_VIEWERS = 4.0
# How long an audience's map says something about later seconds that nobody has seen yet.
_AUDIENCE_MEMORY_S = 20.0
# Nothing vouches for a content map, so it decides only this part of the prior. Within the horizon
# the network reads the map too, and a larger part would mostly let wrong maps do more harm.
NEAR_CONTENT_TRUST, FAR_CONTENT_TRUST = 0.03, 0.1

_NO_CONTENT = bytes(CELLS)
_BACK = np.arange(-LOOK_BACK_S, 0)


@dataclass(slots=True)
class Saliency:
    """What is known of a video, by whole second of media time."""

    content: dict[int, bytes] = field(default_factory=dict)  # a byte a cell
    audience: dict[int, bytes] = field(default_factory=dict)  # a `SUM` a cell


class Maps(NamedTuple):
    """Maps have a mean of 1, and are flat where nothing is known."""

    content_BTC: Floats
    audience_BTC: Floats
    # Zero where there is no audience; else how far to trust its size, and how old its map is.
    crowd_BT2: Floats
    used_B2: Bools  # whether there is any content, and any audience


def fetch(videos: Sequence[Saliency], media_BT: Floats) -> Maps:
    """The maps nearest to these media times."""
    second_BL = seconds_to_fetch(media_BT)
    content: list[bytes] = []
    audience: list[bytes] = []
    no_content, no_audience = repeat(_NO_CONTENT), repeat(EMPTY_MAP)
    for video, seconds in zip(videos, second_BL.tolist(), strict=True):
        content += map(video.content.get, seconds[LOOK_BACK_S:], no_content)
        audience += map(video.audience.get, seconds, no_audience)
    shape = (len(videos), -1, CELLS)
    content_BTC = np.frombuffer(b"".join(content), np.uint8).reshape(shape)
    return prepare(content_BTC, as_array(audience).reshape(shape), second_BL, media_BT)


def seconds_to_fetch(media_BT: Floats) -> Ints:
    second_BT = np.rint(media_BT).astype(np.int64)
    return np.concatenate([second_BT[:, :1] + _BACK, second_BT], axis=1)


@vectorised
def prepare(
    content_BTC: Floats | Ints, sums_BLC: Floats | Ints, second_BL: Ints, media_BT: Floats
) -> Maps:
    """Scales raw maps. A second with too few viewers takes the last one before it with enough."""
    count, instants = media_BT.shape
    maps = Maps(
        np.empty((count, instants, CELLS), np.float32),
        np.empty((count, instants, CELLS), np.float32),
        np.empty((count, instants, 2), np.float32),
        np.empty((count, 2), np.bool_),
    )
    for row in range(count):
        known, viewers, any_content = 0, 0.0, False
        for fetched in range(LOOK_BACK_S + instants):
            counted = _total(sums_BLC[row, fetched]) / LOOK_WEIGHT
            if counted >= MIN_VIEWERS:
                known, viewers = fetched, counted
            at = fetched - LOOK_BACK_S
            if at >= 0:
                content = _total(content_BTC[row, at])
                any_content |= content > 0
                _to_mean_one(content_BTC[row, at], content, maps.content_BTC[row, at])
                _to_mean_one(
                    sums_BLC[row, known], viewers * LOOK_WEIGHT, maps.audience_BTC[row, at]
                )
                age_s = media_BT[row, at] - second_BL[row, known]
                maps.crowd_BT2[row, at, 0] = viewers / (viewers + _PRIOR_VIEWERS)
                maps.crowd_BT2[row, at, 1] = age_s if viewers else 0
        maps.used_B2[row, 0], maps.used_B2[row, 1] = any_content, viewers > 0
    return maps


@vectorised
def _total(map_C: Floats | Ints) -> float:
    total = np.float32(0)
    for cell in range(CELLS):
        total += np.float32(map_C[cell])
    return np.float64(total)


@vectorised
def _to_mean_one(map_C: Floats | Ints, total: float, scaled_C: Floats) -> None:
    scale, flat = np.float32(CELLS / total if total else 0), np.float32(not total)
    for cell in range(CELLS):
        scaled_C[cell] = np.float32(map_C[cell]) * scale + flat


@vectorised
def prior(maps: Maps, general_C: Floats, blend_BWT: Floats, content_trust: float) -> Floats:
    """[B, W, C]: where someone of whom we know nothing else would look.

    Each instant's prior sums to 1, and each result is a blend of those.
    """
    count, windows, instants = blend_BWT.shape
    prior_BWC, own_C = np.zeros((count, windows, CELLS), np.float32), np.empty(CELLS, np.float32)
    untrusted = np.float32(1 / content_trust - 1)
    for row in range(count):
        for at in range(instants):
            size, age_s = maps.crowd_BT2[row, at, 0], maps.crowd_BT2[row, at, 1]
            trust = size * math.exp(-abs(age_s) / _AUDIENCE_MEMORY_S)
            content_C, audience_C = maps.content_BTC[row, at], maps.audience_BTC[row, at]
            for cell in range(CELLS):
                own_C[cell] = (content_C[cell] + untrusted) * general_C[cell]
            own_part = (1 - trust) / _total(own_C)
            for window in range(windows):
                weight = blend_BWT[row, window, at]
                if weight:
                    own, crowd = np.float32(weight * own_part), np.float32(weight * trust / CELLS)
                    for cell in range(CELLS):
                        prior_BWC[row, window, cell] += own * own_C[cell] + crowd * audience_C[cell]
    return prior_BWC
