"""Finding one eye's whole sphere in a frame, and telling when there is none.

S seconds · H rows · W columns
"""

import sys

import av
import numpy as np
from av.sidedata.sidedata import Type

from model.arrays import Floats
from model.errors import ForeviewError

# How many eyes lie (down, across) a frame.
_EYES = {"mono": (1, 1), "top-bottom": (2, 1), "side-by-side": (1, 2)}
# FFmpeg's AVStereo3DType and AVSphericalProjection.
_STEREO_TYPES = {0: "mono", 1: "side-by-side", 2: "top-bottom"}
_STEREO_UNSPECIFIED = 8
_EQUIRECTANGULAR = 0
_PROJECTIONS = {1: "a cube map", 2: "part of a sphere", 3: "180°", 4: "flat", 5: "fisheye"}
_OVERRIDE = "If it is one, give its layout with --stereo; if it holds maps, pass --as maps"


def stated_stereo(frame: av.VideoFrame) -> str | None:
    """The layout that the metadata gives, if any."""
    stereo = _side_data_kind(frame, Type.STEREO3D)
    if stereo is None or stereo == _STEREO_UNSPECIFIED:
        return None
    if stereo not in _STEREO_TYPES:
        raise ForeviewError("its stereo layout is neither top-bottom nor side-by-side")
    return _STEREO_TYPES[stereo]


def states_sphere(frame: av.VideoFrame) -> bool:
    """Whether the metadata says equirectangular. Any other projection is refused."""
    projection = _side_data_kind(frame, Type.SPHERICAL)
    if projection not in (None, _EQUIRECTANGULAR):
        stated = _PROJECTIONS.get(projection, "in another projection")
        raise ForeviewError(f"its metadata says that it is {stated}, not equirectangular 360°")
    return projection == _EQUIRECTANGULAR


def check_shape(frame: av.VideoFrame, pixel_aspect: float) -> None:
    # A sphere is 2:1, but is often squeezed into 16:9.
    aspect = frame.width / frame.height
    if not any(1.7 < shape < 2.2 for shape in (aspect, aspect * pixel_aspect)):
        raise ForeviewError(
            f"its frames are {frame.width}×{frame.height}, "
            f"which is not the shape of an equirectangular video. {_OVERRIDE}"
        )


def check_seam(frame: av.VideoFrame, rgb_SHW3: Floats) -> None:
    """Ordinary video is 16:9 too, but its left edge does not continue its right."""
    if frame.width / frame.height > 1.9:
        return
    step_W = np.abs(rgb_SHW3 - np.roll(rgb_SHW3, 1, axis=2)).mean(axis=(0, 1, 3))
    if step_W[0] > max(3 * np.quantile(step_W, 0.9), 0.05):
        raise ForeviewError(
            f"its left and right edges do not meet, as an equirectangular video's do. {_OVERRIDE}"
        )


def one_eye(frame: av.VideoFrame, stereo: str, rows: int, columns: int) -> Floats:
    """[H, W, 3] in 0..1: the top or left eye's picture."""
    down, across = _EYES[stereo]
    # Sixteen bits keep the faint parts of deep maps.
    rgb_HW3 = frame.to_ndarray(
        width=columns * across, height=rows * down, format="rgb48le", interpolation="AREA"
    )
    return rgb_HW3[:rows, :columns].astype(np.float32) / 0xFFFF


def _side_data_kind(frame: av.VideoFrame, side_data: Type) -> int | None:
    """Both structures begin with an enum."""
    data = frame.side_data.get(side_data)
    return None if data is None else int.from_bytes(bytes(data)[:4], sys.byteorder)
