"""Maps as a folder of numbered grey images."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from model.arrays import Floats
from model.errors import ForeviewError
from service.ingest.maps import check_maps, grey_map, shown_each_second, shrink
from service.ingest.terminal import progress

_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_FORMATS = ["BMP", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def image_maps(folder: Path, fps: float) -> Iterator[Floats]:
    """One shrunk map a second."""
    paths = _series(folder)
    seconds_N = np.bincount(shown_each_second(len(paths), fps), minlength=len(paths))
    for path, seconds in progress(zip(paths, seconds_N, strict=True), len(paths), "image"):
        # Images between two seconds are read too: one bad image casts doubt on the rest.
        map_HW = _read(path)
        if seconds:
            yield from [shrink(map_HW)] * seconds


def _series(folder: Path) -> list[Path]:
    """The numbered images, in order. One too many or too few would shift all later ones in time."""
    numbers = {
        path: [float(number) for number in _NUMBER.findall(path.stem)]
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    }
    paths = sorted(filter(numbers.get, numbers), key=numbers.__getitem__)
    if not paths:
        raise ForeviewError("the folder holds no numbered images, such as 0.png, 1.png…")
    series = {_NUMBER.sub("/", path.stem.lower()): path.name for path in paths}
    if len(series) > 1:
        one, other, *_ = series.values()
        raise ForeviewError(f"the folder mixes two series of images, as in {one} and {other}")

    steps = np.diff([numbers[path] for path in paths], axis=0)
    # Names in which several numbers change, such as minutes and seconds, have no even step.
    counted = steps.any(axis=0).sum() == 1
    least = min((step.sum() for step in steps if step.any()), default=0)
    for (before, after), step in zip(pairwise(paths), steps, strict=True):
        if not step.any():
            raise ForeviewError(f"{before.name} and {after.name} have the same number")
        if counted and step.sum() > 1.5 * least:
            raise ForeviewError(f"images are missing between {before.name} and {after.name}")
    return paths


def _read(path: Path) -> Floats:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            # Converting 16-bit and float images to RGB would clip them at 255.
            deep = image.mode.startswith(("I", "F"))
            pixels = np.asarray(image if deep else image.convert("RGBA"), np.float32)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ForeviewError(f"{path.name} is not a readable image: {error}") from None
    if not deep:
        pixels = grey_map(pixels[..., :3] * pixels[..., 3:] / 255**2, path.name)
    check_maps(pixels[None], path.name)
    return pixels
