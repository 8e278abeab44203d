"""Any table with a time and a quaternion, or a time, yaw and pitch."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.sphere import angles_quaternion, to_webxr
from training.data.importers import columns, names, units, wu
from training.data.importers.columns import Column
from training.data.importers.formats import read_table
from training.data.importers.log import Log, unit_quaternions
from training.data.importers.report import Report
from training.data.importers.rotations import about_vertical, compose
from training.data.importers.settings import Settings
from training.data.importers.table import Table

_ANGLE_OPTIONS = {"--angle-unit", "--yaw-direction", "--pitch-direction"}


def read(path: Path, settings: Settings, report: Report) -> Log:
    given = settings.conventions
    table = read_table(path, settings, report, given.header)
    header = table.cells.column_names
    if columns.has_all(header, wu.COLUMNS) and given.axes is None:
        raise ForeviewError(
            f"{path} has the columns of Wu's logs. Keep it at Experiment_1/<viewer>/video_<n>.csv, "
            "so that training knows the test videos. For logs of your own in this form, pass "
            "--axes unity --yaw-offset 90"
        )
    pose = [_column(table, field) for field in columns.pose_fields(header, given.column, path)]
    time = _column(table, "t")
    (video, video_source), (viewer, viewer_source) = _names(table, "video"), _names(table, "viewer")
    viewings = _find(table, "take")
    take = table.text(viewings.name) if viewings else pa.repeat("", len(table.lines))
    used = {video_source, viewer_source, *(c.name for c in (time, viewings, *pose) if c)}
    report.note(f"Video from: {video_source}. Viewer from: {viewer_source}")
    if unused := [name for name in header if name and name not in used]:
        report.note(f"Columns not used: {', '.join(unused)}")

    if (t := table.clock(time.name)) is None:
        numbers = table.numbers(time.name, *(column.name for column in pose))
        t, values = numbers[:, 0], numbers[:, 1:]
    elif given.time_unit or given.fps:
        raise ForeviewError(f"{path}: {time.name} states its own unit. Drop --time-unit and --fps")
    else:
        time, values = Column(time.name, "s"), table.numbers(*(column.name for column in pose))
    if not table.kept.any():
        raise ForeviewError(f"{path} has no usable rows")

    owner = (_codes(video) << 42 | _codes(viewer) << 21 | _codes(take))[table.kept]
    logged = _steps(t[table.kept], owner, np.argsort(owner, stable=True))
    if "t" not in given.column and (repeats := int((logged == 0).sum())) > len(logged) / 2 + 10:
        raise ForeviewError(
            f"{path}: {time.name} stands still in {repeats:,} of {len(owner):,} rows, whose poses "
            f"would be lost. Pass --column t=NAME, to choose a finer time or to confirm this one"
        )
    steps = _steps(t[table.kept], owner, np.lexsort((t[table.kept], owner)))
    t = units.seconds(table, time, t, float(np.median(steps[steps > 0])) if steps.any() else 0)
    xyzw = _quaternions(table, pose, values)
    report.note(f"Yaw offset: {given.yaw_offset or 0:g}°")
    if given.yaw_offset:
        xyzw = compose(about_vertical(given.yaw_offset), xyzw)
    return Log.of(table, video, viewer, t, xyzw, take)


def _find(table: Table, field: str) -> Column | None:
    mapped = table.settings.conventions.column
    return columns.find(field, table.cells.column_names, mapped, table.path)


def _column(table: Table, field: str) -> Column:
    if (column := _find(table, field)) is None:
        raise ForeviewError(
            f"{table.path} has no column for {field} among {', '.join(table.cells.column_names)}. "
            f"Name it with --column {field}=NAME"
        )
    return column


def _names(table: Table, field: str) -> tuple[pa.Array, str]:
    """Each row's video or viewer, and where it came from."""
    given = table.settings.conventions
    if name := getattr(given, field):
        source = f"--{field}"
    elif name := given.names and names.from_path(table.path, given.names).get(field):
        source = "--names"
    elif column := _find(table, field):
        return names.from_column(table, column.name), column.name
    elif field == "viewer":
        name, source = table.path.stem, "the file's name"
    else:
        raise ForeviewError(
            f"{table.path} does not say which video was watched. Pass --video NAME, "
            "--column video=NAME, or a pattern such as --names '{video}/{viewer}.csv'"
        )
    return pa.repeat(names.tidy(name), len(table.lines)), source


def _quaternions(table: Table, pose: list[Column], values: Floats) -> Floats:
    given = table.settings.conventions
    if len(pose) == len(columns.ANGLES):
        if given.axes:
            raise ForeviewError(
                f"{table.path} holds yaw and pitch, and --axes is for quaternions. "
                "Use --yaw-direction and --pitch-direction"
            )
        return angles_quaternion(*units.degrees(table, pose[0], pose[1], values))
    if misplaced := sorted(_ANGLE_OPTIONS.intersection(given.options())):
        raise ForeviewError(
            f"{table.path} holds quaternions, and {misplaced[0]} is for yaw and pitch. "
            "Use --axes, or choose the angles with --column yaw=NAME"
        )
    axes = given.axes or "webxr"
    table.report.note(f"Quaternion: {', '.join(column.name for column in pose)}, in {axes} axes")
    return to_webxr(unit_quaternions(table, values, pose[-1].name), axes)


def _codes(text: pa.Array) -> Ints:
    codes: Ints = text.dictionary_encode().indices.to_numpy().astype(np.int64)
    return codes


def _steps(t: Floats, owner: Ints, order: Ints) -> Floats:
    steps: Floats = np.diff(t[order])[np.diff(owner[order]) == 0]
    return steps
