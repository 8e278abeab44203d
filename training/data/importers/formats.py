"""Files as flat tables. DuckDB parses text and JSON, and runs the row filter."""

import csv
import gzip
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from model.errors import ForeviewError
from training.data.importers import columns, nested
from training.data.importers.table import Table, database, flags, has

PARQUET_SUFFIXES = (".parquet", ".pq")
# Cells stay text, so that `007` is still a name and a bad number can be quoted. DuckDB's sniffer
# is off: it misses spaces, and takes blank or short rows for a sign of another separator.
_CSV = """FROM read_csv($path, delim = $delimiter, columns = $types, quote = '"', escape = '"',
    header = false, auto_detect = false, strict_mode = false, null_padding = true, nullstr = '\1',
    parallel = false, buffer_size = 4000000)"""
_JSON = """FROM read_json($path, maximum_object_size = {size}, ignore_errors = $lenient,
    sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0)"""


def load(table: Table) -> Table:
    """Fills the table from its file."""
    if (suffix := table.path.suffix.lower()) in PARQUET_SUFFIXES:
        # DuckDB would drop the unit of a duration, which only Arrow's metadata holds.
        with table.path.open("rb") as file:
            return _fill(table, pq.ParquetFile(file).read())
    opener = gzip.open if suffix == ".gz" else open
    with opener(table.path, "rt", encoding=table.settings.encoding) as text:
        if not (top := "".join(islice(text, 100)).removeprefix("\ufeff")).strip():
            raise table.error("it is empty")
        rest = iter(lambda: text.read(1 << 20) + text.readline(), "")
        if not (re.match(r'\s*(\{\s*"|\[\s*[{\[])', top) or suffix in (".json", ".jsonl")):
            return _load_csv(table, top.split("\n"), rest)
        return _fill(table, _query(_JSON, chain([top], rest), lenient=table.settings.skip_bad_rows))


def _query(sql: str, text: Iterable[str], **parameters: object) -> pa.Table:
    """DuckDB reads a copy in UTF-8, since it would need a download for most other encodings."""
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "log")).open("w", encoding="utf-8") as copy:
            copy.writelines(text)
        sql = sql.format(size=min(path.stat().st_size + 1, 2**31))  # one record may fill the file
        return database().sql(sql, params={"path": str(path), **parameters}).to_arrow_table()


def _fill(table: Table, cells: pa.Table) -> Table:
    cells = nested.flatten(cells, lambda names: columns.pose_fields(table, names))
    table.cells, table.tuples = nested.split_tuples(cells)
    table.kept = np.ones(len(table.cells), bool)
    if where := table.settings.where:
        typed, names = {"": table.kept}, table.cells.column_names
        for name in [n for n in names if n and n.lower() in where.lower() and names.count(n) == 1]:
            typed[name] = text = table.text(name)
            with suppress(pa.ArrowInvalid):
                typed[name] = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())
        try:
            passed = database().from_arrow(pa.table(typed)).project(f"({where}) IS TRUE")
            table.leave_out(~flags(passed.to_arrow_table()[0]), "rows that fail --where")
        except duckdb.Error as error:
            form = f"""--where takes SQL on {", ".join(names)}, as in --where "device = 'Head'"."""
            raise table.error(f"{form} {str(error).splitlines()[0]}") from None
    return table


def _load_csv(table: Table, top: list[str], rest: Iterator[str]) -> Table:
    above, delimiter = _first_line(table, top)
    if titles := [f"{table.path}, line {n + 1}" for n in range(above) if top[n].strip()]:
        table.report.leave_out("lines above the table", len(titles), titles[0])
    header = table.settings.header
    names = _split(header, ",") if header else _split(top[above].lstrip("#"), delimiter)
    body = top[above + (not header) :]
    table.first_line = len(top) - len(body) + 1
    if not (first := next(filter(str.strip, body), "")):
        raise table.error("it has no rows below its header")
    # Loggers end the header, the rows or both with a spare delimiter.
    cells = _split(first, delimiter)
    if not any(cells[len(names) :] + names[len(cells) :]):
        names = (names + [""] * len(cells))[: len(cells)]

    def tidy(text: str) -> str:
        if len(cells) > len(names):
            text = re.sub(r'(?<!")\([^()"\n]*\)', r'"\g<0>"', text)  # tuples without quotes
        if delimiter == " ":
            text = re.sub(r"(?m)^ +| +$| +(?= )", "", text)
        # DuckDB passes over empty lines, and a row's number has to give its line.
        return re.sub("\n(?=\n)", "\n" + delimiter, "\n" + text)[1:]

    types = {f"c{index}": "VARCHAR" for index in range(len(names) + 1)}
    raw = _query(_CSV, map(tidy, chain(["\n".join(body)], rest)), delimiter=delimiter, types=types)
    _fill(table, raw.select(range(len(names))).rename_columns(names))
    return _check_rows(table, raw, names, delimiter, len(cells))


def _check_rows(table: Table, raw: pa.Table, names: list[str], delimiter: str, width: int) -> Table:
    """Only a row that is too long fills the last column of `raw`. `width` is the first row's."""
    idle = table.kept.copy()
    for name, column in zip([*names, ""], raw.columns, strict=True):
        if idle.any():
            idle &= flags(pc.is_in(pc.utf8_trim_whitespace(column), pa.array([name, "", None])))
        if has(column, "\n"):
            row = pc.index(pc.match_substring(column, "\n"), True).as_py()
            raise ForeviewError(f"{table.place(row)}: a quote is not closed on its line")
    table.leave_out(idle, "blank rows and repeats of the header")
    ragged = table.kept & flags(pc.or_(raw[-2].is_null(), raw[-1].is_valid()))
    remedy = "" if table.settings.skip_bad_rows else "Correct it, or pass --skip-bad-rows"
    if ragged.sum() > table.kept.sum() / 2 and width != len(names):
        header = shlex.quote(",".join([*names, *["other"] * width][:width]))
        remedy = f"{ragged.sum():,} rows are too {'short' if width < len(names) else 'long'}. "
        remedy += f"Name the cells that they have, as in --header {header}"
    if remedy and ragged[row := int(ragged.argmax())]:
        text = delimiter.join(str(column[row]) for column in raw.columns if column[row].is_valid)
        cause = f"{text[:60]!r} does not have the table's {len(names)} cells"
        raise ForeviewError(f"{table.place(row)}: {cause}. {remedy}")
    table.leave_out(ragged, "bad rows")
    return table


def _first_line(table: Table, top: list[str]) -> tuple[int, str]:
    """The line and delimiter that spell the most known columns, or that first fit `--header`."""

    def score(choice: tuple[int, str]) -> tuple[bool, int]:
        line, delimiter = top[choice[0]].strip("\r "), choice[1]
        if header := table.settings.header:
            cells = _split(line.rstrip().rstrip(delimiter), delimiter)
            return False, len(cells) == len(_split(header, ","))
        if delimiter not in line or (delimiter == " " and re.search(r"[,;\t|]", line.strip())):
            return False, 0
        known = columns.count_known(_split(line, delimiter), table.settings.column)
        # Split at spaces, a title can pass for a header.
        return delimiter != " " and known > 1, known

    # Commas come late: beside another delimiter they are decimal marks.
    if not score(best := max(product(range(len(top)), ";\t|, "), key=score))[1]:
        remedy = "Map its names with --column FIELD=NAME, or name every cell with --header"
        raise table.error(f"no line names the columns; line 1 is {top[0][:80]!r}. {remedy}")
    return best


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
