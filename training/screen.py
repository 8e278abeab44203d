"""What a screen really shows, found by casting rays: the truth that predictions are scored on."""

import numpy as np

from model.arrays import Floats
from model.sphere import tile_index, vector_angles


def screen_share(
    yaw_deg: Floats,
    pitch_deg: Floats,
    grid: tuple[int, int],
    fov_deg: tuple[int, int],
    steps: Floats,
) -> Floats:
    """[..., tile]: the part of the rays that meet each tile, on a screen without roll.

    Rays pass through `steps` across and down the screen, which runs from -1 to 1.
    """
    half_width, half_height = np.tan(np.radians(fov_deg) / 2)
    across, up = (
        a.ravel().astype("f4") for a in np.meshgrid(steps * half_width, steps * half_height)
    )
    pitch = np.radians(pitch_deg, dtype="f4").reshape(-1, 1)
    sine, cosine = np.sin(pitch), np.cos(pitch)
    ray_yaw, ray_pitch = vector_angles(across, up * cosine + sine, cosine - up * sine)
    tile = tile_index(ray_yaw + yaw_deg.reshape(-1, 1).astype("f4"), ray_pitch, *grid)
    tiles = grid[0] * grid[1]
    tile += np.arange(len(tile))[:, None] * tiles
    hits = np.bincount(tile.ravel(), minlength=len(tile) * tiles)
    return hits.reshape(*yaw_deg.shape, tiles) / len(across)


def evenly(rays: int) -> Floats:
    """Steps that each stand for an equal part of the screen."""
    return np.linspace(1 / rays - 1, 1 - 1 / rays, rays)
