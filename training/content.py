"""Finding the content cube of a video in a trace file."""

from model.cubes import Cube, CubeFolder
from model.traces import Video


def cube_of(video: Video, cubes: CubeFolder) -> Cube | None:
    """The cube added as `set/video`, else the one added as `video`."""
    return cubes.read(video.key) or cubes.read(video.name)
