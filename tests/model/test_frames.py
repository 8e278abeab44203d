"""Stereo, 180° and cube frames, against what FFmpeg shows of them."""

import av
import numpy as np
import pytest

from model.tiles import layouts
from model.tiles.frames import Frame, other_eye
from model.tiles.layouts import Rectangles
from model.tiles.tiling import TilingKey, build_tiling

FFMPEG = {
    "equirectangular": "input=e",
    "equirectangular-180": "input=hequirect",
    "cubemap": "input=c3x2:in_forder=lfrdbu:in_frot=000313",
    "cubemap-ffmpeg": "input=c3x2",
    "equiangular": "input=eac",
}
EYES = {"mono": (1, 1), "top-bottom": (2, 1), "side-by-side": (1, 2)}
FOV = (80, 60)


def screen(picture, projection, yaw, pitch):
    """The pixels that FFmpeg puts on a flat screen, less any that the picture does not cover."""
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="gray")
    graph = av.filter.Graph()
    view = f"output=flat:h_fov={FOV[0]}:v_fov={FOV[1]}:w=64:h=48:yaw={yaw}:pitch={pitch}"
    graph.link_nodes(
        graph.add_buffer(width=frame.width, height=frame.height, format="gray", time_base="1/1"),
        graph.add("v360", f"{FFMPEG[projection]}:{view}:interp=near"),
        graph.add("buffersink"),
    ).configure()
    graph.push(frame)
    pixels = graph.pull().to_ndarray(format="gray")
    if projection != "equirectangular-180":
        return pixels.ravel()
    # FFmpeg smears the picture's edge over the missing half.
    x, y = np.meshgrid((np.arange(64) - 31.5) / 32, (23.5 - np.arange(48)) / 24)
    x, y = x * np.tan(np.radians(FOV[0] / 2)), y * np.tan(np.radians(FOV[1] / 2))
    a, b = np.radians([yaw, pitch])
    return pixels[(np.cos(b) - y * np.sin(b)) * np.cos(a) > x * np.sin(a)]


@pytest.mark.parametrize("projection", FFMPEG)
@pytest.mark.parametrize(
    ("stereo", "grid"), [("mono", (9, 6)), ("top-bottom", (6, 5)), ("side-by-side", (7, 4))]
)
def test_shares_are_those_of_ffmpegs_view(projection, stereo, grid):
    share, visible, center = (
        build_tiling(TilingKey(kind, grid, FOV, Frame(projection, stereo)))
        for kind in ("share", "visible", "center")
    )
    tiles = np.arange(share.count, dtype=np.uint8).reshape(grid[::-1])
    picture = tiles.repeat(120, axis=0).repeat(120, axis=1)
    down, across = EYES[stereo]
    eyes = [eye for half in np.vsplit(picture, down) for eye in np.hsplit(half, across)]
    # Into each face of a cube, off its middle.
    for row, column in [(7, 17), (10, 22), (6, 7), (11, 1), (2, 19), (15, 9)]:
        views = [
            (-180 + (column + a) * 11.25, 90 - (row + d) * 10)
            for a in (1 / 6, 1 / 2, 5 / 6)
            for d in (1 / 6, 1 / 2, 5 / 6)
        ]
        seen = np.concatenate([screen(eye, projection, *view) for eye in eyes for view in views])
        real = np.bincount(seen, minlength=share.count) / (len(eyes) * 9 * 64 * 48)
        cell = row * 32 + column
        assert np.abs(share.from_cells[cell] - real).sum() < 0.05
        assert (visible.from_cells[cell][real > 0.002] > 0).all()
        assert (visible.from_cells[cell][real == 0] < 0.4).all()
        if real.any():
            middle = center.from_prior[row // 2 * 16 + column // 2]
            assert middle[real == 0].sum() < 1e-6
    whole = 0.5 if projection == "equirectangular-180" else 1
    assert center.from_prior.sum(axis=1).mean() == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize(
    ("layout", "stereo", "twins"),
    [
        ((2, 2), "top-bottom", [2, 3, 0, 1]),
        ((2, 2), "side-by-side", [1, 0, 3, 2]),
        ((1, 3), "top-bottom", [0, 1, 2]),
        (Rectangles(((0, 0, 1, 1), (0.6, 0, 0.7, 1), (0.1, 0, 0.2, 1))), "side-by-side", [0, 2, 1]),
    ],
)
def test_a_tiles_twin_shows_the_same_to_the_other_eye(layout, stereo, twins):
    assert other_eye(layouts.sides(layout), Frame(stereo=stereo)) == twins
