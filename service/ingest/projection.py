"""One eye's sphere out of a video's frames, upright and equirectangular."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.sidedata.sidedata import Type

from model.arrays import Bools, Floats
from model.errors import ForeviewError
from model.formats.cube import COLUMNS, ROWS
from model.sphere import tile_centres, unit_vectors
from model.tiles.frames import Frame, Projection, Stereo
from service.ingest.terminal import progress
from service.ingest.video import Video

_V360 = {"equirectangular-180": "he", "equiangular": "eac", "cubemap-ffmpeg": "c3x2"}
_V360["cubemap"] = "c3x2:in_forder=lfrdbu:in_frot=000313"
# How many eyes lie (down, across) a frame.
_EYES = {"mono": (1, 1), "top-bottom": (2, 1), "side-by-side": (1, 2)}
# FFmpeg's AVStereo3DType, and its AVSphericalProjection with the part cropped from each edge.
_STEREO: dict[int, Stereo] = {0: "mono", 1: "side-by-side", 2: "top-bottom", 8: "mono"}
_STATED: dict[tuple[float, ...], Projection] = {
    (0, 0, 0, 0, 0): "equirectangular",
    (1, 0, 0, 0, 0): "cubemap-ffmpeg",
    (2, 0.25, 0, 0.25, 0): "equirectangular-180",
    (3, 0, 0, 0, 0): "equirectangular-180",
}


def layout(file: Video, projection: Projection | None, stereo: Stereo | None, maps: bool) -> Frame:
    """What the user says, or else the metadata. Appearances prove nothing."""
    kind, _, _, _, *bounds = file.side_data(Type.SPHERICAL, "4i4I") or (-1, 0, 0, 0)
    cropped = [edge / 2**32 for edge in bounds]
    if kind == 0 and not projection and any(margins := file.version_1_margins()):
        kind, cropped = 2, margins * 2
    projection = projection or _STATED.get((kind, *(round(edge, 2) for edge in cropped)))
    # Where nothing says otherwise, maps are of a whole sphere, and so is what `--stereo` describes.
    if not projection and (kind >= 0 or not (maps or stereo)):
        raise ForeviewError(
            "its metadata states neither a whole sphere nor a half. What is its layout? Pass "
            "--projection equirectangular, equirectangular-180, equiangular (YouTube's cube), "
            "cubemap-ffmpeg (right, left, up in the top row) or cubemap (left, front, right), "
            "and for two eyes --stereo top-bottom or side-by-side. For maps, pass --as maps"
        )
    # Half a sphere is seldom mono.
    unsaid = -1 if projection == "equirectangular-180" and kind < 0 else 0
    if not (stereo := stereo or _STEREO.get(*file.side_data(Type.STEREO3D, "i") or [unsaid])):
        raise ForeviewError("where are its eyes? Pass --stereo side-by-side, top-bottom or mono")
    return Frame(projection or "equirectangular", stereo)


def coverage(file: Video, layout: Frame) -> Bools:
    """The cells of a cube that the video shows. Behind half a sphere, v360 smears the edges."""
    centre = np.divide(file.side_data(Type.SPHERICAL, "4x2i") or (0, 0), 2**16)
    yaw, pitch = tile_centres(COLUMNS, ROWS)
    ahead: Bools = unit_vectors(yaw, pitch[:, None]) @ unit_vectors(*centre) > 0
    return ahead | (layout.projection != "equirectangular-180")


def upright(file: Video, layout: Frame, rows: int, columns: int) -> list[str]:
    """FFmpeg's filters from a frame to its top or left eye's sphere, of this size if remapped."""
    # The display matrix shows the pixel at (x, y) at (ax + cy, bx + dy).
    a, b, _, c, d = file.side_data(Type.DISPLAYMATRIX, "5i") or (1, 0, 0, 0, 1)
    if a and b:
        raise ForeviewError("its display matrix turns it by other than a right angle")
    _, *pose, padding = file.side_data(Type.SPHERICAL, "4i16xI") or (0,) * 5
    down, across = _EYES[layout.stereo]
    steps = ["transpose"] * (a == 0) + ["hflip"] * (a + c < 0) + ["vflip"] * (b + d < 0)
    steps.append(f"crop iw/{across}:ih/{down}:0:0")
    if layout.projection != "equirectangular" or any(pose):
        # The pose turns the sphere, where v360 turns the camera, so all of it goes in reverse.
        turn = "rorder=rpy:yaw={}:pitch={}:roll={}".format(*(-angle / 2**16 for angle in pose))
        pad = min(6 * across * padding / (file.first.width if a else file.first.height), 0.1)
        output = f"output=e:w={columns}:h={rows}"
        steps.append(f"v360 input={_V360.get(layout.projection, 'e')}:in_pad={pad}:{turn}:{output}")
    return steps


def pictures(file: Video, fps: float | None, layout: Frame, *size: int) -> Iterator[Floats]:
    """The top or left eye each second: [rows, columns, RGB] of this size, in 0..1."""
    steps = upright(file, layout, 2 * size[0], 2 * size[1])
    # v360 takes single samples, so it works on more pixels than are wanted.
    rows, columns = (4 * size[0], 3 * size[1]) if steps[-1].startswith("v360") else size
    down, across = _EYES[layout.stereo]
    height, width = (rows * down, columns * across)[:: -1 if "transpose" in steps else 1]
    graph = av.filter.Graph()
    # Sixteen bits keep the faint parts of deep maps.
    source = graph.add_buffer(None, width, height, "rgb48le", time_base=Fraction(1))
    graph.link_nodes(source, *(graph.add(*step.split()) for step in [*steps, "buffersink"]))
    for frame in progress(file.each_second(fps), None if fps else file.rough_seconds, "s"):
        graph.vpush(frame.reformat(width, height, "rgb48le", interpolation="AREA"))
        picture = graph.vpull().reformat(size[1], size[0], "rgb48le", interpolation="AREA")
        yield picture.to_ndarray().astype(np.float32) / 0xFFFF
