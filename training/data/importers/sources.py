"""Finding the logs under the paths given, and the reader for each."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from model.errors import ForeviewError
from model.formats.trace import set_of, write_traces
from training.data.importers import corbillon, custom, timeline, wu
from training.data.importers.formats import PARQUET_SUFFIXES
from training.data.importers.log import Log
from training.data.importers.names import full_path
from training.data.importers.report import Report
from training.data.importers.settings import Settings
from training.evaluation.protocol import TEST_CLIPS

_PUBLISHED = (wu, corbillon)
_TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES)


def import_logs(
    sources: Sequence[Path], out: Path, settings: Settings, set_name: str | None = None
) -> Report:
    """Writes one trace file, or nothing."""
    report = Report()
    found = (file for source in sources for file in _files(source, settings, report))
    files = list({file.resolve(): file for file in found}.values())
    if out.exists() and any(out.samefile(file) for file in files):
        raise ForeviewError(f"{out} is among the files to read. Choose an --out elsewhere")
    set_name = _published_set(files, settings, set_name) or set_name

    progress = tqdm(files, unit="file", delay=1, leave=False, disable=None)
    logs = [_read(file, settings, report) for file in progress]
    if not any(len(log.t) for log in logs):
        raise ForeviewError(f"no poses in {', '.join(map(str, sources))}")
    video, viewer, take, t, xyzw = timeline.join(logs, settings, report)
    write_traces(out, video, viewer, t, xyzw, set_name, take)
    report.note(f"Files read: {len(files):,}")
    return report


def _files(source: Path, settings: Settings, report: Report) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = [
        path
        for path in sorted(source.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(source).parts)
    ]
    pattern_suffix = Path(settings.conventions.names or "").suffix.lower()
    suffixes = {*_TABLE_SUFFIXES, pattern_suffix} - {""}
    # The published sets keep questionnaires and lists of videos beside their logs.
    logs = [file for file in files if _layout(file)]
    logs = logs or [file for file in files if file.suffix.lower() in suffixes]
    if not logs:
        raise ForeviewError(f"{source} holds no .csv, .tsv or .parquet file. Name the logs singly")
    if others := sorted(set(files) - set(logs)):
        report.leave_out("other files", len(others), str(others[0]))
    return logs


def _layout(path: Path) -> tuple[ModuleType, re.Match[str]] | None:
    for published in _PUBLISHED:
        if place := published.LAYOUT.search(full_path(path)):
            return published, place
    return None


def _published_set(files: list[Path], settings: Settings, set_name: str | None) -> str | None:
    """Training knows the test videos by their set's name, so a published set always carries it."""
    sets = {_set_of(file): file for file in files}
    if len(sets) > 1:
        first, second, *_ = sets.values()
        raise ForeviewError(f"{first} and {second} belong to different sets. Import each alone")
    name: str | None = next(iter(sets))
    options = settings.conventions.options() + ["--set"] * (set_name not in (None, name))
    if name and options:
        raise ForeviewError(f"{files[0]} is in the layout of {name}, which takes no {options[0]}")
    return name


def _set_of(path: Path) -> str | None:
    """The published set that a log, or a trace file, belongs to."""
    if layout := _layout(path):
        return str(layout[0].SET)
    with suppress(pa.ArrowException):
        name = set_of(path, pq.read_schema(path))
        return name if name in TEST_CLIPS else None
    return None


def _read(path: Path, settings: Settings, report: Report) -> Log:
    try:
        if layout := _layout(path):
            published, place = layout
            log: Log = published.read(path, place, settings, report)
            return log
        return custom.read(path, settings, report)
    except (pa.ArrowException, csv.Error) as error:
        raise ForeviewError(f"{path} is not a readable table: {error}") from None
