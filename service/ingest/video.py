"""A video file's frames, one for each second of media time."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from av.sidedata.sidedata import Type
from av.stream import Disposition

from model.errors import ForeviewError
from service.ingest.maps import check_fps, seconds_before

# Stated durations are rough, and reordered frames step back a little.
_SLACK_S = 1.0
_SIDES = (b"Width", b"Height")


class Video:
    """The picture stream of an open video file."""

    def __init__(self, container: InputContainer, path: Path) -> None:
        # FFmpeg would also play a photograph, a song's cover, or a text file as ANSI art.
        demuxer = container.format.name
        if demuxer == "image2" or demuxer.endswith("_pipe"):
            raise ForeviewError("it is one image, not a video or a folder of images")
        streams = [
            stream
            for stream in container.streams.video
            if not stream.disposition & Disposition.attached_pic and demuxer != "tty"
        ]
        if not streams:
            only_audio = ", only audio" if container.streams.audio else ""
            raise ForeviewError(f"it has no video stream{only_audio}")
        if not (decodable := [stream for stream in streams if stream.codec_context]):
            raise ForeviewError("PyAV has no decoder for its video codec")
        # Cameras add small previews beside the picture.
        self._stream = max(decodable, key=lambda stream: stream.width * stream.height)
        self._stream.thread_type = "AUTO"
        self._container, self._path = container, path
        self._frames = self._decode()
        if (first := next(self._frames, None)) is None:
            raise ForeviewError("its video stream has no frames")
        self.first = first
        self.timed = first.pts is not None
        start = container.start_time
        self.origin_s = (first.time or 0) if start is None else start / av.time_base
        self.rough_seconds = -(-container.duration // av.time_base) if container.duration else None

    def side_data(self, kind: Type, layout: str) -> tuple[int, ...]:
        """The first fields of one of FFmpeg's structures, if the video has it."""
        data = self.first.side_data.get(kind)
        return () if data is None else struct.unpack_from(layout, bytes(data))

    def version_1_margins(self) -> list[float]:
        """The part cropped from a side, and from the top: metadata that FFmpeg passes over."""
        sizes: dict[bytes, bytes] = {}
        with self._path.open("rb") as file:
            while block := file.read(1 << 20) + file.readline(1 << 12):
                sizes.update(re.findall(rb"<GSpherical:(\w+)Pixels>\s*([1-9]\d{0,8})", block))
        sides = ((sizes.get(b"CroppedAreaImage" + s), sizes.get(b"FullPano" + s)) for s in _SIDES)
        return [(1 - int(part) / int(full)) / 2 if part and full else 0 for part, full in sides]

    def frames(self) -> Iterator[av.VideoFrame]:
        return chain([self.first], self._frames)

    def each_second(self, fps: float | None) -> Iterator[av.VideoFrame]:
        """The frame on screen at 0 s, 1 s… by the timestamps, or by `fps` in their place."""
        if fps is not None:
            check_fps(fps)
        elif not self.timed:
            raise ForeviewError("its frames have no timestamps: give their rate with --fps")
        shown, seconds, step_s = self.first, 0, 0.0
        time_s = 0.0 if fps else shown.time - self.origin_s
        for index, frame in enumerate(self._frames, 1):
            if fps:
                step_s = index / fps - time_s
            elif frame.pts is not None:
                step_s = frame.time - self.origin_s - time_s
            if step_s < -_SLACK_S:
                raise ForeviewError(f"its timestamps jump back {-step_s:.1f} s at {time_s:.1f} s")
            time_s += step_s
            while seconds < seconds_before(time_s):
                yield shown
                seconds += 1
            shown = frame
        last_s = step_s if fps else float(shown.duration * (shown.time_base or 0)) or step_s
        for _ in range(seconds, max(seconds_before(time_s + last_s), 1)):
            yield shown

    def _decode(self) -> Iterator[av.VideoFrame]:
        reached_s = 0.0
        try:
            # Every stream counts toward the end: sound may outlast the picture.
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    end = packet.pts + (packet.duration or 0)
                    reached_s = max(reached_s, float(end * packet.time_base))
                if packet.stream is not self._stream:
                    continue
                frames = self._stream.decode(packet)
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    raise ForeviewError(f"it is damaged or truncated near {reached_s:.1f} s")
                yield from frames
        except av.FFmpegError as error:
            raise ForeviewError(
                f"it is damaged or truncated near {reached_s:.1f} s: {error.strerror}"
            ) from None
        # A file cut between two packets decodes cleanly, and only its header knows better.
        if reached_s and reached_s < (stated_s := self._stated_end_s()) - _SLACK_S:
            raise ForeviewError(
                f"it is truncated: it ends at {reached_s:.1f} s of a stated {stated_s:.1f} s"
            )

    def _stated_end_s(self) -> float:
        stream = self._stream
        if stream.duration and stream.time_base:
            return float(((stream.start_time or 0) + stream.duration) * stream.time_base)
        return (self._container.duration or 0) / av.time_base


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    # FFmpeg gets an open file and no protocols: a name like a URL, or a playlist, leads nowhere.
    with path.open("rb") as file:
        options = {"protocol_whitelist": "none"}
        try:
            container = av.open(file, "r", container_options=options, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise ForeviewError(
                "it is not a video, .npy file or folder of images, "
                f"or it is damaged or truncated: {error.strerror}"
            ) from None
        with container:
            yield Video(container, path)
