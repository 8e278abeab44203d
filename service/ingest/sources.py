"""From a path, whatever it holds, to a cube."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from model.arrays import Floats
from model.errors import ForeviewError
from model.formats.cube import COLUMNS, ROWS, Cube
from service.ingest import projection
from service.ingest.detector import BUILT_IN, Detector
from service.ingest.images import image_maps
from service.ingest.maps import gather, grey_map, is_grey, shrink
from service.ingest.npy import cube_from_npy_file
from service.ingest.terminal import printable, progress
from service.ingest.video import Video, open_video

Kind: TypeAlias = Literal["footage", "maps"]
# How much of a video is judged before the rest is decoded: enough to get past the titles.
_OPENING_S = 30


def cube_from_source(
    video: str,
    path: Path,
    *,
    kind: Kind | None = None,
    fps: float | None = None,
    stereo: str | None = None,
    detector: Detector | None = None,
) -> Cube:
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
        if detector or stereo or kind == "footage":
            raise ForeviewError(
                "it holds maps; --detector, --stereo and --as footage are for videos"
            )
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
        if kind == "maps" or (colourless and not kind and not detector):
            return gather(video, _video_maps(file, fps, stereo), f"maps in {name}")
        maps = _detect(
            file, fps, stereo, detector or BUILT_IN, surely_footage=bool(kind or detector)
        )
        return gather(video, maps, f"{name}, by {printable((detector or BUILT_IN).name)[:300]}")


def _video_maps(file: Video, fps: float | None, stereo: str | None) -> Iterator[Floats]:
    stereo = stereo or projection.stated_stereo(file.first) or "mono"
    for second, rgb in enumerate(_pictures(file, fps, stereo, 4 * ROWS, 4 * COLUMNS)):
        yield shrink(grey_map(rgb, f"the frame at {second} s"))


def _detect(
    file: Video, fps: float | None, stereo: str | None, detector: Detector, *, surely_footage: bool
) -> Iterator[Floats]:
    if fps is not None and file.timed:
        raise ForeviewError("footage is timed by its timestamps: drop --fps, or pass --as maps")
    layout = stereo or projection.stated_stereo(file.first) or "mono"
    # The user's word outranks the metadata, and the metadata outranks appearances.
    vouched = bool(stereo) or projection.states_sphere(file.first) or layout != "mono"
    if not vouched:
        projection.check_shape(file.first, file.pixel_aspect)

    pictures = _pictures(file, fps, layout, detector.rows, detector.columns)
    opening = list(islice(pictures, _OPENING_S))
    if not surely_footage and all(map(is_grey, opening)):
        raise ForeviewError(
            "it has no colour: pass --as maps if it holds saliency maps, "
            "or --as footage if it is black-and-white footage"
        )
    if not vouched:
        projection.check_seam(file.first, np.stack(opening))
    for rgb in chain(opening, pictures):
        yield shrink(detector.detect(rgb))


def _pictures(
    file: Video, fps: float | None, stereo: str, rows: int, columns: int
) -> Iterator[Floats]:
    for frame in progress(file.each_second(fps), None if fps else file.rough_seconds, "s"):
        yield projection.one_eye(frame, stereo, rows, columns)
