"""Content cubes: a video's saliency, one map a second.

A cube file is one line of JSON (`CubeInfo`), then its maps as zlib-compressed bytes:
[second, row from the top, column]. Map s shows media time s, scaled so that its peak is 255.
"""

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.features import audience
from model.sphere import resize

FORMAT_VERSION = 1
ROWS, COLUMNS = 18, 32
MAX_SECONDS = 24 * 3600
MAX_ID_LENGTH = 256


class _Header(BaseModel):
    """What every version of the first line has."""

    format: Literal["foreview-cube"]
    version: int


class CubeInfo(_Header):
    """A cube file's first line."""

    video: str = Field(min_length=1, max_length=MAX_ID_LENGTH)
    seconds: int = Field(ge=1, le=MAX_SECONDS)
    source: str = Field(max_length=1000)  # in words: what the maps were made from


@dataclass(frozen=True)
class Cube:
    """A video's content saliency, as bytes."""

    info: CubeInfo
    maps_SHW: Ints

    @classmethod
    def of(cls, video: str, maps_SHW: Floats | Ints, source: str) -> "Cube":
        """A cube from finite, non-negative maps of any size and scale, one a second."""
        try:
            info = CubeInfo(
                format="foreview-cube",
                version=FORMAT_VERSION,
                video=video,
                seconds=len(maps_SHW),
                source=source,
            )
        except ValidationError as error:
            raise ForeviewError.invalid("cannot make a cube", error) from None
        return cls(info, _to_bytes(resize(maps_SHW, ROWS, COLUMNS)))

    @classmethod
    def decode(cls, data: bytes) -> "Cube":
        header, _, packed = data.partition(b"\n")
        info = _decode_info(header)
        size = info.seconds * ROWS * COLUMNS
        unpacker = zlib.decompressobj()
        try:
            maps = unpacker.decompress(packed, size + 1)
        except zlib.error as error:
            raise ForeviewError(f"the cube is damaged: {error}") from None
        if len(maps) != size or not unpacker.eof:
            raise ForeviewError(f"the cube is damaged: it does not hold {info.seconds} whole maps")
        return cls(info, np.frombuffer(maps, np.uint8).reshape(-1, ROWS, COLUMNS))

    def encode(self) -> bytes:
        return self.info.model_dump_json().encode() + b"\n" + zlib.compress(self.maps_SHW.tobytes())

    def model_maps(self) -> Ints:
        """[second, cell], at the size that the model reads."""
        coarse = _to_bytes(resize(self.maps_SHW, audience.ROWS, audience.COLUMNS))
        return coarse.reshape(-1, audience.CELLS)

    def content(self) -> dict[int, bytes]:
        """The maps as `Saliency.content` holds them."""
        return dict(enumerate(map(bytes, self.model_maps())))


def _decode_info(header: bytes) -> CubeInfo:
    try:
        version = _Header.model_validate_json(header).version
        if version != FORMAT_VERSION:
            raise ForeviewError(
                f"the cube has format version {version}, and this Foreview reads {FORMAT_VERSION}"
            )
        return CubeInfo.model_validate_json(header)
    except ValidationError as error:
        raise ForeviewError.invalid("not a Foreview cube", error) from None


def _to_bytes(maps_SHW: Floats) -> Ints:
    peak_S11 = maps_SHW.max(axis=(1, 2), keepdims=True)
    scaled: Ints = np.rint(maps_SHW / np.where(peak_S11 > 0, peak_S11, 1) * 255).astype(np.uint8)
    return scaled
