"""Tiles as an MPD describes them: DASH's Spatial Relationship Description."""

from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from model.tiles.layouts import MAX_COLUMNS, MAX_ROWS, Rectangles
from service.errors import ApiError, Cause

_Length = Annotated[float, Meta(ge=0, le=1e9)]
# Not a tuple of fixed size: beside a bounded type in a union, that crashes msgspec 0.23.
Srd = (
    Annotated[tuple[_Length, ...], Meta(min_length=6, max_length=6)]
    | Annotated[str, Meta(max_length=100)]
)


@lru_cache(maxsize=256)
def rectangles(srd: tuple[Srd, ...]) -> Rectangles:
    tiles = [_numbers(tile, index) for index, tile in enumerate(srd)]
    # In an MPD, one tile may state the frame's size for all.
    frames = {tile[4:] for tile in tiles} - {()}
    sides = []
    for index, tile in enumerate(tiles):
        (x, y, w, h), frame = tile[:4], tile[4:]
        if not frame and len(frames) != 1:
            raise _invalid(index, "lacks W and H, and the other tiles do not agree on them")
        width, height = frame or next(iter(frames))
        if not (width and height and x + w <= width * (1 + 1e-9) and y + h <= height * (1 + 1e-9)):
            raise _invalid(index, "reaches outside its frame of W by H")
        if w * MAX_COLUMNS < width or h * MAX_ROWS < height:
            raise _invalid(index, f"is under the limit of 1/{MAX_COLUMNS} of the frame's side")
        sides.append((x / width, y / height, min((x + w) / width, 1), min((y + h) / height, 1)))
    return Rectangles(tuple(sides))


def _numbers(tile: Srd, index: int) -> tuple[float, ...]:
    if not isinstance(tile, str):
        return tile
    fields = [field.strip() for field in tile.split(",")]
    if len(fields) not in (5, 6, 7, 8) or not all(map(str.isdecimal, fields)):
        raise _invalid(index, "must be an SRD value of whole numbers: source,x,y,w,h,W,H")
    # Six numbers are no MPD's: they are the rectangle alone, without its source.
    return tuple(map(float, fields if len(fields) == 6 else fields[1:7]))


def _invalid(index: int, message: str) -> ApiError:
    return ApiError(Cause.invalid, message, f"srd[{index}]")
