"""The ways a player may cut the frame into tiles: a grid, rectangles, or the faces of a cube."""

from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct

from model.arrays import Floats

MAX_COLUMNS, MAX_ROWS, MAX_RECTANGLES = 128, 128, 256
CUBE_FACES = ("right", "left", "up", "down", "front", "back")


class Rectangles(Struct, frozen=True, cache_hash=True):
    """Each is left, top, right and bottom, as parts of the frame."""

    sides: tuple[tuple[float, float, float, float], ...]


Layout: TypeAlias = tuple[int, int] | Rectangles | Literal["cube"]


def tile_count(layout: Layout) -> int:
    if isinstance(layout, Rectangles):
        return len(layout.sides)
    return len(CUBE_FACES) if layout == "cube" else layout[0] * layout[1]


def sides(layout: Layout) -> Floats:
    """[(left, top, right, bottom), tile]. A cube's faces lie three to a row."""
    if isinstance(layout, Rectangles):
        return np.array(layout.sides).T
    columns, rows = (3, 2) if layout == "cube" else layout
    row, column = np.divmod(np.arange(columns * rows), columns)
    return np.stack([column / columns, row / rows, (column + 1) / columns, (row + 1) / rows])


def cover(edges_E: Floats, low_T: Floats, high_T: Floats) -> Floats:
    """[cell, tile]: the part of each cell, between two edges, that lies within each tile's span."""
    shared = np.minimum(edges_E[1:, None], high_T) - np.maximum(edges_E[:-1, None], low_T)
    part: Floats = np.maximum(shared, 0) / np.diff(edges_E)[:, None]
    return part


def cover_frame(across_E: Floats, down_E: Floats, sides_4T: Floats) -> Floats:
    """[cell, tile]: the same for the cells of a lattice over the frame, row-major."""
    left, top, right, bottom = sides_4T
    part = cover(down_E, top, bottom)[:, None] * cover(across_E, left, right)
    return part.reshape(-1, len(left))
