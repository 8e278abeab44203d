"""From a path, whatever it holds, to a cube."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Literal, TypeAlias

from model.arrays import Floats
from model.errors import ForeviewError
from model.formats.cube import COLUMNS, ROWS, Cube
from model.tiles.frames import Projection, Stereo
from service.ingest.detector import BUILT_IN, Detector
from service.ingest.images import image_maps
from service.ingest.maps import gather, grey_map, is_grey, shrink
from service.ingest.npy import cube_from_npy_file
from service.ingest.projection import coverage, layout, pictures
from service.ingest.terminal import printable
from service.ingest.video import open_video

Kind: TypeAlias = Literal["footage", "maps"]
# How much of a video is judged before the rest is decoded: enough to get past the titles.
_OPENING_S = 30


def cube_from_source(
    video: str, path: Path, *, kind: Kind | None = None, fps: float | None = None,
    projection: Projection | None = None, stereo: Stereo | None = None,
    detector: Detector | None = None,
) -> Cube:  # fmt: skip
    name = printable(path.resolve().name)[:255]
    if not path.is_dir():
        if not path.is_file():
            raise ForeviewError("it is not a regular file or a folder")
        if not path.stat().st_size:
            raise ForeviewError("the file is empty")
        if path.suffix.lower() == ".npz":
            raise ForeviewError("it is an archive of arrays: save the maps alone with np.save")
    if detector and kind == "maps":
        raise ForeviewError("--detector is for footage, and cannot go with --as maps")

    if path.is_dir() or path.suffix.lower() == ".npy":
        if detector or projection or stereo or kind == "footage":
            raise ForeviewError("it holds maps; a layout, detector and --as footage are for videos")
        # A guess would put every map at the wrong time, and nothing would show it.
        if fps is None:
            raise ForeviewError("it does not say how many maps make a second: give that with --fps")
        source = f"maps in {name}, {fps:g} a second"
        if path.is_dir():
            return gather(video, image_maps(path, fps), source)
        return cube_from_npy_file(video, path, fps, source)

    with open_video(path) as file:
        # Footage is not delivered in pixel formats without colour, even when black and white.
        colourless = file.first.format.name.startswith("gray")
        holds_maps = kind == "maps" or (colourless and not kind and not detector)
        if not holds_maps and fps is not None and file.timed:
            raise ForeviewError("footage is timed by its timestamps: drop --fps, or pass --as maps")
        frame = layout(file, projection, stereo, holds_maps)
        if holds_maps:
            seconds = enumerate(pictures(file, fps, frame, 4 * ROWS, 4 * COLUMNS))
            maps: Iterator[Floats] = (grey_map(rgb, f"the frame at {s} s") for s, rgb in seconds)
            source = f"maps in {name}"
        else:
            surely_footage, detector = bool(kind or detector), detector or BUILT_IN
            footage = pictures(file, fps, frame, detector.rows, detector.columns)
            maps = _detect(footage, detector, surely_footage)
            source = f"{name}, by {printable(detector.name)[:300]}"
        shown = coverage(file, frame)
        return gather(video, (shown * shrink(each) for each in maps), source)


def _detect(frames: Iterator[Floats], detector: Detector, surely_footage: bool) -> Iterator[Floats]:
    opening = list(islice(frames, _OPENING_S))
    if not surely_footage and all(map(is_grey, opening)):
        raise ForeviewError(
            "it has no colour: pass --as maps if it holds saliency maps, "
            "or --as footage if it is black-and-white footage"
        )
    for before, rgb in pairwise(chain(opening[:1], opening, frames)):
        yield detector.detect(rgb, before)
