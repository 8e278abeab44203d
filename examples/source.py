"""The user's video, at a steady frame rate."""

from collections.abc import Iterator
from pathlib import Path

import av
import click


def frames(path: Path, seconds: int, fps: int) -> Iterator[av.VideoFrame]:
    """Repeats or drops frames as needed, so that every segment lasts exactly a second."""
    with av.open(str(path)) as container:
        if not container.streams.video:
            raise click.ClickException(f"{path} has no video stream")
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        given, start_s = 0, None
        for frame in container.decode(stream):
            if frame.pts is None:
                raise click.ClickException(f"{path} has no timestamps")
            start_s = frame.time if start_s is None else start_s
            while given <= round((frame.time - start_s) * fps):
                if given == seconds * fps:
                    return
                yield frame
                given += 1
        if not given:
            raise click.ClickException(f"{path} has no frames")
