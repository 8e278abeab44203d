"""Quaternions, direction vectors and angles, as quaternions in WebXR axes."""

import numpy as np

from model.arrays import Floats
from model.sphere import NAMED_AXES, angles_quaternion, basis, to_webxr, vector_angles, wrap
from training.data.importers.columns import ANGLES, VECTOR, Column, option
from training.data.importers.table import Table

# Right-handed axes with every choice of up and right, to offer where the given ones cannot be.
_OFFERED = (*NAMED_AXES, "x,z,y", "-y,z,x", "z,y,x", "x,-y,z", "y,-z,x", "y,x,z", "-z,x,y")
_ANGLE_OPTIONS = {"--angle-unit", "--yaw-direction", "--pitch-direction"}
_SIN_45 = np.sqrt(0.5)


def read(table: Table, pose: list[Column], values: Floats) -> Floats:
    given, names = table.settings, [column.name for column in pose]
    kind = {2: "yaw and pitch", 3: "a direction", 4: "quaternions"}[len(pose)]
    if unfit := {*given.conventions()} & ({"--axes"} if len(pose) == 2 else _ANGLE_OPTIONS):
        remedy = "Drop it, or choose other columns with --column FIELD=NAME"
        raise table.error(f"it holds {kind}, and {min(unfit)} is for other poses. {remedy}")
    if len(pose) == len(ANGLES):
        return angles_quaternion(*_degrees(table, pose[0], pose[1], values))
    axes = given.axes or table.tuples.get(names[0]) or "webxr"
    table.report.note(f"Pose: {', '.join(names)}, in {axes} axes")
    values = unit(table, values, names[-1], any_length=len(pose) == len(VECTOR) and pose[0].exact)
    table.doubt = None if given.allow_tilt else _doubt_axes(table, names, values, axes)
    if len(pose) == len(VECTOR):
        return angles_quaternion(*vector_angles(*basis(axes) @ values.T))
    return to_webxr(values, axes)


def unit(table: Table, values: Floats, name: str, any_length: bool = False) -> Floats:
    """Rounding is forgiven. Any other length is lost tracking, or columns that are no pose."""
    length = np.sqrt(np.einsum("ij,ij->i", values, values))
    faulty = (length == 0) | np.isinf(length) if any_length else np.abs(length - 1) > 0.05
    kind = "direction" if values.shape[1] == len(VECTOR) else "quaternion"
    table.reject(faulty, name, f"in a {kind} whose length is not 1")
    values /= np.where(faulty, 1, length)[:, None]
    return values


def _tilt(values: Floats, axes: str) -> Floats:
    """The sine of a head's roll, or 1 upside down. A direction has only its pitch to go by."""
    if values.shape[1] == len(VECTOR):
        _, up, forward = basis(axes) @ values.T
        return np.asarray(np.abs(up) + 0.05 * (1 - forward))
    x, y, z, w = to_webxr(values, axes).T
    return np.where(x * x + z * z > 0.75, 1, np.abs(2 * (x * y + w * z)))


def _doubt_axes(table: Table, names: list[str], values: Floats, axes: str) -> str | None:
    values, vector = values[table.kept][:: len(values) // 10_000 + 1], len(names) == len(VECTOR)
    allowed = 0.2 * len(values) + 10
    # Axes that differ only in their hand look alike, but for a direction that points backward.
    backward = vector and not table.settings.axes and (values @ basis(axes)[2]).mean() < 0
    if (_tilt(values, axes) > _SIN_45).sum() <= allowed and not backward:
        return None
    tilts = {f"--axes {other}": _tilt(values, other) for other in _OFFERED}
    if not vector and "." in names[0]:  # a list of four may begin with w
        w_first, turned = " ".join(map(option, "wxyz", names)), np.roll(values, -1, axis=1)
        tilts |= {f"{w_first} --axes {other}": _tilt(turned, other) + 0.02 for other in _OFFERED}
    means = {way: tilt.mean() for way, tilt in tilts.items() if (tilt > _SIN_45).sum() <= allowed}
    best = [f"{way}, or " for way in means if means[way] < min(means.values()) + 1e-3]
    fault = "faces up, down or backward" if vector else "is on its side or upside down"
    return (
        f"in {axes} axes, the head {fault} for much of the time. Pass {''.join(best[:3])}"
        "--allow-tilt if it really was. --axes takes the axes that point right, up and forward"
    )


def _degrees(table: Table, across: Column, along: Column, angles: Floats) -> tuple[Floats, Floats]:
    """Yaw to the right and pitch upward, before any yaw offset."""
    given, kept = table.settings, table.kept
    lost = np.isin(np.abs(angles[:, 0]), (999, 9999, 99999))
    table.reject(lost, across.name, "which marks lost tracking")
    units = [given.angle_unit or c.unit or across.unit or along.unit for c in (across, along)]
    outside = np.abs(angles - 0.5) > 0.51
    # In radians, pitch stays within one turn, and an unwrapped yaw within a few.
    if not all(units) and (np.abs(angles[kept]) <= [8 * np.pi, 2 * np.pi + 0.01]).all():
        remedy = "all angles are small. Pass --angle-unit radians, or --angle-unit degrees"
        if not outside[kept].any():
            remedy = "all values lie from 0 to 1. Pass --angle-unit fraction for coordinates from "
            remedy += "the frame's top left, or else the unit of these angles"
        sweep = np.abs(angles[:, 0])
        table.refuse(sweep == sweep[kept].max(), across.name, f"and {remedy}")
    yaw, pitch = (angles * [180 / np.pi if unit == "radians" else 1 for unit in units]).T
    rightward, upward = given.yaw_direction or "right", given.pitch_direction or "up"
    if units[0] == "fraction":
        for column, rows in zip((across, along), outside.T, strict=True):
            table.reject(rows, column.name, "which is outside 0 to 1")
        yaw, pitch = (yaw - 0.5) * 360, (pitch.clip(0, 1) - 0.5) * 180
        upward = "up" if given.pitch_direction == "up" else "down"
    elif given.yaw_offset is None and (yaw[kept] > -10).all():
        remedy = "Pass --yaw-offset 0 if 0 is the frame's centre, or --yaw-offset 180 for the edge"
        table.refuse(yaw > 180.5, across.name, f"so yaw seems to run from 0 to 360°. {remedy}")
    if given.pitch_direction is None and (pitch[kept] >= 0).all():
        table.refuse(
            (pitch > 90.5) & (pitch <= 360),
            along.name,
            "and pitch is never negative. Pass --pitch-direction down for Unity's Euler angles, "
            "from-top if the horizon is 90°, or up",
        )
    folded = 90 - pitch if upward == "from-top" else wrap(pitch)
    past_pole = (np.abs(folded) > 90.5) | (np.abs(pitch) > 360.5)
    table.reject(past_pole, along.name, "which is past the pole")
    table.report.note(
        f"Angles: {across.name} ({rightward}) and {along.name} ({upward}), {units[0] or 'degrees'}"
    )
    return -yaw if rightward == "left" else yaw, -folded if upward == "down" else folded
