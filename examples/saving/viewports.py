"""Renders what each viewer saw of each encoding, and keeps its error tile by tile.

A screen's squared error is the sum over its tiles, so any choice of tiles is then quick to score.

N segments that a viewer watched · F frames scored in each · T tiles · V views · P screen pixels
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from tqdm import tqdm

from examples.encoder import Layer
from examples.saving.encodes import Footage, Grid
from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.formats.atomic import atomic_write
from model.formats.trace import Trace
from model.sphere import tile_index, vector_angles

FOV_DEG = (100, 90)
# A mean error needs no more pixels than these, spread evenly over the screen.
_SCREEN = (144, 120)
_FRAMES_A_SECOND = 4


@dataclass(frozen=True)
class Viewing:
    """One viewer's path, and the segments of it that are scored."""

    trace: Trace
    seconds: range


@dataclass(frozen=True)
class Viewports:
    """For each grid, the part of the screen that each tile fills, and of its mean squared error."""

    share_NFT: dict[Grid, Floats]
    error_NFT: dict[tuple[Layer, Grid], Floats]


def viewings(traces: Sequence[Trace], lead_s: float, seconds: int) -> list[Viewing]:
    """The whole segments that each viewer saw, from the first that could be chosen so early."""
    spans = (range(math.ceil(max(t.t[0], 0) + lead_s), min(int(t.t[-1]), seconds)) for t in traces)
    if not (found := [Viewing(t, span) for t, span in zip(traces, spans, strict=True) if span]):
        raise ForeviewError(f"no viewer watched the footage for {math.ceil(lead_s) + 1} seconds")
    return found


def screen_directions(
    yaw_V: Floats, pitch_V: Floats, screen: tuple[int, int] = _SCREEN
) -> tuple[Floats, Floats]:
    """[V, P] yaw and pitch of each pixel of a flat, level screen, row by row."""
    across, down = (
        ((np.arange(pixels) + 0.5) / pixels * 2 - 1) * np.tan(np.radians(fov_deg / 2))
        for pixels, fov_deg in zip(screen, FOV_DEG, strict=True)
    )
    right_P, up_P = (axis.ravel() for axis in np.meshgrid(across, -down))
    sin_V1, cos_V1 = np.sin(np.radians(pitch_V))[:, None], np.cos(np.radians(pitch_V))[:, None]
    yaw_VP, pitch_VP = vector_angles(right_P, up_P * cos_V1 + sin_V1, cos_V1 - up_P * sin_V1)
    return yaw_VP + yaw_V[:, None], pitch_VP


def sum_by_tile(tile_VP: Ints, tiles: int, value_VP: Floats | None = None) -> Floats:
    """[V, T]: each tile's part of the screen's mean value. With no values, of its area."""
    views, pixels = tile_VP.shape
    slot = (tile_VP + np.arange(views)[:, None] * tiles).ravel()
    total = np.bincount(slot, None if value_VP is None else value_VP.ravel(), views * tiles)
    part_VT: Floats = total.reshape(views, tiles).astype(np.float32) / pixels
    return part_VT


class Screens:
    """Several views of one frame, sampled bilinearly as a GPU would."""

    def __init__(self, yaw_V: Floats, pitch_V: Floats, width: int, grids: set[Grid]) -> None:
        yaw_VP, pitch_VP = screen_directions(yaw_V, pitch_V)
        self.tile_VP = {grid: tile_index(yaw_VP, pitch_VP, *grid) for grid in grids}
        height = width // 2
        left, rightward = np.divmod((yaw_VP / 360 + 0.5) * width - 0.5, 1)
        top, downward = np.divmod((0.5 - pitch_VP / 180) * height - 0.5, 1)
        self._corners = [
            (
                (np.clip(row, 0, height - 1) * width + column % width).astype(np.intp),
                (row_weight * column_weight).astype(np.float32),
            )
            for row, row_weight in ((top, 1 - downward), (top + 1, downward))
            for column, column_weight in ((left, 1 - rightward), (left + 1, rightward))
        ]

    def render(self, picture: Ints) -> Floats:
        """[V, P]"""
        return np.asarray(sum(picture.take(pixel) * weight for pixel, weight in self._corners))


def render(footage: Footage, watched: Sequence[Viewing], layers: Sequence[Layer]) -> Viewports:
    """Renders once for these viewers and layers, and then reads the result from the cache."""
    digest = hashlib.sha256(repr((layers, FOV_DEG, _SCREEN, _FRAMES_A_SECOND)).encode())
    for viewing in watched:
        digest.update(
            np.array([viewing.seconds, *viewing.trace.at(np.array(viewing.seconds))]).data
        )
    kept = footage.folder / f"viewports-{digest.hexdigest()[:16]}.npz"
    grids = sorted({layer.grid for layer in layers if layer.tiles > 1})
    # A whole layer may lie under the tiles of any grid.
    pairs = [(each, grid) for each in layers for grid in grids if each.grid in (grid, (1, 1))]
    if not kept.exists():
        rendered = _render(footage, watched, grids, pairs)
        with atomic_write(kept) as file:
            np.savez(file, *rendered.share_NFT.values(), *rendered.error_NFT.values())
    with np.load(kept) as file:
        arrays = iter([file[name] for name in file.files])
    return Viewports({grid: next(arrays) for grid in grids}, {pair: next(arrays) for pair in pairs})


def _render(
    footage: Footage,
    watched: Sequence[Viewing],
    grids: Sequence[Grid],
    pairs: Sequence[tuple[Layer, Grid]],
) -> Viewports:
    traces_N = [viewing.trace for viewing in watched for _ in viewing.seconds]
    second_N = np.concatenate([viewing.seconds for viewing in watched])
    shape = len(second_N), min(_FRAMES_A_SECOND, footage.fps)
    shares = {grid: np.zeros((*shape, math.prod(grid)), np.float32) for grid in grids}
    errors = {(layer, grid): np.zeros_like(shares[grid]) for layer, grid in pairs}

    for second, frames, originals in _scored_frames(footage, shape[1]):
        if not len(rows := np.flatnonzero(second_N == second)):
            continue
        layers = dict.fromkeys(layer for layer, _ in pairs)
        decoded = {layer: footage.decode(layer, second, frames) for layer in layers}
        for index, frame in enumerate(frames):
            time_s = np.array(second + frame / footage.fps)
            yaw_V, pitch_V = np.array([traces_N[row].at(time_s) for row in rows]).T
            screens = Screens(yaw_V, pitch_V, footage.width, set(grids))
            for grid, tile_VP in screens.tile_VP.items():
                shares[grid][rows, index] = sum_by_tile(tile_VP, math.prod(grid))
            original_VP = screens.render(originals[index])
            for layer, pictures in decoded.items():
                squared_VP = np.square(screens.render(pictures[index]) - original_VP)
                for grid in (grid for each, grid in pairs if each == layer):
                    by_tile = sum_by_tile(screens.tile_VP[grid], math.prod(grid), squared_VP)
                    errors[layer, grid][rows, index] = by_tile
    return Viewports(shares, errors)


def _scored_frames(footage: Footage, count: int) -> Iterator[tuple[int, list[int], list[Ints]]]:
    """Each second, some of its frames, and their brightness in the footage."""
    # Drawn at random, since a fixed step would give key frames more or less than their weight.
    rng, source = np.random.default_rng(0), footage.frames()
    for second in tqdm(range(footage.seconds), "Rendering", disable=None):
        frames = sorted(rng.permutation(footage.fps)[:count].tolist())
        pictures = list(islice(source, footage.fps))
        yield second, frames, [pictures[f].to_ndarray()[: footage.width // 2] for f in frames]
