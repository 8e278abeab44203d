"""The footage, encoded at every setting that a method may choose, and kept between runs."""

import hashlib
import io
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import av
import numpy as np
from tqdm import tqdm

from examples import source
from examples.encoder import MANIFEST, Layer, file_sizes, stream_file, write_dash
from model.arrays import Ints

Grid = tuple[int, int]

GRIDS = ((6, 3), (6, 4), (8, 5))
QPS = (24, 26, 28, 30, 32, 34)
# Each of these can be streamed alone, or be the base under tiles.
WHOLE = [
    *(Layer(qp) for qp in (*QPS, 36, 40)),
    *(Layer(qp, shrink=shrink) for shrink, qp in product((2, 4), (26, 30, 34, 38))),
]


def tiled_layers(grid: Grid) -> list[Layer]:
    return [Layer(qp, grid) for qp in QPS]


@dataclass(frozen=True)
class Footage:
    """A video file as the example would read it, and the folder that keeps its encodes."""

    path: Path
    width: int
    fps: int
    seconds: int
    folder: Path

    @classmethod
    def cached(cls, path: Path, width: int, fps: int, seconds: int, cache: Path) -> "Footage":
        """Up to `seconds` of it, in whole segments."""
        # Counted, since a header's duration may be rough, or be that of a longer sound.
        seconds = sum(1 for _ in source.frames(path, 32, fps, seconds)) // fps
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return cls(path, width, fps, seconds, cache / f"{digest}-{width}-{fps}-{seconds}")

    def frames(self) -> Iterator[av.VideoFrame]:
        return source.frames(self.path, self.width, self.fps, self.seconds)

    def encode(self, layers: list[Layer]) -> None:
        missing = [layer for layer in layers if not self._folder(layer).exists()]
        for layer in tqdm(missing, "Encoding", disable=not missing or None):
            # Renamed when it is complete, so that an interrupted run leaves nothing to trust.
            unfinished = self.folder / "unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            write_dash(unfinished, [layer], self.frames(), self.fps)
            unfinished.rename(self._folder(layer))

    def sizes(self, layer: Layer) -> Ints:
        """[file, tile] bytes: the initialisation segment, then each second's."""
        return np.array([file_sizes(self._folder(layer), tile) for tile in range(layer.tiles)]).T

    def manifest(self, layer: Layer) -> Path:
        return self._folder(layer) / MANIFEST

    def decode(self, layer: Layer, second: int, frames: list[int]) -> Ints:
        """[frame, row, column]: the brightness of some frames of a second, at full size."""
        picture = np.empty((len(frames), self.width // 2, self.width), np.uint8)
        for tile, (x, y, w, h) in enumerate(layer.rectangles(self.width, self.width // 2)):
            files = (stream_file(self._folder(layer), tile, number) for number in (0, second + 1))
            with av.open(io.BytesIO(b"".join(map(Path.read_bytes, files))), "r") as segment:
                decoded = list(segment.decode(video=0))
            for index, frame in enumerate(frames):
                picture[index, y : y + h, x : x + w] = (
                    decoded[frame].reformat(w, h).to_ndarray()[:h]
                )
        return picture

    def _folder(self, layer: Layer) -> Path:
        return self.folder / "qp{}-{}x{}-shrunk{}".format(layer.qp, *layer.grid, layer.shrink)
