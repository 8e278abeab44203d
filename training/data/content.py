"""Finding the content cube of a video in a trace file."""

from model.formats.cube import Cube
from model.formats.trace import Video
from service.storage.cubes import Cubes


def cube_of(video: Video, cubes: Cubes) -> Cube | None:
    """The cube added as `set/video`, else the one added as `video`."""
    return cubes.read(video.key) or cubes.read(video.name)
