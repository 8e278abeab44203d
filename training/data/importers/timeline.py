"""Logs joined into one path for each viewer of each video."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from model.arrays import Bools, Floats, Ints
from model.errors import ForeviewError
from training.data.importers.log import Log
from training.data.importers.names import lookalikes
from training.data.importers.report import Report
from training.data.importers.settings import Settings

# No neck turns this far this soon, let alone at every fourth pose.
_LEAP_DEG, _LEAP_S, _LEAP_SHARE = 30.0, 0.05, 0.25
# After so long a silence, a clock no longer tells the place in the video.
_AWAY_S = 10.0


@dataclass(frozen=True)
class Timeline:
    """The rows of several logs, one log after another."""

    logs: Sequence[Log]
    file: Ints
    video: pa.DictionaryArray
    viewer: pa.DictionaryArray
    take: pa.DictionaryArray
    t: Floats
    xyzw: Floats

    @classmethod
    def of(cls, logs: Sequence[Log]) -> Self:
        return cls(
            logs,
            np.repeat(np.arange(len(logs)), [len(log.t) for log in logs]),
            pa.concat_arrays([log.video for log in logs]).dictionary_encode(),
            pa.concat_arrays([log.viewer for log in logs]).dictionary_encode(),
            pa.concat_arrays([log.take for log in logs]).dictionary_encode(),
            np.concatenate([log.t for log in logs]),
            np.concatenate([log.xyzw for log in logs]),
        )

    def place(self, row: int) -> str:
        log = self.logs[self.file[row]]
        line = log.lines[row - np.searchsorted(self.file, self.file[row])]
        return f"{log.path}, {log.line_word} {line}"

    def whose(self, row: int) -> str:
        return f"{self.viewer[row].as_py()!r} in {self.video[row].as_py()!r}"


def join(
    logs: Sequence[Log], settings: Settings, report: Report
) -> tuple[pa.Array, pa.Array, Ints, Floats, Floats]:
    """Video, viewer, take, time and quaternion, with each take's times rising."""
    poses = Timeline.of(logs)
    if not settings.exact_names:
        _refuse_lookalikes(poses)
    owner = poses.video.indices.to_numpy().astype(np.int64) << 32 | poses.viewer.indices.to_numpy()
    owner = np.unique(owner, return_inverse=True)[1] << 32 | poses.take.indices.to_numpy()
    rows = np.lexsort((poses.t, owner)) if settings.rewinds == "sort" else _as_logged(poses, owner)
    t, same = poses.t[rows], np.diff(owner[rows]) == 0
    _refuse_leaps(poses, rows, same)

    # Merged by time, two viewings would read as one head shaking between them.
    by_clock = settings.conventions.time_origin == "first"
    if (anew := same & ((np.diff(t) < 0) | by_clock & (np.diff(t) > _AWAY_S))).any():
        if settings.rewinds != "split":
            raise _another_viewing(poses, *rows[anew.argmax() :][:2])
        same &= ~anew
        report.note(f"Viewings split off as takes of their own: {anew.sum():,}")
    if by_clock:
        t = t - t[_run_starts(same)]

    if (repeat := np.append(same & (np.diff(t) == 0), False)).any():
        first = poses.place(rows[repeat.argmax()])
        report.leave_out("poses followed by another at the same time", int(repeat.sum()), first)
    rows, take = rows[~repeat], np.append(0, (~same).cumsum())[~repeat]
    video, viewer = (names.take(rows).cast(pa.string()) for names in (poses.video, poses.viewer))
    return video, viewer, take, t[~repeat], poses.xyzw[rows]


def _another_viewing(poses: Timeline, before: int, after: int) -> ForeviewError:
    back = poses.t[after] < poses.t[before]
    sort = "--rewinds sort if rows are out of order, " if back else ""
    return ForeviewError(
        f"{poses.place(after)}: the time of {poses.whose(after)} "
        f"{'goes back' if back else 'leaps ahead'} to {poses.t[after]:.12g} s from "
        f"{poses.t[before]:.12g} s ({poses.place(before)}). "
        f"Pass {sort}--rewinds split if the viewer watched again, "
        "or --column viewer=NAME or --names if this is someone else"
    )


def _as_logged(poses: Timeline, owner: Ints) -> Ints:
    """Each viewer's rows as their files give them, and those files by where they start."""
    rows = np.argsort(owner, stable=True)
    same_file = (np.diff(owner[rows]) == 0) & (np.diff(poses.file[rows]) == 0)
    return rows[np.lexsort((poses.t[rows][_run_starts(same_file)], owner[rows]))]


def _run_starts(continues: Bools) -> Ints:
    """For each row, the first of its run. `continues` compares each row with the next."""
    return np.maximum.accumulate(np.arange(len(continues) + 1) * np.append(False, ~continues))


def _refuse_lookalikes(poses: Timeline) -> None:
    for column in (poses.video, poses.viewer):
        if pair := lookalikes(names := column.dictionary.to_pylist()):
            first, second = (
                f"{names[index]!r} ({poses.place(column.indices.index(index).as_py())})"
                for index in pair
            )
            raise ForeviewError(
                f"{first} and {second} look like one name. "
                "Spell them alike, or keep them apart with --exact-names"
            )


def _refuse_leaps(poses: Timeline, rows: Ints, same: Bools) -> None:
    """Mixed-up viewers, and degrees read as radians, both show as a head that teleports."""
    xyzw = poses.xyzw[rows]
    far = np.abs(np.einsum("ij,ij->i", xyzw[1:], xyzw[:-1])) < np.cos(np.radians(_LEAP_DEG / 2))
    leaps = same & far & (np.abs(np.diff(poses.t[rows])) < _LEAP_S)
    start = _run_starts(same)[1:]
    # Ten poses' grace, so that one glitch does not condemn a short trace.
    allowed = _LEAP_SHARE * (np.bincount(start, same) + 10)
    if (leaps := leaps & (np.bincount(start, leaps) > allowed)[start]).any():
        row = rows[leaps.argmax() + 1]
        raise ForeviewError(
            f"{poses.place(row)}: the head of {poses.whose(row)} leaps over {_LEAP_DEG:g}° at "
            "once, here and often. If several viewers or viewings are mixed, tell them apart with "
            "--column viewer=NAME or --rewinds split; otherwise check --angle-unit and --time-unit"
        )
