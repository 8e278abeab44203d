"""Any table with a time and a pose."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.arrays import Floats, Ints
from model.formats.trace import MAX_GAP_S, NAMES, NUMBERS
from model.sphere import turn_right
from training.data.importers import columns, poses, published
from training.data.importers.columns import Column
from training.data.importers.table import PER_SECOND, Table, database, flags, matches
from training.data.importers.timeline import ORIGINS, Log, owners

_DAY_S = 86_400
_CLOCK = r"""CASE
    WHEN regexp_matches(t, '^\d+:\d\d\.\d+$') THEN epoch(try_cast('0:' || t AS INTERVAL))
    WHEN regexp_matches(t, '^\d+:\d\d:\d\d(\.\d+)?$') THEN epoch(try_cast(t AS INTERVAL))
    WHEN regexp_matches(t, '^\d{4}[-/].*:') THEN epoch(try_cast(t AS TIMESTAMPTZ)) END"""


def read(table: Table) -> Log:
    given, header = table.settings, table.cells.column_names
    if not given.axes and all(columns.candidates(f, header, published.WU) for f in published.WU):
        raise table.error(
            "it has the columns of Wu's logs. Keep it at Experiment_1/<viewer>/video_<n>.csv, so "
            "that training knows the test videos. For your own, pass --axes unity --yaw-offset 90"
        )
    pose = columns.require(table, columns.pose_fields(table, header) or columns.ANGLES)
    (time,) = columns.require(table, ["t"])
    names, sources = zip(*(_names(table, field) for field in (*NAMES, "take")), strict=True)
    table.report.note("Video from: {}. Viewer from: {}".format(*sources))
    used = {"", *sources, *(column.name for column in (time, *pose))}
    if unused := [name for name in header if name not in used]:
        table.report.note(f"Columns not used: {', '.join(unused)}")

    clock = _clock(table, time.name)
    values = table.numbers(*(column.name for column in ([time, *pose] if clock is None else pose)))
    if not table.kept.any():
        return Log(table, names, values[:, 0], np.zeros((len(values), 4)))
    t, time = (values[:, 0], time) if clock is None else (clock, time._replace(unit="s"))
    t = _seconds(table, time, t, owners(names))
    table.report.note(f"Yaw offset: {given.yaw_offset or 0:g}°")
    xyzw = poses.read(table, pose, values[:, -len(pose) :])
    xyzw = turn_right(xyzw, given.yaw_offset) if given.yaw_offset else xyzw
    # A trace file's times are media time by definition.
    trace_file = table.path.suffix == ".parquet" and {*NAMES, *NUMBERS} <= {*header}
    return Log(table, names, t, xyzw, None if trace_file else time)


def _clock(table: Table, name: str) -> Floats | None:
    """Seconds, if the column holds durations, dates or times of day."""
    given, cells = table.settings, table.cells[name]
    if unit := getattr(cells.type, "unit", None):
        seconds = pc.divide(cells.cast("i8").cast("f8", safe=False), PER_SECOND[unit])
        dated = pa.types.is_timestamp(cells.type)
    elif matches(cells[table.kept.argmax() :][:10].cast(pa.string()), r"\d:\d\d").any():
        text = pa.table({"t": pc.replace_substring(table.text(name), ",", ".")})
        seconds = database().from_arrow(text).project(_CLOCK).to_arrow_table()[0]
        dated = matches(text[0], r"^\d{4}[-/]").any()
    else:
        return None
    if given.time_unit or given.fps:
        raise table.error(f"{name} states its own unit. Drop --time-unit and --fps")
    table.reject(flags(seconds.is_null()), name, "which is not a time as in ISO 8601")
    t: Floats = np.nan_to_num(seconds.to_numpy())
    if dated:
        table.settings = replace(given, time_origin=given.time_origin or "first")
    past_midnight = not dated and t.max() > 0.9 * _DAY_S and t[table.kept].min() < 0.1 * _DAY_S
    return np.where(past_midnight & (t < _DAY_S / 2), t + _DAY_S, t)


def _seconds(table: Table, column: Column, t: Floats, owner: Ints) -> Floats:
    given, rows = table.settings, np.flatnonzero(table.kept)
    rows = rows[np.lexsort((t[rows], owner[rows]))]
    steps = np.diff(t[rows])[np.diff(owner[rows]) == 0]
    step = float(np.median(steps[steps > 0])) if steps.any() else 0
    # Read as milliseconds or frames, so short a step would be faster than any tracker.
    frames = "frame" in column.name.lower()
    unit = given.time_unit or column.unit or ("s" if step <= 0.5 and not frames else "")
    per_second = given.fps or PER_SECOND.get(unit, 0)
    if not per_second or (step / per_second > MAX_GAP_S and given.gaps != "hold"):
        sparse = "too far to trace a head. Pass --gaps hold if rows come only on movement, or"
        doubt = (
            f"and times are {step:g} apart, {sparse if per_second else 'in no known unit. Pass'}"
        )
        likely = next((unit for unit, count in PER_SECOND.items() if step <= count), "ns")
        remedy = f"--time-unit {likely} or another, or " * (not frames) + "--fps RATE for frames"
        table.refuse(np.arange(len(t)) == rows[:2][-1], column.name, f"{doubt} {remedy}")
    table.report.note(f"Time: {column.name}, in {'frames' if given.fps else unit}")
    t, steps = t / per_second, steps / per_second
    if given.time_origin is None:
        table.refuse((t < 0) | (t > _DAY_S), column.name, f"which looks like a clock. {ORIGINS}")
    if not given.gaps and (silent := steps > MAX_GAP_S).sum() > max(2, steps[~silent].sum() / 10):
        raise table.error(
            f"it falls silent for over {MAX_GAP_S:g} s, {silent.sum():,} times. Pass --gaps hold "
            "to hold the last pose if rows come only on movement, or else --gaps split"
        )
    return t


def _names(table: Table, field: str) -> tuple[pa.DictionaryArray, str]:
    """Each row's video, viewer or take, and where it came from."""
    given = table.settings
    if name := getattr(given, field, None):
        return table.repeat(_tidy(name)), f"--{field}"
    if name := given.names and _from_path(table, given.names).get(field):
        return table.repeat(_tidy(name)), "--names"
    column = columns.find(table, field)
    if field == "take" and given.video and not column:  # merged videos are still different takes
        column = next(iter(columns.candidates("video", table.cells.column_names, {})), None)
    if column:
        text = table.text(column.name).fill_null("").dictionary_encode().combine_chunks()
        tidy = pa.array(map(_tidy, text.dictionary.to_pylist()), pa.string())
        if field != "take":
            unusable = matches(tidy, r"^$|[\x00-\x1f]")[text.indices]
            table.reject(unusable, column.name, "which is not a name")
        return tidy.dictionary_encode().take(text.indices), column.name
    if field == "video":
        remedy = "--video NAME, --column video=NAME, or a pattern: --names '{video}/{viewer}.csv'"
        raise table.error(f"it does not say which video was watched. Pass {remedy}")
    stem = Path(table.path.name.removesuffix(".gz")).stem
    return table.repeat(_tidy(stem) if field == "viewer" else ""), "the file's name"


def _from_path(table: Table, pattern: str) -> dict[str, str]:
    """What a pattern such as `{video}/user_{viewer}.csv` finds at the end of a path."""
    regex = re.escape(pattern.replace("\\", "/")).replace(r"\*", "[^/]*")
    for field in NAMES:
        regex = regex.replace(rf"\{{{field}\}}", f"(?P<{field}>[^/]+@)", 1)
    # Matching as little and as much as possible must agree, or the split is a guess.
    shortest, longest = (
        re.search(f"/{regex.replace('+@)', repeat)}$", published.full_path(table.path), re.I)
        for repeat in ("+?)", "+)")
    )
    if not (shortest and longest):
        raise table.error(f"it does not end as --names {pattern!r} says")
    if shortest.groups() != longest.groups():
        ways = f"as {shortest.groups()} and as {longest.groups()}"
        raise table.error(f"it fits --names {pattern!r} {ways}. Spell out more of the pattern")
    return shortest.groupdict()


def _tidy(name: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())
