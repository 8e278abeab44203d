"""One file's poses, in media time and WebXR axes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from model.arrays import Floats, Ints
from training.data.importers.table import Table

_Names: TypeAlias = str | pa.Array


@dataclass(frozen=True)
class Log:
    path: Path
    line_word: str
    lines: Ints
    video: pa.Array
    viewer: pa.Array
    take: pa.Array  # tells apart one viewer's viewings of a video
    t: Floats
    xyzw: Floats

    @staticmethod
    def of(
        table: Table, video: _Names, viewer: _Names, t: Floats, xyzw: Floats, take: _Names = ""
    ) -> "Log":
        """The rows that the table kept."""
        kept = table.kept
        video, viewer, take = (
            (pa.repeat(names, len(kept)) if isinstance(names, str) else names).filter(kept)
            for names in (video, viewer, take)
        )
        lines = table.lines[kept]
        return Log(table.path, table.line_word, lines, video, viewer, take, t[kept], xyzw[kept])


def unit_quaternions(table: Table, xyzw: Floats, w_name: str) -> Floats:
    """Rounding is forgiven. Any other length is lost tracking, or columns that are no rotation."""
    length = np.linalg.norm(xyzw.clip(-2, 2), axis=-1, keepdims=True)
    faulty = np.abs(length[:, 0] - 1) > 0.05
    table.reject(faulty, w_name, "in a quaternion whose length is not 1")
    unit: Floats = xyzw / np.where(faulty[:, None], 1, length)
    return unit
