"""From where the view's centre may be, to what that means for each tile.

A tiling is a lattice to integrate the mixture over, and a matrix from its cells to the tiles.

V views at different pitches · Y yaws of a view · E eyes · T tiles · W windows
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from model.arrays import Floats
from model.features import audience
from model.sphere import resize, tile_centres, unit_vectors
from model.tiles import layouts
from model.tiles.frames import Frame, cube_point, eye_sides
from model.tiles.layouts import Layout, Rectangles

Kind: TypeAlias = Literal["visible", "share", "center"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# A view is wide, so its centre needs only this lattice: each of the prior's cells, in four.
_COLUMNS, _ROWS = 2 * audience.COLUMNS, 2 * audience.ROWS
# Each cell stands for this many views across and down, drawn on a sphere of this many pixels.
_VIEWS = 3
_PIXEL_COLUMNS, _PIXEL_ROWS = 384, 180
# The pixel column, from the frame's left, that each view faces.
_VIEW_COLUMN_Y = (np.arange(_COLUMNS * _VIEWS) * 2 + 1) * _PIXEL_COLUMNS // (2 * _COLUMNS * _VIEWS)
# How far the frame's columns are shifted, as each view sees them.
_SHIFT_Y = (_PIXEL_COLUMNS // 2 - _VIEW_COLUMN_Y) % _PIXEL_COLUMNS
# Rectangles with more distinct edges than this share a regular lattice.
_MAX_EDGES = 49
# In single precision, a correlation gives a tile that is off the screen up to this share.
_ROUNDING_SHARE = 3e-7
_PLAIN = Frame()


class TilingKey(NamedTuple):
    """What a tiling is built from."""

    kind: Kind = "visible"
    layout: Layout = (16, 9)
    fov_deg: tuple[int, int] = (100, 90)
    frame: Frame = _PLAIN


@lru_cache(maxsize=256)
def tiling_key(kind: Kind, layout: Layout, fov_deg: tuple[float, float], frame: Frame) -> TilingKey:
    """Rounds the field of view to 5°, so that a player that zooms needs few matrices."""
    if kind == "center":
        return TilingKey(kind, layout, frame=frame)
    across, down = (5 * max(round(side / 5), 1) for side in fov_deg)
    return TilingKey(kind, layout, (across, down), frame)


@dataclass(frozen=True, eq=False)
class Tiling:
    """A lattice over the sphere, and the matrices that take its cells to a player's tiles."""

    key: TilingKey
    yaw_edges: Floats
    pitch_edges: Floats
    from_cells: Floats | None  # None where the cells are the tiles
    from_prior: Floats
    count: int  # of tiles

    @property
    def nbytes(self) -> int:
        return sum(m.nbytes for m in (self.from_cells, self.from_prior) if m is not None)

    def tiles(self, cells_WL: Floats, prior_WC: Floats) -> Floats:
        """[W, T], from the mixture's mass on the lattice and the prior's on its own cells."""
        tiles_WT = cells_WL if self.from_cells is None else cells_WL @ self.from_cells
        tiles_WT += prior_WC @ self.from_prior
        # Rounding can leave an empty tile slightly below zero.
        return np.abs(tiles_WT, out=tiles_WT)


def tiling_bytes(key: TilingKey) -> int:
    """About what `build_tiling` will return. The time that it takes grows in step.

    A tile of a cube counts for as many others as take as long to build.
    """
    weight = 12 if key.frame.is_cube else 1
    return weight * layouts.tile_count(key.layout) * (_COLUMNS * _ROWS + audience.CELLS) * 4


def build_tiling(key: TilingKey) -> Tiling:
    frame = Frame("cubemap-ffmpeg") if key.layout == "cube" else key.frame
    sides_4ET = eye_sides(layouts.sides(key.layout), frame)
    if key.kind != "center":
        shares = _cube_shares(sides_4ET, frame) if frame.is_cube else _rectangle_shares(sides_4ET)
        from_cells = _from_views(key, shares)
    elif frame.is_cube:
        masks = _cube_masks(sides_4ET, frame)
        from_cells = np.stack([resize(mask, _ROWS, _COLUMNS) for mask in masks], axis=-1)
    else:
        return _on_own_edges(key, sides_4ET)
    from_prior = from_cells.reshape(audience.ROWS, 2, audience.COLUMNS, 2, -1).mean(axis=(1, 3))
    return _tiling(key, *_even(_COLUMNS, _ROWS), from_cells, from_prior)


def _on_own_edges(key: TilingKey, sides_4ET: Floats) -> Tiling:
    """For the view's centre, the tiles' own edges make the lattice, so the answer is exact."""

    def cover(across: Floats, down: Floats) -> Floats:
        first, *others = (layouts.cover_frame(across, down, s) for s in sides_4ET.swapaxes(0, 1))
        return (first + others[0]) / 2 if others else first

    from_prior = cover(*_even(audience.COLUMNS, audience.ROWS))
    if key.frame == _PLAIN and key.layout != "cube" and not isinstance(key.layout, Rectangles):
        return _tiling(key, *_even(*key.layout), None, from_prior)
    across, down = (np.union1d(pair.round(9), [0, 1]) for pair in _pairs(sides_4ET))
    across, down = (e if len(e) <= _MAX_EDGES else _even(48, 1)[0] for e in (across, down))
    return _tiling(key, across, down, cover(across, down), from_prior)


def _even(columns: int, rows: int) -> tuple[Floats, Floats]:
    return np.linspace(0, 1, columns + 1), np.linspace(0, 1, rows + 1)


def _pairs(sides_4T: Floats) -> tuple[Floats, Floats]:
    return sides_4T[0::2], sides_4T[1::2]


