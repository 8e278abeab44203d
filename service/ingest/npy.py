"""Maps in a `.npy` file.

N maps · H rows · W columns
"""

import io
import math
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from model.errors import ForeviewError
from model.formats.cube import Cube
from service.ingest.maps import check_maps, gather, shown_each_second, shrink


def cube_from_npy(video: str, data: bytes, fps: float, source: str = "an uploaded .npy") -> Cube:
    """A cube from the bytes of a `.npy` file that holds `fps` maps for each second."""
    return _cube(video, _view(io.BytesIO(data), np.frombuffer(data, np.uint8)), fps, source)


def cube_from_npy_file(video: str, path: Path, fps: float, source: str) -> Cube:
    with path.open("rb") as file:
        return _cube(video, _view(file, np.memmap(file, np.uint8, "r")), fps, source)


def _view(file: BinaryIO, data: NDArray[np.uint8]) -> NDArray[Any]:
    """The array, in place. `np.load` would allocate whatever size a header claims."""
    file.seek(0)
    try:
        old = npy_format.read_magic(file) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise ForeviewError(f"not a .npy file, or its header is damaged: {error}") from None
    if dtype.kind not in "buif":
        raise ForeviewError(f"the array holds {dtype.name}, and maps must be real numbers")
    if min(shape, default=1) < 1:
        raise ForeviewError(f"the array is empty: its shape is {list(shape)}")
    body, size = data[file.tell() :], math.prod(shape) * dtype.itemsize
    if len(body) < size:
        raise ForeviewError(f"the array is truncated: it has {len(body)} of its {size} bytes")
    if len(body) > size:
        raise ForeviewError(
            f"{len(body) - size} bytes follow the array: save all the maps with one np.save"
        )
    return np.asarray(body).view(dtype).reshape(shape, order="F" if fortran_order else "C")


def _cube(video: str, array: NDArray[Any], fps: float, source: str) -> Cube:
    maps_NHW = array
    if array.ndim == 4 and 1 in (array.shape[1], array.shape[3]):
        maps_NHW = array.squeeze(1 if array.shape[1] == 1 else 3)
    if maps_NHW.ndim != 3:
        raise ForeviewError(
            f"the array's shape is {list(array.shape)}, and must be [maps, rows, columns]"
        )
    check_maps(maps_NHW, "the array")
    shown_S = shown_each_second(len(maps_NHW), fps)
    # At a slow rate one map serves many seconds, and is shrunk only once.
    small = {index: shrink(maps_NHW[index]) for index in np.unique(shown_S)}
    return gather(video, (small[index] for index in shown_S), source)
