"""Encodes equirectangular frames as DASH: whole or in tiles, with SRD to say where each lies."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import av
import numpy as np
from av.container import OutputContainer
from av.video.stream import VideoStream

from model.arrays import Ints

MANIFEST = "video.mpd"
SAMPLE_RATE = 48_000
_DASH = "urn:mpeg:dash:schema:mpd:2011"
_SRD = "urn:mpeg:dash:srd:2014"
# Browsers guess an untagged stream's colours from its size, so tiles would not match the base.
_COLOURS = "colorprim=bt709:transfer=bt709:colormatrix=bt709"


class Layer(NamedTuple):
    """One encoding of the sphere: at x264's quantiser `qp`, and `shrink` times smaller a side."""

    qp: int
    grid: tuple[int, int] = (1, 1)
    shrink: int = 1

    @property
    def tiles(self) -> int:
        return math.prod(self.grid)

    def __str__(self) -> str:
        tiles = "{}×{} tiles at ".format(*self.grid) if self.tiles > 1 else ""
        size = f"1/{self.shrink} size at " if self.shrink > 1 else ""
        return f"{tiles}{size}QP {self.qp}"

    def rectangles(self, width: int, height: int) -> list[tuple[int, int, int, int]]:
        """Each tile's x, y, width and height, row by row."""
        columns, rows = self.grid
        w, h = width // columns, height // rows
        return [(x * w, y * h, w, h) for y, x in product(range(rows), range(columns))]


# What the example plays, and how much of the screen it keeps sharp.
BASE, SHARP = Layer(30, shrink=4), Layer(28, (6, 4))
TARGET = 0.95


def fitting_width(width: int, layers: Iterable[Layer]) -> int:
    """The widest 2:1 frame, up to `width`, whose tiles all have the even sides that H.264 needs."""
    step = math.lcm(
        *(2 * each.shrink * math.lcm(each.grid[0], 2 * each.grid[1]) for each in layers)
    )
    return max(width - width % step, step)


def write_dash(
    folder: Path,
    layers: Sequence[Layer],
    frames: Iterable[av.VideoFrame],
    fps: int,
    sound: Iterable[av.AudioFrame] = (),
) -> None:
    """Writes segments of a second. Streams are numbered through the layers' tiles, then the sound.

    Frames are yuv420p in BT.709, and of a width that fits the layers.
    """
    frames, sound = iter(frames), iter(sound)
    first, first_sound = next(frames), next(sound, None)
    size = first.width, first.height
    tiles = [(layer, rectangle) for layer in layers for rectangle in layer.rectangles(*size)]
    options = {
        "seg_duration": "1",
        "use_timeline": "0",
        "init_seg_name": "$RepresentationID$-init.mp4",
        "media_seg_name": "$RepresentationID$-$Number$.m4s",
        # An index in each segment would cost 52 bytes a tile, and nothing reads it.
        "format_options": "movflags=+skip_sidx",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with av.open(str(folder / MANIFEST), "w", format="dash", options=options) as output:
        streams = [_add_video(output, layer, *rectangle[2:], fps) for layer, rectangle in tiles]
        audio = None
        if first_sound:
            audio = output.add_stream("aac", SAMPLE_RATE, layout="stereo", bit_rate=96_000)
            sound = chain([first_sound], sound)
        for index, frame in enumerate(chain([first], frames)):
            pixels = np.asarray(frame.to_ndarray(), np.uint8)
            for (_, rectangle), stream in zip(tiles, streams, strict=True):
                tile = _crop(pixels, *rectangle)
                tile.pts, tile.time_base = index, Fraction(1, fps)
                output.mux(stream.encode(tile))  # which scales it to the stream's size
            if audio:
                for samples in _until(sound, (index + 1) / fps):
                    output.mux(audio.encode(samples))
        for stream in streams:
            output.mux(stream.encode())
        if audio:
            output.mux(audio.encode())
    _add_srd(folder / MANIFEST, [rectangle for _, rectangle in tiles], size)


def stream_file(folder: Path, stream: int, number: int) -> Path:
    """File 0 initialises the stream, and file 1 holds its first second."""
    return folder / (f"{stream}-{number}.m4s" if number else f"{stream}-init.mp4")


def file_sizes(folder: Path, stream: int) -> list[int]:
    count = len(list(folder.glob(f"{stream}-*")))
    return [stream_file(folder, stream, number).stat().st_size for number in range(count)]


def _add_video(output: OutputContainer, layer: Layer, w: int, h: int, fps: int) -> VideoStream:
    # A tile can start at any segment, so each begins with a key frame.
    x264 = f"qp={layer.qp}:keyint={fps}:min-keyint={fps}:scenecut=0:bframes=0:{_COLOURS}"
    stream = output.add_stream("libx264", fps, {"preset": "veryfast", "x264-params": x264})
    stream.width, stream.height = w // layer.shrink, h // layer.shrink
    # With no bitrate stated, the MPD gets the stream's real average.
    stream.bit_rate = 0
    # One thread gives the same bytes on every machine.
    stream.codec_context.thread_count = 1
    return stream


def _crop(pixels: Ints, x: int, y: int, w: int, h: int) -> av.VideoFrame:
    """`pixels` is yuv420p as PyAV lays it out: the brightness rows, then both colour planes."""
    height, width = len(pixels) * 2 // 3, pixels.shape[1]
    colour = pixels[height:].reshape(2, height // 2, width // 2)
    planes = (
        pixels[y : y + h, x : x + w],
        colour[:, y // 2 : (y + h) // 2, x // 2 : (x + w) // 2].reshape(-1, w),
    )
    return av.VideoFrame.from_ndarray(np.concatenate(planes, dtype=np.uint8), format="yuv420p")


def _until(sound: Iterator[av.AudioFrame], time_s: float) -> Iterator[av.AudioFrame]:
    """Keeps the sound level with the picture, so that both end together."""
    for samples in sound:
        yield samples
        if (samples.time or 0) + samples.samples / samples.sample_rate >= time_s:
            return


def _add_srd(manifest: Path, rectangles: Sequence[Sequence[int]], size: Sequence[int]) -> None:
    """FFmpeg's muxer knows nothing of where a tile lies."""
    ElementTree.register_namespace("", _DASH)
    tree = ElementTree.parse(manifest)
    # The sound's adaptation set comes last, and has no rectangle.
    sets = tree.iter(f"{{{_DASH}}}AdaptationSet")
    for rectangle, adaptation in zip(rectangles, sets, strict=False):
        # An ordinary player ignores sets with an essential property that it does not know.
        kind = "Supplemental" if tuple(rectangle[2:]) == tuple(size) else "Essential"
        srd = {"schemeIdUri": _SRD, "value": ",".join(map(str, (0, *rectangle, *size)))}
        adaptation.insert(0, ElementTree.Element(f"{{{_DASH}}}{kind}Property", srd))
    ElementTree.indent(tree, "")
    tree.write(manifest, "utf-8", xml_declaration=True)
