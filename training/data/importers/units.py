"""Times and angles in our units. What a file leaves in doubt, an option must settle."""

import numpy as np

from model.arrays import Floats
from model.errors import ForeviewError
from model.formats.trace import MAX_GAP_S
from model.sphere import wrap
from training.data.importers.columns import Column
from training.data.importers.table import PER_SECOND, Table

_DAY_S = 86_400


def seconds(table: Table, column: Column, t: Floats, step: float) -> Floats:
    """`step` is the usual distance between one viewer's times."""
    given = table.settings.conventions
    unit = given.time_unit or column.unit
    # Read as milliseconds or frames, so short a step would be faster than any tracker.
    if unit is None and step <= 0.5 and "frame" not in column.name.lower():
        unit = "s"
    per_second = given.fps or PER_SECOND.get(unit or "")
    if per_second is None or step / per_second > MAX_GAP_S:
        doubt = "in an unknown unit" if per_second is None else "too far apart to trace a head"
        raise ForeviewError(
            f"{table.quote(int(np.flatnonzero(table.kept)[:2][-1]), column.name)}, and times are "
            f"about {step:g} apart, {doubt}. Pass --time-unit s, ms, us or ns, or --fps for frames"
        )
    table.report.note(f"Time: {column.name}, in {'frames' if given.fps else unit}")
    t = t / per_second
    if given.time_origin is None:
        table.refuse(
            (t < 0) | (t > _DAY_S),
            column.name,
            "which looks like a clock, not a position in a video. Pass --time-origin first to "
            "count from each viewing's first pose, or --time-origin zero to keep it",
        )
    return t


def degrees(
    table: Table, yaw_column: Column, pitch_column: Column, angles: Floats
) -> tuple[Floats, Floats]:
    """Yaw to the right and pitch upward, before any yaw offset."""
    given = table.settings.conventions
    lost = np.isin(np.abs(angles[:, 0]), (999, 9999, 99999))
    table.reject(lost, yaw_column.name, "which marks lost tracking")
    stated = yaw_column.unit or pitch_column.unit
    units = [given.angle_unit or column.unit or stated for column in (yaw_column, pitch_column)]
    # In radians, pitch stays within one turn, and an unwrapped yaw within a few.
    if not all(units) and (np.abs(angles[table.kept]) <= [8 * np.pi, 2 * np.pi + 0.01]).all():
        widest = int(np.argmax(np.abs(angles[:, 0]) * table.kept))
        raise ForeviewError(
            f"{table.quote(widest, yaw_column.name)}, and no angle is large enough to rule out "
            "radians. Pass --angle-unit radians or --angle-unit degrees"
        )
    yaw, pitch = (angles * [180 / np.pi if unit == "radians" else 1 for unit in units]).T

    if given.yaw_offset is None and (yaw[table.kept] > -10).all():
        table.refuse(
            yaw > 180.5,
            yaw_column.name,
            "so yaw seems to run from 0 to 360°. Pass --yaw-offset 0 if 0 is the frame's centre, "
            "or --yaw-offset 180 if it is the edge",
        )
    if given.pitch_direction is None:
        table.refuse(
            (pitch > 90.5) & (pitch <= 360) & (pitch[table.kept] >= 0).all(),
            pitch_column.name,
            "and pitch is never negative. Pass --pitch-direction down for Unity's Euler angles, "
            "from-top if the horizon is 90°, or up",
        )
    folded = 90 - pitch if given.pitch_direction == "from-top" else wrap(pitch)
    past_pole = (np.abs(folded) > 90.5) | (np.abs(pitch) > 360.5)
    table.reject(past_pole, pitch_column.name, "which is past the pole")

    yaw_direction, pitch_direction = given.yaw_direction or "right", given.pitch_direction or "up"
    table.report.note(
        f"Angles: {yaw_column.name} ({yaw_direction}) and {pitch_column.name} "
        f"({pitch_direction}), in {units[0] or 'degrees'}"
    )
    yaw = -yaw if yaw_direction == "left" else yaw
    return yaw, -folded if pitch_direction == "down" else folded
