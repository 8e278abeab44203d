"""The protocol's grid of tiles: where they are, and how many steps apart."""

import numpy as np

from model.arrays import Ints
from model.sphere import tile_centres
from training.evaluation.protocol import GRID

COLUMNS, ROWS = GRID
TILES = np.arange(COLUMNS * ROWS)
_YAW, _PITCH = tile_centres(*GRID)
CENTRES = _YAW[TILES % COLUMNS], _PITCH[TILES // COLUMNS]


def steps(a: Ints, b: Ints, columns: int = COLUMNS) -> tuple[Ints, Ints]:
    """Columns from one tile to another, the short way round the seam; and rows."""
    across = np.abs(a % columns - b % columns)
    return np.minimum(across, columns - across), np.abs(a // columns - b // columns)


def manhattan(a: Ints, b: Ints, columns: int = COLUMNS) -> Ints:
    across, down = steps(a, b, columns)
    return across + down
