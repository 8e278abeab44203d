"""The ways a player may cut the sphere into tiles: a grid, rectangles, or the faces of a cube."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from model.arrays import Floats
from model.sphere import tile_centres, unit_vectors

MAX_COLUMNS, MAX_ROWS, MAX_RECTANGLES = 128, 128, 256
CUBE_FACES = ("right", "left", "up", "down", "front", "back")


class Rectangles(NamedTuple):
    """Each is left, top, right and bottom, as parts of the equirectangular frame."""

    sides: tuple[tuple[float, float, float, float], ...]


Layout: TypeAlias = tuple[int, int] | Rectangles | Literal["cube"]


def tile_count(layout: Layout) -> int:
    if isinstance(layout, Rectangles):
        return len(layout.sides)
    return len(CUBE_FACES) if layout == "cube" else layout[0] * layout[1]


def sides(layout: tuple[int, int] | Rectangles) -> Floats:
    """[(left, top, right, bottom), tile]"""
    if isinstance(layout, Rectangles):
        return np.array(layout.sides).T
    columns, rows = layout
    row, column = np.divmod(np.arange(columns * rows), columns)
    return np.stack([column / columns, row / rows, (column + 1) / columns, (row + 1) / rows])


def cover(edges_E: Floats, low_T: Floats, high_T: Floats) -> Floats:
    """[cell, tile]: the part of each cell, between two edges, that lies within each tile's span."""
    shared = np.minimum(edges_E[1:, None], high_T) - np.maximum(edges_E[:-1, None], low_T)
    part: Floats = np.maximum(shared, 0) / np.diff(edges_E)[:, None]
    return part


def cover_frame(across_E: Floats, down_E: Floats, layout: tuple[int, int] | Rectangles) -> Floats:
    """[cell, tile]: the same for the cells of a lattice over the frame, row-major."""
    left, top, right, bottom = sides(layout)
    part = cover(down_E, top, bottom)[:, None] * cover(across_E, left, right)
    return part.reshape(-1, len(left))


def cube_faces(columns: int, rows: int) -> Floats:
    """[face, row, column]: 1 where the centre of the frame's cell lies on the face."""
    yaw, pitch = tile_centres(columns, rows)
    vectors = unit_vectors(yaw, pitch[:, None])
    face = np.stack([vectors, -vectors], axis=-1).reshape(rows, columns, -1).argmax(axis=-1)
    masks: Floats = np.eye(len(CUBE_FACES))[:, face]
    return masks
