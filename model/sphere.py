"""Sphere geometry, in degrees.

Yaw is 0 at the centre of the equirectangular frame and grows to the right. Pitch grows upward.
Vectors are (right, up, forward).
"""

from functools import cache
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from model.arrays import Floats, Ints

Axes: TypeAlias = Literal["webxr", "unity", "unreal"]
Angle = TypeVar("Angle", float, Floats)

# The axes that point right, up and forward. Other conventions can be spelled out in the same way.
NAMED_AXES = {"webxr": "x,y,-z", "unity": "x,y,z", "unreal": "y,z,x"}


def wrap(angle_deg: Angle) -> Angle:
    """The same angle in [-180, 180)."""
    wrapped: Angle = angle_deg - 360 * np.floor(angle_deg / 360 + 0.5)
    return wrapped


def unwrap(yaw_deg: Floats) -> Floats:
    """A path without jumps at the seam, however many turns it makes."""
    unwrapped = yaw_deg.astype(np.float64)
    unwrapped[1:] -= 360 * np.rint((unwrapped[1:] - unwrapped[:-1]) / 360).cumsum()
    return unwrapped


def basis(axes: str) -> Floats:
    """[right, up, forward] as rows, from a name or a spelling as in `NAMED_AXES`."""
    parts = NAMED_AXES.get(axes, axes).split(",")
    return np.array([np.eye(3)["xyz".index(p[-1])] * (-1 if "-" in p else 1) for p in parts])


@cache
def _webxr_parts(axes: str) -> tuple[Ints, Floats]:
    """Which of (x, y, z, w) to take, and with what sign, to spell a rotation in WebXR's axes."""
    change = basis(axes) * [[1], [1], [-1]]
    # The axis of a rotation changes as a vector does, and turns round in a mirror.
    sign = change.sum(axis=1) * np.linalg.det(change)
    return np.append(np.abs(change).argmax(axis=1), 3), np.append(sign, 1)


def to_webxr(xyzw: Floats, axes: str) -> Floats:
    order, sign = _webxr_parts(axes)
    return xyzw[..., order] * sign


def quaternion_angles(x: Floats, y: Floats, z: Floats, w: Floats) -> tuple[Floats, Floats]:
    """Yaw and pitch of the view q·(0, 0, -1) in WebXR axes, whatever q's length and sign."""
    return vector_angles(-2 * (x * z + w * y), 2 * (w * x - y * z), w * w + z * z - x * x - y * y)


def is_sideways(x: float, y: float, z: float, w: float, axes: Axes) -> bool:
    """Whether a screen with this rotation is rolled nearer to its side than to upright."""
    if axes == "unreal":
        x, y, z = y, z, x
    # How far the screen's own right and up point upward. Handedness changes only their signs.
    right, up = 2 * (x * y + w * z), w * w - x * x + y * y - z * z
    return abs(right) > abs(up) + 1e-6


def angles_quaternion(yaw_deg: Floats, pitch_deg: Floats) -> Floats:
    """The WebXR quaternion (x, y, z, w) that looks this way without roll."""
    turn, nod = np.radians(yaw_deg) / -2, np.radians(pitch_deg) / 2
    return np.stack(
        [
            np.cos(turn) * np.sin(nod),
            np.sin(turn) * np.cos(nod),
            -np.sin(turn) * np.sin(nod),
            np.cos(turn) * np.cos(nod),
        ],
        axis=-1,
    )


def turn_right(xyzw: Floats, yaw_deg: float) -> Floats:
    """WebXR quaternions turned about the vertical, with their pitch and roll kept."""
    sin, cos = np.sin(np.radians(yaw_deg) / -2), np.cos(np.radians(yaw_deg) / 2)
    turned: Floats = cos * xyzw + xyzw[..., [2, 3, 0, 1]] * [sin, sin, -sin, -sin]
    return turned


def vector_angles(right: Floats, up: Floats, forward: Floats) -> tuple[Floats, Floats]:
    """Yaw and pitch of a vector of any length."""
    yaw, pitch = np.arctan2(right, forward), np.arctan2(up, np.sqrt(right**2 + forward**2))
    return np.degrees(yaw), np.degrees(pitch)


def unit_vectors(yaw_deg: Floats, pitch_deg: Floats) -> Floats:
    yaw, pitch = np.broadcast_arrays(np.radians(yaw_deg), np.radians(pitch_deg))
    level = np.cos(pitch)
    return np.stack([level * np.sin(yaw), np.sin(pitch), level * np.cos(yaw)], axis=-1)


def degrees_between(a: Floats, b: Floats) -> Floats:
    """Great-circle distance between unit vectors."""
    distance: Floats = np.degrees(np.arccos(np.clip((a * b).sum(-1), -1, 1)))
    return distance


def tile_index(yaw_deg: Floats, pitch_deg: Floats, columns: int, rows: int) -> Ints:
    """The tile that holds a direction, row-major from the top left; rows are linear in pitch."""
    column = np.floor((yaw_deg / 360 + 0.5) * columns).astype(np.intp) % columns
    row = np.clip(np.floor((0.5 - pitch_deg / 180) * rows).astype(np.intp), 0, rows - 1)
    index: Ints = row * columns + column
    return index


def tile_edges(columns: int, rows: int) -> tuple[Floats, Floats]:
    """Yaw edges from the left, and pitch edges from the top."""
    return np.linspace(-180, 180, columns + 1), np.linspace(90, -90, rows + 1)


def tile_centres(columns: int, rows: int) -> tuple[Floats, Floats]:
    """The yaw of each column and the pitch of each row."""
    yaw, pitch = tile_edges(columns, rows)
    return (yaw[1:] + yaw[:-1]) / 2, (pitch[1:] + pitch[:-1]) / 2


def overlaps(cells: int, tiles: int) -> Floats:
    """[cells, tiles]: the part of each cell that lies in each tile, when both split one span."""
    cell, tile = np.arange(cells + 1.0)[:, None], np.arange(tiles + 1) * cells / tiles
    shared: Floats = np.minimum(cell[1:], tile[1:]) - np.maximum(cell[:-1], tile[:-1])
    return np.maximum(shared, 0)


def resize(maps_SHW: Floats | Ints, rows: int, columns: int) -> Floats:
    """Equirectangular maps at another size, each cell the mean of what it covers."""
    down, across = overlaps(rows, maps_SHW.shape[-2]), overlaps(columns, maps_SHW.shape[-1])
    resized: Floats = down.astype(np.float32) @ maps_SHW @ across.T.astype(np.float32)
    return resized
