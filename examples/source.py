"""The user's video: upright and at a steady frame rate, and its sound."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar, cast

import av
import av.filter

from examples.encoder import SAMPLE_RATE
from model.errors import ForeviewError
from model.tiles.frames import Frame
from service.ingest.projection import layout, upright
from service.ingest.video import Video, open_video

_Frame = TypeVar("_Frame", av.VideoFrame, av.AudioFrame)
# FFmpeg's AVColorSpace for an untagged frame.
_UNSPECIFIED = 2


def frames(path: Path, width: int, fps: int, seconds: int) -> Iterator[av.VideoFrame]:
    """Repeats or drops frames as needed, so that every segment lasts exactly a second."""
    try:
        with open_video(path) as file:
            if not file.timed:
                raise ForeviewError("its frames have no timestamps")
            # Players take untagged HD video for BT.709, and so must the conversion.
            untagged = ":in_color_matrix=bt709" if file.first.colorspace == _UNSPECIFIED else ""
            filters = [
                f"setpts PTS-{file.origin_s}/TB",
                f"fps {fps}:start_time=0",
                *upright(file, _stated_layout(file), width // 2, width),
                f"scale {width}:{width // 2}:out_color_matrix=bt709:out_range=tv{untagged}",
                "format yuv420p",
            ]
            yield from islice(_filtered(file.frames(), filters), seconds * fps)
    except ForeviewError as error:
        raise ForeviewError(f"cannot use {path}: {error}") from None


def sound(path: Path) -> Iterator[av.AudioFrame]:
    """Stereo, on the picture's clock, and silent where the track is. Nothing if it has none."""
    with av.open(str(path)) as container:
        if container.streams.audio:
            filters = [
                f"asetpts PTS-{(container.start_time or 0) / av.time_base}/TB",
                f"aresample {SAMPLE_RATE}:async=1:first_pts=0",
                "aformat sample_fmts=fltp:channel_layouts=stereo",
                "apad",
            ]
            yield from _filtered(container.decode(audio=0), filters)


def _stated_layout(file: Video) -> Frame:
    try:
        # As with saliency maps, a file that says nothing is taken for one whole sphere.
        return layout(file, None, None, maps=True)
    except ForeviewError:
        raise ForeviewError("its metadata states a layout that the example cannot show") from None


def _filtered(decoded: Iterator[_Frame], filters: list[str]) -> Iterator[_Frame]:
    """Each filter is FFmpeg's name for it, and then its options."""
    if (first := next(decoded, None)) is None:
        return
    graph = av.filter.Graph()
    if isinstance(first, av.VideoFrame):
        source = graph.add_buffer(
            width=first.width, height=first.height, format=first.format, time_base=first.time_base
        )
        sink = "buffersink"
    else:
        source = graph.add_abuffer(
            None, first.sample_rate, first.format, first.layout, time_base=first.time_base
        )
        sink = "abuffersink"
    graph.link_nodes(source, *(graph.add(*each.split()) for each in [*filters, sink])).configure()
    for frame in chain([first], decoded, [None]):
        graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield cast(_Frame, graph.pull())
