"""Any table with a time and a pose."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.formats.trace import MAX_GAP_S, NAMES, NUMBERS
from model.sphere import turn_right
from training.data.importers import columns, poses, published
from training.data.importers.columns import Column
from training.data.importers.table import PER_SECOND, Table, database, flags, matches
from training.data.importers.timeline import Log, owners

_DAY_S = 86_400
# Text that states its own unit, and the SQL that reads it.
_CLOCKS = {
    r"^\d{4}[-/]\d\d[-/]\d\d[T ]\d\d?:": ("dates", "replace(t, ',', '.')", "TIMESTAMPTZ"),
    r"^\d+:\d\d:\d\d([.,]\d+)?$": ("h:m:s", "replace(t, ',', '.')", "INTERVAL"),
    r"^\d+:\d\d[.,]\d+$": ("m:s", "'0:' || replace(t, ',', '.')", "INTERVAL"),
}


def read(table: Table) -> Log:
    given, header = table.settings, table.cells.column_names
    if not given.axes and all(columns.candidates(f, header, published.WU) for f in published.WU):
        raise ForeviewError(
            f"{table.path} has the columns of Wu's logs. Keep it at "
            "Experiment_1/<viewer>/video_<n>.csv, so that training knows the test videos. "
            "For logs of your own in this form, pass --axes unity --yaw-offset 90"
        )
    pose, time = columns.pose(table), columns.require(table, "t")
    names, sources = zip(*(_names(table, field) for field in (*NAMES, "take")), strict=True)
    table.report.notes.append("Video from: {}. Viewer from: {}".format(*sources))
    used = {"", *sources, *(column.name for column in (time, *pose))}
    if unused := [name for name in header if name not in used]:
        table.report.notes.append(f"Columns not used: {', '.join(unused)}")

    clock = _clock(table, time.name)
    values = table.numbers(*(column.name for column in (pose if clock else [time, *pose])))
    if not table.kept.any():
        raise ForeviewError(f"{table.path} has no usable rows. {'. '.join(table.report.lines())}")
    time, t = clock or (time, values[:, 0])
    t = _seconds(table, time, t, owners(names))
    table.report.notes.append(f"Yaw offset: {given.yaw_offset or 0:g}°")
    xyzw = poses.read(table, pose, values[:, -len(pose) :])
    xyzw = turn_right(xyzw, given.yaw_offset) if given.yaw_offset else xyzw
    # A trace file's times are media time by definition.
    trace_file = table.path.suffix == ".parquet" and {*NAMES, *NUMBERS} <= {*header}
    return Log(table, names, t, xyzw, None if trace_file else time)


def _clock(table: Table, name: str) -> tuple[Column, Floats] | None:
    """Seconds, if the column holds durations, dates or times of day."""
    cells, start = table.cells[name], table.kept.argmax()
    if pa.types.is_duration(cells.type):
        unit, seconds = "s", pc.divide(cells.cast(pa.int64()), PER_SECOND[cells.type.unit])
    else:
        top = pc.utf8_trim_whitespace(cells[start : start + 10].cast(pa.string()))
        if not (pattern := next((p for p in _CLOCKS if matches(top, p).any()), None)):
            return None
        unit, text, kind = _CLOCKS[pattern]
        query = f"if(regexp_matches(t, '{pattern}'), epoch(try_cast({text} AS {kind})), NULL)"
        rows = database().from_arrow(pa.table({"t": table.text(name)}))
        seconds = rows.project(query).to_arrow_table()[0]
    if table.settings.time_unit or table.settings.fps:
        raise ForeviewError(f"{table.path}: {name} states its own unit. Drop --time-unit and --fps")
    table.reject(flags(seconds.is_null()), name, "which is not a time")
    t = seconds.to_numpy()
    if unit == "h:m:s" and np.ptp(t[table.kept]) > 0.9 * _DAY_S:
        t = np.where(t < _DAY_S / 2, t + _DAY_S, t)  # past midnight
    return Column(name, unit, columns.require(table, "t").exact), t


def _seconds(table: Table, column: Column, t: Floats, owner: Ints) -> Floats:
    given, rows = table.settings, np.flatnonzero(table.kept)
    rows = rows[np.lexsort((t[rows], owner[rows]))]
    steps = np.diff(t[rows])[np.diff(owner[rows]) == 0]
    step = float(np.median(steps[steps > 0])) if steps.any() else 0
    unit = given.time_unit or column.unit
    # Read as milliseconds or frames, so short a step would be faster than any tracker.
    if unit is None and step <= 0.5 and "frame" not in column.name.lower():
        unit = "s"
    per_second = given.fps or (unit and PER_SECOND.get(unit, 1.0))
    if not per_second or (step / per_second > MAX_GAP_S and given.gaps != "hold"):
        sparse = "too far to trace a head. Pass --gaps hold if rows come only on movement, or"
        raise ForeviewError(
            f"{table.quote(rows[:2][-1], column.name)}, and times are about {step:g} apart, "
            f"{sparse if per_second else 'in an unknown unit. Pass'} --time-unit s, ms, us or ns, "
            "or --fps RATE for frames"
        )
    table.report.notes.append(f"Time: {column.name}, in {'frames' if given.fps else unit}")
    t = t / per_second
    if given.time_origin is None and unit != "dates":
        table.refuse(
            (t < 0) | (t > _DAY_S),
            column.name,
            "which looks like a clock, not a position in a video. Pass --time-origin first to "
            "count from each viewing's first pose, or --time-origin zero to keep it",
        )
    return t


def _names(table: Table, field: str) -> tuple[pa.DictionaryArray, str]:
    """Each row's video, viewer or take, and where it came from."""
    given = table.settings
    if name := getattr(given, field, None):
        return table.repeat(_tidy(name)), f"--{field}"
    if name := given.names and _from_path(table.path, given.names).get(field):
        return table.repeat(_tidy(name)), "--names"
    column = columns.find(table, field)
    if field == "take" and given.video and not column:
        # Videos that are put under one name are still different viewings.
        column = next(iter(columns.candidates("video", table.cells.column_names, {})), None)
    if column:
        text = table.text(column.name).fill_null("").dictionary_encode().combine_chunks()
        tidy = pa.array(map(_tidy, text.dictionary.to_pylist()), pa.string())
        if field != "take":
            unusable = matches(tidy, r"^$|[\x00-\x1f]")[text.indices]
            table.reject(unusable, column.name, "which is not a name")
        return tidy.dictionary_encode().take(text.indices), column.name
    if field == "video":
        raise ForeviewError(
            f"{table.path} does not say which video was watched. Pass --video NAME, "
            "--column video=NAME, or a pattern such as --names '{video}/{viewer}.csv'"
        )
    stem = Path(table.path.name.removesuffix(".gz")).stem
    return table.repeat(_tidy(stem) if field == "viewer" else ""), "the file's name"


def _from_path(path: Path, pattern: str) -> dict[str, str]:
    """What a pattern such as `{video}/user_{viewer}.csv` finds at the end of a path."""
    regex = re.escape(pattern.replace("\\", "/")).replace(r"\*", "[^/]*")
    for field in NAMES:
        regex = regex.replace(rf"\{{{field}\}}", f"(?P<{field}>[^/]+@)", 1)
    # Matching as little and as much as possible must agree, or the split is a guess.
    shortest, longest = (
        re.search(f"/{regex.replace('+@)', repeat)}$", published.full_path(path), re.IGNORECASE)
        for repeat in ("+?)", "+)")
    )
    if not (shortest and longest):
        raise ForeviewError(f"{path} does not end as --names {pattern!r} says")
    if shortest.groups() != longest.groups():
        raise ForeviewError(
            f"{path} fits --names {pattern!r} as {shortest.groups()} and as {longest.groups()}. "
            "Spell out more of the pattern"
        )
    return shortest.groupdict()


def _tidy(name: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())
