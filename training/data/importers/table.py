"""A log's cells, each traceable to its line."""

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
        self._notes: dict[str, None] = {}
        self._left_out: dict[str, tuple[int, str]] = {}

    def note(self, text: str) -> None:
        self._notes[text] = None

    def leave_out(self, what: str, count: int, first: str) -> None:
        earlier, first = self._left_out.get(what, (0, first))
        self._left_out[what] = earlier + count, first

    def lines(self) -> list[str]:
        counts = self._left_out.items()
        return [*self._notes, *(f"Left out {k}: {n:,} (first: {at})" for k, (n, at) in counts)]


@dataclass
class Table:
    """Rows are never removed: those left out are marked in `kept`."""

    path: Path
    settings: Settings
    report: Report
    first_line: int | None = None  # in a text table, the line of row 0
    cells: pa.Table = None
    doubt: str | None = None  # stops the import, unless mixed devices turn out to be the cause
    kept: Bools = field(init=False)
    tuples: dict[str, str | None] = field(default_factory=dict)  # from `nested.split_tuples`

    def place(self, row: int) -> str:
        return f"{self.path}, {'line' if self.first_line else 'row'} {row + (self.first_line or 1)}"

    def error(self, why: str) -> ForeviewError:
        return ForeviewError(f"{self.path}: {why}")

    def leave_out(self, rows: Bools, what: str) -> None:
        if (rows := rows & self.kept).any():
            self.report.leave_out(what, int(rows.sum()), self.place(int(rows.argmax())))
            self.kept &= ~rows

    def refuse(self, rows: Bools, name: str, why: str) -> None:
        """Stops at the first of these rows, quoting its cell."""
        if (rows := rows & self.kept).any():
            cell = str(self.cells[name][row := int(rows.argmax())]).strip()
            raise ForeviewError(f"{self.place(row)}: {name} is {cell[:60]!r}, {why}")

    def reject(self, rows: Bools, name: str, why: str) -> None:
        """Stops at a faulty row, unless the user lets such rows go."""
        if not self.settings.skip_bad_rows:
            remedy = "--skip-bad-rows" if (self.kept & ~rows).any() else "another --column"
            self.refuse(rows, name, f"{why}. Correct it, or pass {remedy}")
        self.leave_out(rows, "bad rows")

    def text(self, name: str) -> pa.ChunkedArray:
        """Null in the rows that were left out."""
        text = pc.utf8_trim_whitespace(self.cells[name].cast(pa.string()))
        return text if self.kept.all() else pc.if_else(self.kept, text, None)

    def repeat(self, name: str) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(np.zeros(len(self.kept), np.int32), [name])

    def numbers(self, *names: str) -> Floats:
        """[row, name]. Columns are read together, since one may show the others' decimal mark."""
        texts = [name for name in names if not pa.types.is_primitive(self.cells[name].type)]
        decimal = self.settings.decimal
        comma = decimal == "comma" if decimal else any(map(self._has_decimal_comma, texts))
        values = np.empty((len(names), len(self.kept)))
        for name, column in zip(names, values, strict=True):
            cells = self._parse(name, "," if comma else ".") if name in texts else self.cells[name]
            column[:] = cells.cast(pa.float64(), safe=False).to_numpy()
            self.reject(~np.isfinite(column), name, "which is not a number")
        values[:, ~self.kept] = 0
        return values.T

    def _has_decimal_comma(self, name: str) -> bool:
        text = self.text(name)
        text = text if has(text, ",") else text[:0]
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
    connection = duckdb.connect(config={**offline, "threads": 1})
    return connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def flags(column: pa.ChunkedArray) -> Bools:
    return np.asarray(column.fill_null(False))


def matches(text: pa.ChunkedArray, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(text, pattern))


def has(text: pa.ChunkedArray, character: str) -> bool:
    """Searches the bytes of whole columns at once, which is far quicker than cell by cell."""
    return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)
