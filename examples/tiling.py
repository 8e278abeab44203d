"""Cuts equirectangular frames into tiles, and writes them as DASH with SRD at three qualities."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
from av.container import OutputContainer
from av.video.stream import VideoStream

MANIFEST = "tiles.mpd"
COLUMNS, ROWS = 4, 2
# How much smaller each quality is than the source, and its part of the highest bitrate.
_QUALITIES = ((4, 1 / 9), (2, 1 / 3), (1, 1.0))
# Tiles are square, and H.264 needs even sides at the smallest size too.
WIDTH_STEP = COLUMNS * 8
_BITS_PER_PIXEL = 0.1
_DASH = "urn:mpeg:dash:schema:mpd:2011"


def write_dash(frames: Iterable[av.VideoFrame], fps: int, width: int, folder: Path) -> None:
    """Segments last a second, and are named `<tile * 3 + quality>-<second + 1>.m4s`."""
    side, count = width // COLUMNS, len(_QUALITIES)
    corners = [(column * side, row * side) for row, column in product(range(ROWS), range(COLUMNS))]
    options = {
        "seg_duration": "1",
        "use_timeline": "0",
        "init_seg_name": "$RepresentationID$-init.mp4",
        "media_seg_name": "$RepresentationID$-$Number$.m4s",
        "adaptation_sets": " ".join(
            f"id={tile},streams={','.join(str(tile * count + q) for q in range(count))}"
            for tile in range(len(corners))
        ),
    }
    with av.open(str(folder / MANIFEST), "w", format="dash", options=options) as output:
        streams = [(corner, s) for corner in corners for s in _add_tile(output, side, fps)]
        for index, frame in enumerate(frames):
            pixels = frame.to_ndarray(width=width, height=side * ROWS, format="rgb24")
            for (x, y), stream in streams:
                crop = np.ascontiguousarray(pixels[y : y + side, x : x + side], np.uint8)
                tile = av.VideoFrame.from_ndarray(crop, format="rgb24")
                tile.pts, tile.time_base = index, Fraction(1, fps)
                output.mux(stream.encode(tile))  # which scales it to the stream's size
        for _, stream in streams:
            output.mux(stream.encode())
    _add_srd(
        folder / MANIFEST, [f"0,{x},{y},{side},{side},{width},{side * ROWS}" for x, y in corners]
    )


def _add_tile(output: OutputContainer, side: int, fps: int) -> list[VideoStream]:
    streams = []
    for shrink, part in _QUALITIES:
        # A player can change quality only at a key frame, so each segment starts with one.
        x264 = f"keyint={fps}:min-keyint={fps}:scenecut=0:bframes=0"
        stream = output.add_stream("libx264", fps, {"preset": "veryfast", "x264-params": x264})
        stream.width = stream.height = side // shrink
        # x264 counts in whole kilobits.
        stream.bit_rate = int(max(side * side * fps * _BITS_PER_PIXEL, 18_000) * part)
        stream.codec_context.thread_count = 1
        streams.append(stream)
    return streams


def _add_srd(manifest: Path, values: list[str]) -> None:
    """FFmpeg's muxer knows nothing of where a tile lies."""
    ElementTree.register_namespace("", _DASH)
    tree = ElementTree.parse(manifest)
    for adaptation, value in zip(tree.iter(f"{{{_DASH}}}AdaptationSet"), values, strict=True):
        srd = {"schemeIdUri": "urn:mpeg:dash:srd:2014", "value": value}
        adaptation.insert(0, ElementTree.Element(f"{{{_DASH}}}SupplementalProperty", srd))
    tree.write(manifest, "utf-8", xml_declaration=True)
