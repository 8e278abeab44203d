"""From where the view's centre may be, to what that means for each tile.

A tiling is a lattice to integrate the mixture over, and a matrix from its cells to the tiles.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from model import audience
from model.arrays import Floats
from model.sphere import overlaps, tile_centres, tile_edges, unit_vectors

Kind: TypeAlias = Literal["visible", "share", "center"]
MAX_COLUMNS, MAX_ROWS = 128, 128

# A view is wide, so its centre needs only this lattice: each of the prior's cells, in four.
_COLUMNS, _ROWS = 2 * audience.COLUMNS, 2 * audience.ROWS
# Each cell stands for this many views across and down, drawn on a sphere of this many pixels.
_VIEWS = 3
_PIXEL_COLUMNS, _PIXEL_ROWS = 384, 180


class TilingKey(NamedTuple):
    kind: Kind = "visible"
    grid: tuple[int, int] = (16, 9)
    fov_deg: tuple[int, int] = (100, 90)

    @classmethod
    def of(cls, kind: Kind, grid: tuple[int, int], fov_deg: tuple[float, float]) -> "TilingKey":
        """Rounds the field of view to 5°, so that a player that zooms needs few matrices."""
        if kind == "center":
            return cls(kind, grid)
        return cls(kind, grid, (5 * round(fov_deg[0] / 5), 5 * round(fov_deg[1] / 5)))


@dataclass(frozen=True, eq=False)
class Tiling:
    key: TilingKey
    yaw_edges: Floats
    pitch_edges: Floats
    from_cells: Floats | None  # None where the cells are the tiles
    from_prior: Floats

    @property
    def nbytes(self) -> int:
        return sum(m.nbytes for m in (self.from_cells, self.from_prior) if m is not None)

    def tiles(self, cells_WL: Floats, prior_WC: Floats) -> Floats:
        """[W, tiles], from the mixture's mass on the lattice and the prior's on its own cells."""
        tiles_WT = cells_WL if self.from_cells is None else cells_WL @ self.from_cells
        tiles_WT += prior_WC @ self.from_prior
        return tiles_WT


def build_tiling(key: TilingKey) -> Tiling:
    columns, rows = key.grid
    if key.kind == "center":
        from_prior = np.kron(overlaps(audience.ROWS, rows), overlaps(audience.COLUMNS, columns))
        return Tiling(key, *_edges(columns, rows), None, from_prior.astype(np.float32))
    pitch = tile_centres(1, _ROWS * _VIEWS)[1].reshape(_ROWS, _VIEWS)
    from_cells = np.stack([_lattice_row(key, views) for views in pitch]).astype(np.float32)
    from_prior = from_cells.reshape(audience.ROWS, 2, audience.COLUMNS, 2, -1).mean(axis=(1, 3))
    matrices = from_cells.reshape(-1, columns * rows), from_prior.reshape(-1, columns * rows)
    return Tiling(key, *_edges(_COLUMNS, _ROWS), *matrices)


def _edges(columns: int, rows: int) -> tuple[Floats, Floats]:
    yaw, pitch = tile_edges(columns, rows)
    return yaw.astype(np.float32), pitch.astype(np.float32)


def _lattice_row(key: TilingKey, pitch_V: Floats) -> Floats:
    """[lattice column, tile]: the mean over the views that each cell of one row stands for."""
    columns, rows = key.grid
    by_row = overlaps(_PIXEL_ROWS, rows).T @ _screen_area(pitch_V, key.fov_deg)
    # Running sums over two turns make any tile, seen from any yaw, one subtraction.
    running = np.concatenate([by_row[..., :1] * 0, by_row, by_row], axis=-1).cumsum(axis=-1)
    yaw_Y = (np.arange(_COLUMNS * _VIEWS) * 2 + 1) * _PIXEL_COLUMNS // (2 * _COLUMNS * _VIEWS)
    edge_E = np.rint(np.linspace(0, _PIXEL_COLUMNS, columns + 1)).astype(int)
    start_Y = (_PIXEL_COLUMNS // 2 - yaw_Y) % _PIXEL_COLUMNS
    share = np.diff(running[..., start_Y[:, None] + edge_E], axis=-1)
    value = share if key.kind == "share" else share > 1e-12
    mean: Floats = value.reshape(_VIEWS, rows, _COLUMNS, _VIEWS, columns).mean(axis=(0, 3))
    return mean.swapaxes(0, 1).reshape(_COLUMNS, -1)


def _screen_area(pitch_V: Floats, fov_deg: tuple[int, int]) -> Floats:
    """[V, pixel row, pixel column]: the part of a flat screen at yaw 0 that each pixel fills."""
    sine, cosine = (
        f(np.radians(pitch_V, dtype=np.float32))[:, None, None] for f in (np.sin, np.cos)
    )
    right, up, forward = _PIXELS
    depth = up * sine + forward * cosine
    height = up * cosine - forward * sine
    half_width, half_height = np.tan(np.radians(fov_deg) / 2).tolist()
    inside = (np.abs(right) <= half_width * depth) & (np.abs(height) <= half_height * depth)
    depth = np.maximum(depth, 1e-3)
    area: Floats = (inside * _PIXEL_SIZE / (depth * depth * depth)).astype(np.float64)
    area /= area.sum(axis=(1, 2), keepdims=True)
    return area


_PIXEL_YAW, _PIXEL_PITCH = tile_centres(_PIXEL_COLUMNS, _PIXEL_ROWS)
_PIXELS = np.moveaxis(unit_vectors(_PIXEL_YAW, _PIXEL_PITCH[:, None]), -1, 0).astype("f4", "C")
_PIXEL_SIZE = np.cos(np.radians(_PIXEL_PITCH[:, None]), dtype=np.float32)
