"""What every source of maps must meet, and the way from its maps to a cube.

N maps at the source's rate · S seconds · H rows · W columns
"""

import math
from collections.abc import Iterable

import numpy as np

from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.formats.cube import COLUMNS, MAX_SECONDS, ROWS, Cube
from model.sphere import resize

# Compression leaves a grey picture a little coloured: up to this part of the full scale.
_GREY_TOLERANCE = 0.02


def check_maps(maps_NHW: Floats | Ints, what: str) -> None:
    """Reads the maps without copying them, so they may be larger than memory."""
    count, rows, columns = maps_NHW.shape
    if rows > columns:
        raise ForeviewError(
            f"{what} has {rows} rows and {columns} columns, but an equirectangular map "
            "is not taller than it is wide: are its axes in another order?"
        )
    # A NaN anywhere comes out of both.
    least_N, most_N = maps_NHW.min(axis=(1, 2)), maps_NHW.max(axis=(1, 2))
    for faulty_N, fault in (
        (~(np.isfinite(least_N) & np.isfinite(most_N)), "NaN or infinite values"),
        (least_N < 0, "negative values: logits and z-scores need a sigmoid or an exponential"),
    ):
        if faulty_N.any():
            where = f", at map {faulty_N.argmax()}," if count > 1 else ""
            raise ForeviewError(f"{what}{where} holds {fault}")


def check_fps(fps: float) -> None:
    if not 0 < fps < math.inf:
        raise ForeviewError(f"fps must be a positive number, not {fps}")


def seconds_before(time_s: float) -> int:
    """How many of the whole seconds 0, 1, 2… come before this time."""
    if time_s > MAX_SECONDS:
        raise ForeviewError(
            f"it lasts {time_s:.0f} s or more at this rate, and a cube holds {MAX_SECONDS} s"
        )
    # Containers round timestamps to a millisecond.
    return max(math.ceil(time_s - 1e-3), 0)


def shown_each_second(count: int, fps: float) -> Ints:
    """[S]: which map is showing at each whole second, when map n starts at n / fps."""
    check_fps(fps)
    second_S = np.arange(max(seconds_before(count / fps), 1))
    return np.minimum((second_S + 1e-6) * fps, count - 1).astype(np.intp)


def is_grey(rgb_HW3: Floats) -> bool:
    return bool(np.quantile(np.ptp(rgb_HW3, axis=-1), 0.999) <= _GREY_TOLERANCE)


def grey_map(rgb_HW3: Floats, what: str) -> Floats:
    if not is_grey(rgb_HW3):
        raise ForeviewError(
            f"{what} is in colour, and maps must be grey: "
            "the brightness of a photograph or a coloured heat map is not its saliency"
        )
    map_HW: Floats = rgb_HW3.mean(axis=-1)
    return map_HW


def shrink(map_HW: Floats | Ints) -> Floats:
    """A map at a cube's size. Its peak is divided out first, so that any scale fits float32."""
    map_HW = map_HW.astype(np.float64)
    return resize(map_HW / (map_HW.max() or 1), ROWS, COLUMNS).astype(np.float32)


def gather(video: str, maps: Iterable[Floats], source: str) -> Cube:
    """A cube from shrunk maps, one a second."""
    maps_SHW = np.stack(list(maps))
    if not maps_SHW.any():
        raise ForeviewError("every map is zero all over, so there is no saliency to keep")
    return Cube.of(video, maps_SHW, source)
