"""How a video's frame holds the sphere: its projection, and where each eye's picture lies.

E eyes · T tiles · F faces of a cube
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from model.arrays import Floats

Projection: TypeAlias = Literal[
    "equirectangular", "equirectangular-180", "cubemap", "cubemap-ffmpeg", "equiangular"
]
Stereo: TypeAlias = Literal["mono", "top-bottom", "side-by-side"]

# Each eye's picture in the frame, as left, top, width and height.
_EYES: dict[Stereo, list[tuple[float, float, float, float]]] = {
    "mono": [(0, 0, 1, 1)],
    "top-bottom": [(0, 0, 1, 0.5), (0, 0.5, 1, 0.5)],
    "side-by-side": [(0, 0, 0.5, 1), (0.5, 0, 0.5, 1)],
}

_RIGHT, _UP, _FRONT = np.eye(3)
_LEFT, _DOWN, _BACK = -np.eye(3)
# A cube's faces lie three to a row. Each has its direction, and those of its picture's x and y.
_OMAF_FACES = (
    (_LEFT, _FRONT, _DOWN),
    (_FRONT, _RIGHT, _DOWN),
    (_RIGHT, _BACK, _DOWN),
    (_DOWN, _BACK, _LEFT),
    (_BACK, _UP, _LEFT),
    (_UP, _FRONT, _LEFT),
)
_FFMPEG_FACES = (
    (_RIGHT, _BACK, _DOWN),
    (_LEFT, _FRONT, _DOWN),
    (_UP, _RIGHT, _FRONT),
    (_DOWN, _RIGHT, _BACK),
    (_FRONT, _RIGHT, _DOWN),
    (_BACK, _LEFT, _DOWN),
)
_FACES = {"cubemap": _OMAF_FACES, "equiangular": _OMAF_FACES, "cubemap-ffmpeg": _FFMPEG_FACES}


class Frame(NamedTuple):
    """What the picture that tiles are cut from shows."""

    projection: Projection = "equirectangular"
    stereo: Stereo = "mono"

    @property
    def is_cube(self) -> bool:
        return self.projection in _FACES


def eye_sides(sides_4T: Floats, frame: Frame) -> Floats:
    """[(left, top, right, bottom), E, T]: what each tile holds of each eye's picture, if any.

    Half a sphere is given as the middle of the whole one.
    """
    corner_12E1, size_12E1 = np.array(_EYES[frame.stereo]).T.reshape(2, 1, 2, -1, 1)
    sides_4ET: Floats = (sides_4T.reshape(2, 2, 1, -1) - corner_12E1) / size_12E1
    sides_4ET = sides_4ET.clip(0, 1).reshape(4, *sides_4ET.shape[2:])
    if frame.projection == "equirectangular-180":
        sides_4ET[0::2] = 0.25 + sides_4ET[0::2] / 2
    return sides_4ET


def other_eye(sides_4T: Floats, frame: Frame) -> list[int]:
    """For each tile, the one that shows the same to the other eye; itself if there is none."""
    twins = list(range(sides_4T.shape[1]))
    waiting: dict[tuple[int, bytes], int] = {}
    for tile, sides_E4 in enumerate(eye_sides(sides_4T, frame).round(6).transpose(2, 1, 0)):
        (eyes,) = (sides_E4[:, 2:] > sides_E4[:, :2]).all(axis=1).nonzero()
        if len(eyes) == 1:
            eye, place = int(eyes[0]), sides_E4[eyes[0]].tobytes()
            if (twin := waiting.pop((1 - eye, place), None)) is None:
                waiting[eye, place] = tile
            else:
                twins[tile], twins[twin] = twin, tile
    return twins


def cube_point(vectors: Floats, projection: Projection) -> tuple[Floats, Floats]:
    """Where each direction lies in one eye's picture: x and y, from 0 to 1."""
    faces_F33 = np.array(_FACES[projection])
    face = (vectors @ faces_F33[:, 0].T).argmax(axis=-1)
    depth, across, down = np.einsum("...ij,...j->i...", faces_F33[face], vectors)
    on_face = np.stack([across, down]) / depth
    if projection == "equiangular":
        on_face = np.arctan(on_face) * 4 / np.pi
    row, column = np.divmod(face, 3)
    across, down = (0.5 + on_face / 2).clip(0, 1 - 1e-9)
    return (column + across) / 3, (row + down) / 2
