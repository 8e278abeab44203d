"""What a screen really shows, found by casting rays: the truth that predictions are scored on.

The screen has no roll, and runs from -1 to 1 across and up. R rays
"""

import numpy as np

from model.arrays import Bools, Floats
from model.sphere import tile_index, vector_angles


def screen_share(
    yaw_deg: Floats,
    pitch_deg: Floats,
    grid: tuple[int, int],
    fov_deg: tuple[int, int],
    rays_2R: Floats,
) -> Floats:
    """[..., tile]: the part of the rays that meet each tile."""
    across, up = (rays_2R * np.tan(np.radians(fov_deg) / 2)[:, None]).astype("f4")
    pitch = np.radians(pitch_deg, dtype="f4").reshape(-1, 1)
    sine, cosine = np.sin(pitch), np.cos(pitch)
    ray_yaw, ray_pitch = vector_angles(across, up * cosine + sine, cosine - up * sine)
    tile = tile_index(ray_yaw + yaw_deg.reshape(-1, 1).astype("f4"), ray_pitch, *grid)
    tiles = grid[0] * grid[1]
    tile += np.arange(len(tile))[:, None] * tiles
    hits = np.bincount(tile.ravel(), minlength=len(tile) * tiles)
    share: Floats = hits.reshape(*yaw_deg.shape, tiles) / len(across)
    return share


def on_screen(
    yaw_deg: Floats, pitch_deg: Floats, grid: tuple[int, int], fov_deg: tuple[int, int]
) -> Bools:
    """[..., tile]: whether any of each tile shows.

    A tile that shows either crosses the screen's edge, where rays are dense, or lies whole inside.
    """
    rays_2R = np.hstack([_edges(64), evenly(max(grid))])
    shows = screen_share(yaw_deg, pitch_deg, grid, fov_deg, rays_2R) > 0
    # Tiles at a pole are thin enough to slip between rays, but they all show when the pole does.
    shows[pitch_deg > 90 - fov_deg[1] / 2, : grid[0]] = True
    shows[pitch_deg < fov_deg[1] / 2 - 90, -grid[0] :] = True
    return shows


def evenly(count: int) -> Floats:
    """[2, count²]: rays that each stand for an equal part of the screen."""
    steps = np.linspace(1 / count - 1, 1 - 1 / count, count)
    return np.reshape(np.meshgrid(steps, steps), (2, -1))


def _edges(steps: int) -> Floats:
    top = np.stack([np.linspace(-1, 1, steps + 1), np.ones(steps + 1)])
    return np.hstack([top, -top, top[::-1], -top[::-1]])