def _tiling(
    key: TilingKey, across: Floats, down: Floats, from_cells: Floats | None, from_prior: Floats
) -> Tiling:
    def matrix(array: Floats) -> Floats:
        return array.reshape(-1, array.shape[-1]).astype(np.float32, order="C")

    yaw, pitch = (across * 360 - 180).astype(np.float32), (90 - down * 180).astype(np.float32)
    return Tiling(
        key,
        yaw,
        pitch,
        None if from_cells is None else matrix(from_cells),
        matrix(from_prior),
        from_prior.shape[-1],
    )


def _from_views(key: TilingKey, shares: Callable[[Floats], Floats]) -> Floats:
    """[row, column, T]: for each lattice cell, the mean over the views that it stands for."""

    def lattice_row(area_VHW: Floats) -> Floats:
        share_VYT = shares(area_VHW)
        value_VYT = share_VYT if key.kind == "share" else share_VYT > 1e-10
        mean: Floats = value_VYT.reshape(_VIEWS, _COLUMNS, _VIEWS, -1).mean(axis=(0, 2))
        return mean.astype(np.float32)

    above, below = [], []
    for pitch_V in tile_centres(1, _ROWS * _VIEWS)[1].reshape(_ROWS, _VIEWS)[: _ROWS // 2]:
        area_VHW = _screen_area(pitch_V, key.fov_deg)
        above.append(lattice_row(area_VHW))
        below.append(lattice_row(area_VHW[:, ::-1]))  # looking down is looking up, mirrored
    return np.stack(above + below[::-1])


def _rectangle_shares(sides_4ET: Floats) -> Callable[[Floats], Floats]:
    """Each eye's part of a tile is measured as a tile of its own, and the two are averaged."""
    eyes = sides_4ET.shape[1]
    across_2T, down_2T = _pairs(sides_4ET.reshape(4, -1))
    bands, band_T = np.unique(down_2T, axis=1, return_inverse=True)
    in_band = layouts.cover(_even(1, _PIXEL_ROWS)[1], *bands).T
    left_T, right_T = np.rint(across_2T * _PIXEL_COLUMNS).astype(int)
    # Running sums over two turns make any tile, seen from any yaw, one subtraction.
    start_YT = band_T * (2 * _PIXEL_COLUMNS + 1) + _SHIFT_Y[:, None]
    left_YT, right_YT = start_YT + left_T, start_YT + right_T

    def shares(area_VHW: Floats) -> Floats:
        by_band = in_band @ area_VHW
        running = np.concatenate([by_band[..., :1] * 0, by_band, by_band], axis=-1).cumsum(axis=-1)
        running = running.reshape(len(area_VHW), -1)
        share_VYT: Floats = running.take(right_YT, axis=1) - running.take(left_YT, axis=1)
        return np.add(*np.split(share_VYT, 2, axis=-1)) / 2 if eyes == 2 else share_VYT

    return shares


def _cube_masks(sides_4ET: Floats, frame: Frame) -> Iterator[Floats]:
    """For each tile, [pixel row, pixel column]: the part of the eyes that see this pixel in it."""
    x, y = cube_point(unit_vectors(_YAW, _PITCH[:, None]), frame.projection)
    for left, top, right, bottom in sides_4ET.transpose(2, 0, 1)[..., None, None]:
        inside_EHW = (left <= x) & (x < right) & (top <= y) & (y < bottom)
        yield inside_EHW.mean(axis=0, dtype=np.float32)


def _cube_shares(sides_4ET: Floats, frame: Frame) -> Callable[[Floats], Floats]:
    """A correlation along yaw gives every view at once. F frequencies"""
    shape = (sides_4ET.shape[-1], _PIXEL_ROWS)
    spectra_FTH = np.empty((_PIXEL_COLUMNS // 2 + 1, *shape), np.complex64)
    for tile, mask in enumerate(_cube_masks(sides_4ET, frame)):
        spectra_FTH[:, tile] = np.fft.rfft(mask).conj().T

    def shares(area_VHW: Floats) -> Floats:
        area_FHV = np.fft.rfft(area_VHW).T.astype(np.complex64, order="C")
        share_VYT: Floats = np.fft.irfft((spectra_FTH @ area_FHV).transpose(2, 0, 1), axis=1)
        share_VYT = share_VYT[:, _SHIFT_Y]
        return share_VYT * (share_VYT > _ROUNDING_SHARE)

    return shares


def _screen_area(pitch_V: Floats, fov_deg: tuple[int, int]) -> Floats:
    """[V, pixel row, pixel column]: the part of a flat screen at yaw 0 that each pixel fills."""
    pitch_V11 = np.radians(pitch_V, dtype=np.float32)[:, None, None]
    right, up, forward = _RIGHT_PIXELS
    depth = up * np.sin(pitch_V11) + forward * np.cos(pitch_V11)
    height = up * np.cos(pitch_V11) - forward * np.sin(pitch_V11)
    half_width, half_height = np.tan(np.radians(fov_deg) / 2).tolist()
    inside = (right <= half_width * depth) & (np.abs(height) <= half_height * depth)
    depth = np.maximum(depth, 1e-3)
    half = (inside * _PIXEL_SIZE / (depth * depth * depth)).astype(np.float64)
    half /= 2 * half.sum(axis=(1, 2), keepdims=True)
    return np.concatenate([half[..., ::-1], half], axis=-1)


# The right half of the sphere; the left is its mirror image.
_YAW, _PITCH = tile_centres(_PIXEL_COLUMNS, _PIXEL_ROWS)
_RIGHT_PIXELS = unit_vectors(_YAW[_YAW > 0], _PITCH[:, None]).transpose(2, 0, 1).astype("f4", "C")
_PIXEL_SIZE = np.cos(np.radians(_PITCH[:, None]), dtype=np.float32)
