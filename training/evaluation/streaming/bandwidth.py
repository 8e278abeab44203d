"""Throughput logs, as links to download over."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from model.arrays import Floats
from model.errors import ForeviewError

_COLUMNS = {"trace": pa.string(), "second": pa.float64(), "bytes": pa.float64()}


class Link:
    """Delivers so many megabits in each second, and starts over at its end."""

    def __init__(self, megabits_S: Floats) -> None:
        self._delivered = np.append(0, megabits_S.cumsum())
        self._seconds = np.arange(len(self._delivered))

    def fetch(self, start_s: float, megabits: float) -> float:
        """How long a download takes."""
        length_s, total = self._seconds[-1], self._delivered[-1]
        start_s %= length_s
        laps, rest = divmod(np.interp(start_s, self._seconds, self._delivered) + megabits, total)
        return float(laps * length_s + np.interp(rest, self._delivered, self._seconds) - start_s)


def read_links(path: Path) -> list[Link]:
    """From a CSV of `trace, second, bytes`, with a row for each second."""
    options = pyarrow.csv.ConvertOptions(column_types=_COLUMNS, include_columns=list(_COLUMNS))
    try:
        table = pyarrow.csv.read_csv(path, convert_options=options)
    except pa.ArrowException as error:
        raise ForeviewError(f"{path} must be a CSV of trace,second,bytes: {error}") from None
    name_N, second_N, bytes_N = (column.to_numpy() for column in table.columns)
    links = []
    for name in np.unique(name_N):
        rows = np.flatnonzero(name_N == name)
        rows = rows[np.argsort(second_N[rows])]
        if (np.diff(second_N[rows]) != 1).any():
            raise ForeviewError(f"{path}: trace {name!r} needs one row for each second")
        if not (np.isfinite(sent := bytes_N[rows]).all() and sent.min() >= 0 < sent.sum()):
            raise ForeviewError(f"{path}: trace {name!r} has missing or negative bytes, or none")
        links.append(Link(sent * 8 / 1e6))
    if not links:
        raise ForeviewError(f"{path} has no rows")
    return links
