"""The two saliency channels as the network reads them, and the prior that they imply.

B predictions · T instants that the network reads · L seconds fetched · C cells of a map
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np

from model.arrays import Bools, Floats, Ints
from model.features.audience import (
    CELLS,
    EMPTY_MAP,
    LOOK_WEIGHT,
    MIN_VIEWERS,
    as_array,
)
from model.sphere import overlaps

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
_ONES = np.ones(CELLS, np.float32)
_VIEWER_PARTS = _ONES / LOOK_WEIGHT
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
    sums_BLC = as_array(audience).astype(np.float32).reshape(shape)
    content_BTC = np.frombuffer(b"".join(content), np.uint8).astype(np.float32).reshape(shape)
    return prepare(content_BTC, sums_BLC, second_BL, media_BT)


def seconds_to_fetch(media_BT: Floats) -> Ints:
    second_BT = np.rint(media_BT).astype(np.int64)
    return np.concatenate([second_BT[:, :1] + _BACK, second_BT], axis=1)


def prepare(content_BTC: Floats, sums_BLC: Floats, second_BL: Ints, media_BT: Floats) -> Maps:
    """Scales raw maps. A second with too few viewers takes the last one before it with enough."""
    sums_NC = sums_BLC.reshape(-1, CELLS)
    viewers_N = sums_NC @ _VIEWER_PARTS
    row_N = np.arange(len(viewers_N))
    row_N[viewers_N < MIN_VIEWERS] = -1
    row_BT = np.maximum.accumulate(row_N.reshape(second_BL.shape), axis=1)[:, LOOK_BACK_S:]
    known_BT = row_BT >= 0
    viewers_BT = viewers_N[row_BT] * known_BT

    crowd_BT2 = np.empty((*row_BT.shape, 2), np.float32)
    crowd_BT2[..., 0] = viewers_BT / (viewers_BT + _PRIOR_VIEWERS)
    crowd_BT2[..., 1] = (media_BT - second_BL.take(row_BT)) * known_BT

    content_BT = content_BTC @ _ONES
    return Maps(
        _to_mean_one(content_BTC, content_BT),
        _to_mean_one(sums_NC.take(row_BT, axis=0), viewers_BT * LOOK_WEIGHT),
        crowd_BT2,
        np.array([np.logical_or.reduce(content_BT, axis=1), known_BT[:, -1]]).T,
    )


def _to_mean_one(maps_BTC: Floats, total_BT: Floats) -> Floats:
    maps_BTC *= (CELLS / np.maximum(total_BT, 1e-6))[..., None]
    maps_BTC[total_BT == 0] = 1
    return maps_BTC


def prior(
    maps: Maps, general_C: Floats, blend_BWT: Floats, content_trust: float = NEAR_CONTENT_TRUST
) -> Floats:
    """[B, W, C]: where someone of whom we know nothing else would look.

    Each instant's prior sums to 1, and each result is a blend of those.
    """
    trust_BT = maps.crowd_BT2[..., 0] * np.exp(np.abs(maps.crowd_BT2[..., 1]) / -_AUDIENCE_MEMORY_S)
    content_BTC = maps.content_BTC + np.float32(1 / content_trust - 1)
    scale_BT = (1 - trust_BT) / (content_BTC @ general_C)
    prior_BWC: Floats = (blend_BWT * scale_BT[:, None]) @ content_BTC
    prior_BWC *= general_C
    prior_BWC += (blend_BWT * (trust_BT / CELLS)[:, None]) @ maps.audience_BTC
    return prior_BWC


def resize(maps_SHW: Floats | Ints, rows: int, columns: int) -> Floats:
    """Equirectangular maps at another size, each cell the mean of what it covers."""
    down, across = overlaps(rows, maps_SHW.shape[-2]), overlaps(columns, maps_SHW.shape[-1])
    resized: Floats = down.astype(np.float32) @ maps_SHW @ across.T.astype(np.float32)
    return resized
