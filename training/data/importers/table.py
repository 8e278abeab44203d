"""A log's cells, each traceable to its line."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.arrays import Bools, Floats
from model.errors import ForeviewError
from training.data.importers.settings import Settings

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# These patterns take a mark: 1,234 may be a thousand, and 0,5 or 1,23 may not.
_NUMBER = r"^[+-]?(\d+[{0}]?\d*|[{0}]\d+)([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([^{0}\d]\d*)?$"


class Report:
    """What an import took for granted, and what it left out."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._left_out: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def leave_out(self, what: str, count: int, first: str) -> None:
        self._left_out[what] += count
        self._first.setdefault(what, first)

    def lines(self) -> list[str]:
        return [*dict.fromkeys(self.notes)] + [
            f"Left out {what}: {count:,} (first: {self._first[what]})"
            for what, count in self._left_out.items()
        ]


@dataclass
class Table:
    """Rows are never removed: those left out are marked in `kept`."""

    path: Path
    settings: Settings
    report: Report
    first_line: int | None = None  # in a text table, the line of row 0
    cells: pa.Table = None
    kept: Bools = field(init=False)
    tuples: dict[str, str | None] = field(init=False)  # as `nested.split_tuples` gives them

    def place(self, row: int) -> str:
        return f"{self.path}, {'line' if self.first_line else 'row'} {row + (self.first_line or 1)}"

    def quote(self, row: int, name: str) -> str:
        return f"{self.place(row)}: {name} is {str(self.cells[name][row]).strip()[:60]!r}"

    def leave_out(self, rows: Bools, what: str) -> None:
        if (rows := rows & self.kept).any():
            self.report.leave_out(what, int(rows.sum()), self.place(int(rows.argmax())))
            self.kept &= ~rows

    def refuse(self, rows: Bools, name: str, why: str) -> None:
        """Stops at the first of these rows, quoting its cell."""
        if (rows := rows & self.kept).any():
            raise ForeviewError(f"{self.quote(int(rows.argmax()), name)}, {why}")

    def reject(self, rows: Bools, name: str, why: str) -> None:
        """Stops at a faulty row, unless the user lets such rows go."""
        if not self.settings.skip_bad_rows:
            self.refuse(rows, name, f"{why}. Correct it, or pass --skip-bad-rows")
        self.leave_out(rows, "bad rows")

    def text(self, name: str) -> pa.ChunkedArray:
        """Null in the rows that were left out."""
        text = pc.utf8_trim_whitespace(self.cells[name].cast(pa.string()))
        return text if self.kept.all() else pc.if_else(self.kept, text, None)

    def repeat(self, name: str) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(np.zeros(len(self.kept), np.int32), [name])

    def numbers(self, *names: str) -> Floats:
        """[row, name]. Columns are read together, since one may show the others' decimal mark."""
        texts = [name for name in names if not pa.types.is_floating(self.cells[name].type)]
        decimal = self.settings.decimal
        comma = decimal == "comma" if decimal else any(map(self._has_decimal_comma, texts))
        values = np.empty((len(names), len(self.kept)))
        for name, column in zip(names, values, strict=True):
            cells = self._parse(name, "," if comma else ".") if name in texts else self.cells[name]
            column[:] = cells.cast(pa.float64()).to_numpy()
            self.reject(~np.isfinite(column), name, "which is not a number")
        values[:, ~self.kept] = 0
        return values.T

    def _has_decimal_comma(self, name: str) -> bool:
        if not has(self.cells[name].cast(pa.string()), ","):
            return False
        text = self.text(name)
        return bool((matches(text, r"\d,\d+$") & ~matches(text, _GROUPED.format(","))).any())

    def _parse(self, name: str, mark: str) -> pa.ChunkedArray:
        text, other = self.text(name), "." if mark == "," else ","
        # Only an unusual column pays for the patterns below.
        with suppress(pa.ArrowInvalid):
            if mark == "." or not has(text, "."):
                return (text if mark == "." else pc.replace_substring(text, ",", ".")).cast("f8")
        text = pc.replace_substring(text, "−", "-")
        grouped = matches(text, _GROUPED.format(other))
        if self.settings.decimal is None:
            doubt = f"where {other!r} may mark thousands or decimals. Name the decimal mark with"
            self.refuse(grouped, name, f"{doubt} --decimal point or --decimal comma")
        text = pc.if_else(grouped, pc.replace_substring(text, other, ""), text)
        sound = matches(text, _NUMBER.format(mark))
        return pc.if_else(sound, pc.replace_substring(text, ",", "."), None)


@cache
def database() -> duckdb.DuckDBPyConnection:
    """One that never downloads an extension, and takes a time without a zone for UTC."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "threads": 1}).execute("SET TimeZone = 'UTC'")


def flags(column: pa.ChunkedArray) -> Bools:
    return np.asarray(column.fill_null(False))


def matches(text: pa.ChunkedArray, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(text, pattern))


def has(text: pa.ChunkedArray, character: str) -> bool:
    """Searches the bytes of whole columns at once, which is far quicker than cell by cell."""
    return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)
