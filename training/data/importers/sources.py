"""Finding the logs under the paths given, and the reader for each."""

import csv
import gzip
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from model.errors import ForeviewError
from model.formats.trace import set_of, write_traces
from training.data.importers import custom, formats, published
from training.data.importers.settings import Settings
from training.data.importers.table import Report, Table
from training.data.importers.timeline import Log, Timeline
from training.evaluation.protocol import TEST_CLIPS

_DAMAGE = (pa.ArrowException, csv.Error, duckdb.Error, gzip.BadGzipFile, zlib.error, EOFError)


def import_logs(paths: Sequence[Path], out: Path, settings: Settings, name: str | None) -> Report:
    """Writes one trace file for the set of this name, or nothing."""
    report = Report()
    found = (file for path in paths for file in _files(path, settings, report))
    files = list({file.resolve(): file for file in found}.values())
    if out.exists() and any(out.samefile(file) for file in files):
        raise ForeviewError(f"{out} is among the files to read. Choose an --out elsewhere")
    name = _published_set(files, settings, name) or name
    progress = tqdm(files, unit="file", delay=1, leave=False, disable=None)
    logs = (_read(Table(file, settings, report)) for file in progress)
    video, viewer, t, xyzw, take = Timeline([*logs]).join()
    write_traces(out, video, viewer, t, xyzw, name, take)
    report.note(f"Files read: {len(files):,}")
    return report


def _files(source: Path, settings: Settings, report: Report) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = [path for path in sorted(source.rglob("*")) if path.is_file()]
    files = [path for path in files if "/." not in f"/{path.relative_to(source).as_posix()}"]
    named = re.escape(Path(settings.names or "").suffix or ".csv")
    # The published sets keep questionnaires beside their logs, and apps their settings in JSON.
    logs = [file for file in files if published.layout(file)]
    for suffix in (rf"\.(csv|tsv|parquet|pq)|{named}", r"\.(jsonl?|ndjson)"):
        logs = logs or [f for f in files if re.search(rf"(?i)({suffix})(\.gz)?$", f.name)]
    if not logs:
        raise ForeviewError(f"{source} holds no CSV, JSON or Parquet file. Name the logs singly")
    if others := sorted(set(files) - set(logs)):
        report.leave_out("other files", len(others), str(others[0]))
    return logs


def _published_set(files: list[Path], settings: Settings, set_name: str | None) -> str | None:
    """Training knows the test videos by their set's name, so a published set always carries it."""
    sets = {_set_of(file): file for file in files}
    if len(sets) > 1:
        first, second, *_ = sets.values()
        raise ForeviewError(f"{first} and {second} belong to different sets. Import each alone")
    name: str | None = next(iter(sets))
    options = settings.conventions() + ["--set"] * (set_name not in (None, name))
    if name and options:
        raise ForeviewError(f"{files[0]} is in the layout of {name}, which takes no {options[0]}")
    return name


def _set_of(path: Path) -> str | None:
    """The published set that a log, or a trace file, belongs to."""
    with suppress(pa.ArrowException):
        if (name := set_of(path, pq.read_schema(path))) in TEST_CLIPS:
            return name
    return place.lastgroup if (place := published.layout(path)) else None


def _read(table: Table) -> Log:
    try:
        place = published.layout(table.path)
        log = published.read(table, place) if place else custom.read(formats.load(table))
        table.cells = None  # or every file's text would stay in memory to the end
        return log._replace(xyzw=log.xyzw.astype("f4"))
    except UnicodeError as error:
        remedy = "Save it as CSV, or name its encoding with --encoding"
        fault = f"{table.settings.encoding} text ({error}). {remedy}"
    except _DAMAGE as error:
        fault = "a readable table: " + re.sub(r' in file ".*?"|\n.*', "", str(error))
        fault += "Correct it, or for JSON Lines pass --skip-bad-rows" * ("Malformed JSON" in fault)
    raise ForeviewError(f"{table.path} is not {fault}")
