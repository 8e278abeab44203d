"""CSV and Parquet files as tables."""

import csv
import re
from collections.abc import Mapping
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from model.errors import ForeviewError
from training.data.importers import columns
from training.data.importers.report import Report
from training.data.importers.settings import Settings
from training.data.importers.table import Table

PARQUET_SUFFIXES = (".parquet", ".pq")
_DELIMITERS = ",;\t| "
_TOP_LINES = 100


def read_table(path: Path, settings: Settings, report: Report, header: str | None = None) -> Table:
    """`header` names the columns of a text file that does not name them itself."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        with path.open("rb") as file:
            cells = pq.ParquetFile(file).read()
        return Table(path, cells, np.arange(len(cells)) + 1, settings, report, "row")
    try:
        text = path.read_text(settings.encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ForeviewError(
            f"{path} is not {settings.encoding} text ({error}). "
            "Save it as CSV, or name its encoding with --encoding"
        ) from None
    return _read_text(path, text, header, settings, report)


def _read_text(
    path: Path, text: str, header: str | None, settings: Settings, report: Report
) -> Table:
    if not text or text.isspace():
        raise ForeviewError(f"{path} is empty")
    lines = text.split("\n", _TOP_LINES)
    if header:
        names = _split(header, ",")
        above, delimiter = _first_row(path, lines[:_TOP_LINES], len(names))
        start = above
    else:
        above, delimiter = _header_row(path, lines[:_TOP_LINES], settings.conventions.column)
        names, start = _split(lines[above].lstrip("#"), delimiter), above + 1
    if titles := [number for number, line in enumerate(lines[:above], 1) if line.strip()]:
        report.leave_out("lines above the table", len(titles), f"{path}, line {titles[0]}")

    # Loggers end the header, the rows or both with a spare delimiter.
    first = next((_split(line, delimiter) for line in lines[start:_TOP_LINES] if line.strip()), [])
    if not any(first[len(names) :] + names[len(first) :]):
        names = (names + [""] * len(first))[: len(first)]
    body = "\n".join(lines[start:]).rstrip("\n") + "\n"
    if body.isspace():
        raise ForeviewError(f"{path} has no rows below its header")
    if delimiter == " ":
        body = re.sub(r"(?m)^ +| +$| +(?= )", "", body)
    return _parse(path, body, start, names, delimiter, settings, report)


def _parse(
    path: Path, body: str, start: int, names: list[str], delimiter: str, settings: Settings,
    report: Report,
) -> Table:  # fmt: skip
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    cells = arrow_csv.read_csv(
        pa.py_buffer(body.encode()),
        # Without threads, and with empty lines kept, a row's number gives its line.
        arrow_csv.ReadOptions(use_threads=False, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    lines = np.arange(len(cells) + len(ragged)) + start + 1
    if len(lines) != body.count("\n"):
        line = next((n for n, row in enumerate(body.split("\n"), 1) if row.count('"') % 2), 1)
        raise ForeviewError(f"{path}, line {start + line}: a quote is not closed on its line")
    for row in ragged:
        if row.text.replace(delimiter, "").strip():
            place = f"{path}, line {start + row.number}"
            if not settings.skip_bad_rows:
                raise ForeviewError(
                    f"{place}: {row.text[:60]!r} does not have the table's {len(names)} cells. "
                    "Correct it, or pass --skip-bad-rows"
                )
            report.leave_out("bad rows", 1, place)

    trimmed = [pc.utf8_trim_whitespace(column) for column in cells.columns]
    filled = np.any([pc.not_equal(column, "").to_numpy() for column in trimmed], axis=0)
    lines = np.delete(lines, [row.number - 1 for row in ragged])[filled]
    table = Table(path, pa.table(trimmed, names).filter(filled), lines, settings, report)
    echoes = [pc.equal(c, name).to_numpy() for c, name in zip(trimmed, names, strict=True)]
    table.leave_out(np.all(echoes, axis=0)[filled], "repeats of the header")
    return table


def _header_row(path: Path, lines: list[str], mapped: Mapping[str, str]) -> tuple[int, str]:
    """The line and delimiter that spell the most known columns."""

    def score(choice: tuple[int, str]) -> tuple[bool, int]:
        known = columns.count_known(_split(lines[choice[0]], choice[1]), mapped)
        # Split at spaces, a title can pass for a header.
        return choice[1] != " " and known > 1, known

    line, delimiter = max(product(range(len(lines)), _DELIMITERS), key=score)
    if score((line, delimiter))[1] < 2:
        raise ForeviewError(
            f"{path}: no line names the columns in a known way; line 1 is {lines[0][:80]!r}. "
            "Map the names with --column FIELD=NAME, or supply a missing header with --header"
        )
    return line, delimiter


def _first_row(path: Path, lines: list[str], width: int) -> tuple[int, str]:
    # Commas come last: beside another delimiter they are decimal marks.
    for line, delimiter in product(range(len(lines)), ";\t|, "):
        if len(_split(lines[line].rstrip().rstrip(delimiter), delimiter)) == width:
            return line, delimiter
    raise ForeviewError(f"{path}: no line has {width} cells; line 1 is {lines[0][:80]!r}")


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
