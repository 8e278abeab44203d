"""The protocol's grid of tiles: where they are, and how many steps apart."""

import numpy as np

from model.arrays import Ints
from model.sphere import tile_centres
from training.evaluation.protocol import GRID

COLUMNS, ROWS = GRID
TILES = np.arange(COLUMNS * ROWS)
_YAW, _PITCH = tile_centres(*GRID)
CENTRES = _YAW[TILES % COLUMNS], _PITCH[TILES // COLUMNS]


def steps(a: Ints, b: Ints) -> tuple[Ints, Ints]:
    """Columns from one tile to another, the short way round the seam; and rows."""
    across = np.abs(a % COLUMNS - b % COLUMNS)
    return np.minimum(across, COLUMNS - across), np.abs(a // COLUMNS - b // COLUMNS)


def manhattan(a: Ints, b: Ints) -> Ints:
    across, down = steps(a, b)
    return across + down
