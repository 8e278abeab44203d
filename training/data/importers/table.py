"""A log's cells, each traceable to its line."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.arrays import Bools, Floats, Ints
from model.errors import ForeviewError
from training.data.importers.report import Report
from training.data.importers.settings import Settings

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# These patterns take a mark: 1,234 may be a thousand, and 0,5 or 1,23 may not.
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([^{0}\d]\d*)?$"
_FRACTION = r"\d[{0}]\d+$"
_DATE = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?(Z|\+00:00)?$"


@dataclass
class Table:
    """Rows are never removed: those left out are marked in `kept`."""

    path: Path
    cells: pa.Table
    lines: Ints
    settings: Settings
    report: Report
    line_word: str = "line"
    kept: Bools = field(init=False)

    def __post_init__(self) -> None:
        self.kept = np.ones(len(self.lines), bool)

    def place(self, row: int) -> str:
        return f"{self.path}, {self.line_word} {self.lines[row]}"

    def quote(self, row: int, name: str) -> str:
        return f"{self.place(row)}: {name} is {str(self.cells[name][row])[:60]!r}"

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

    def text(self, name: str) -> pa.Array:
        try:
            return self.cells[name].cast(pa.string()).fill_null("").combine_chunks()
        except pa.ArrowException:
            raise ForeviewError(
                f"{self.path}: the column {name} holds {self.cells[name].type}, "
                "not plain numbers or text. Name another with --column"
            ) from None

    def numbers(self, *names: str) -> Floats:
        """[row, name]. Columns are read together, since one may show the others' decimal mark."""
        texts = {name: self.text(name) for name in names if not _is_number(self.cells[name].type)}
        columns = []
        mark = self._decimal_mark(texts)
        for name in names:
            cells = self._parse(name, texts[name], mark) if name in texts else self.cells[name]
            values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            self.reject(~np.isfinite(values), name, "which is not a number")
            columns.append(np.where(self.kept, values, 0))
        return np.stack(columns, axis=-1)

    def clock(self, name: str) -> Floats | None:
        """Seconds, if the column holds durations or ISO dates and so states its own unit."""
        cells = self.cells[name]
        if pa.types.is_duration(cells.type) or pa.types.is_timestamp(cells.type):
            per_second = PER_SECOND[cells.type.unit]
        elif _is_number(cells.type) or not _matches(self.text(name)[:10], _DATE).any():
            return None
        else:
            dates = pc.if_else(_matches(self.text(name), _DATE), self.text(name), None)
            dates = pc.replace_substring_regex(dates, r"(Z|\+00:00)$", "")
            cells, per_second = dates.cast(pa.timestamp("ns")), PER_SECOND["ns"]
        self.reject(cells.is_null().to_numpy(zero_copy_only=False), name, "which is not a time")
        seconds: Floats = cells.cast(pa.int64()).fill_null(0).to_numpy() / per_second
        return seconds

    def _decimal_mark(self, texts: dict[str, pa.Array]) -> str:
        if decimal := self.settings.conventions.decimal:
            return "," if decimal == "comma" else "."
        for text in texts.values():
            if pc.any(pc.match_substring(text, ",")).as_py():
                fraction = _matches(text, _FRACTION.format(","))
                if (fraction & ~_matches(text, _GROUPED.format(","))).any():
                    return ","
        return "."

    def _parse(self, name: str, text: pa.Array, mark: str) -> pa.Array:
        if mark == ".":
            try:
                return text.cast(pa.float64())
            except pa.ArrowInvalid:
                pass  # Only an unusual column pays for the patterns below.
        other = "." if mark == "," else ","
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
        grouped = _matches(text, _GROUPED.format(other))
        if self.settings.conventions.decimal is None:
            self.refuse(
                grouped,
                name,
                f"where {other!r} may mark thousands or decimals. "
                "Name the decimal mark with --decimal point or --decimal comma",
            )
        text = pc.if_else(grouped, pc.replace_substring(text, other, ""), text)
        sound = _matches(text, _NUMBER.replace(r"\.", f"[{mark}]"))
        return pc.if_else(sound, pc.replace_substring(text, ",", "."), None)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _matches(text: pa.Array, pattern: str) -> Bools:
    found: Bools = pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)
    return found
