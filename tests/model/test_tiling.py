"""Tilings against a rendering that shares no code with them."""

import numpy as np
import pytest

from model.tiles import mixture
from model.tiles.layouts import Rectangles, tile_count
from model.tiles.tiling import TilingKey, build_tiling

BELT = [(left, 0.25, right, 0.75) for left, right in ((0, 0.3), (0.3, 0.55), (0.55, 1))]
UNEVEN = Rectangles(((0, 0, 1, 0.25), *BELT, (0, 0.75, 1, 1)))
LAYOUTS = [(16, 9), (3, 3), (12, 6), (10, 5), UNEVEN, "cube"]


def tile_of(right, up, forward, layout):
    if layout == "cube":
        return np.argmax([right, -right, up, -up, forward, -forward], axis=0)
    x = (np.arctan2(right, forward) / (2 * np.pi) + 0.5) % 1
    y = 0.5 - np.arctan2(up, np.hypot(right, forward)) / np.pi
    if isinstance(layout, Rectangles):
        inside = [(a <= x) & (x < c) & (b <= y) & (y < d) for a, b, c, d in layout.sides]
        return np.argmax(inside, axis=0)
    return (y * layout[1]).astype(int) * layout[0] + (x * layout[0]).astype(int)


def render(yaw, pitch, layout, fov, steps):
    """The part of the screen's pixels in each tile."""
    x, y = np.meshgrid(*(steps * np.tan(np.radians(side) / 2) for side in fov))
    a, b = np.radians(yaw), np.radians(pitch)
    up, ahead = y * np.cos(b) + np.sin(b), np.cos(b) - y * np.sin(b)
    tile = tile_of(x * np.cos(a) + ahead * np.sin(a), up, ahead * np.cos(a) - x * np.sin(a), layout)
    return np.bincount(tile.ravel(), minlength=tile_count(layout)) / tile.size


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fov", [(100, 90), (60, 35)])
def test_share_and_visible_match_a_rendering(layout, fov):
    share, visible = (build_tiling(TilingKey(kind, layout, fov)) for kind in ("share", "visible"))
    rng = np.random.default_rng(0)
    # The seam and both poles, then anywhere.
    for cell in [8 * 32, 8 * 32 + 31, 5, 17 * 32 + 20, *rng.integers(576, size=2)]:
        row, column = divmod(cell, 32)
        views = [
            (-180 + (column + across) * 11.25, 90 - (row + down) * 10)
            for across in (1 / 6, 1 / 2, 5 / 6)
            for down in (1 / 6, 1 / 2, 5 / 6)
        ]

        def seen(margin_deg, views=views):
            sides, steps = np.add(fov, margin_deg), np.linspace(-0.9925, 0.9925, 133, dtype="f4")
            return np.array([render(*view, layout, sides, steps) for view in views])

        assert np.abs(share.from_cells[cell] - seen(0).mean(0)).sum() < 0.04
        # A sliver at the screen's edge may count either way.
        least, most = ((seen(margin) > 0).mean(0) for margin in (-3, 3))
        assert (least - 1e-6 <= visible.from_cells[cell]).all()
        assert (visible.from_cells[cell] <= most + 1e-6).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("yaw", "pitch"), [(31, 3), (179, -20), (-181, 40), (735, 85), (-60, -85)])
def test_center_matches_sampling_the_mixture(layout, yaw, pitch):
    rng = np.random.default_rng(0)
    yaws, pitches = rng.logistic(0, 25, 200_000), rng.logistic(pitch, 9, 200_000)
    kept = (np.abs(yaws) < 180) & (np.abs(pitches) < 90)
    a, b = np.radians(yaws[kept] + yaw), np.radians(pitches[kept])
    tile = tile_of(np.cos(b) * np.sin(a), np.sin(b), np.cos(b) * np.cos(a), layout)

    tiling = build_tiling(TilingKey("center", layout))
    component = np.array([1, yaw, pitch, 25, 9], np.float32).reshape(5, 1, 1)
    cells = mixture.integrate(component, tiling.yaw_edges, tiling.pitch_edges)
    (tiles,) = tiling.tiles(cells, np.zeros((1, 144), np.float32))
    assert tiles.sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(
        tiles, np.bincount(tile, minlength=len(tiles)) / len(tile), atol=0.01
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["share", "center"])
def test_the_prior_loses_no_mass(layout, kind):
    np.testing.assert_allclose(
        build_tiling(TilingKey(kind, layout)).from_prior.sum(1), 1, atol=1e-5
    )
