"""Logs joined into one path for each viewer of each video."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.arrays import Bools, Floats, Ints
from model.errors import ForeviewError
from model.formats.trace import MAX_GAP_S
from training.data.importers import columns, formats
from training.data.importers.table import Table

# No neck turns so many degrees within so many seconds, let alone at every fourth pose.
_LEAPS = ((30, 0.05), (5, 0.003))
# After so long a silence, a clock no longer tells the place in the video.
_AWAY_S = 10.0
_HELD_STEP_S, _LONGEST_HOLD_S = 0.1, 600.0


class Log(NamedTuple):
    """One file's poses, in seconds and WebXR axes. Only the table's kept rows count."""

    table: Table
    names: Sequence[pa.DictionaryArray]  # video, viewer and take
    t: Floats
    xyzw: Floats
    time: columns.Column | None = None  # where the times came from, if they need checking


def owners(names: Sequence[pa.DictionaryArray]) -> Ints:
    """A number for each combination of names."""
    codes = [column.indices.to_numpy() for column in names]
    return np.asarray(np.ravel_multi_index(codes, [len(column.dictionary) for column in names]))


class Timeline:
    """The rows of several logs. `rows` orders them, and `same` marks steps within a viewing."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self.tables, names, t, xyzw, self.times = zip(*logs, strict=True)
        self.settings, self.report = self.tables[0].settings, self.tables[0].report
        self.file = np.repeat(np.arange(len(logs), dtype=np.int32), list(map(len, t)))
        self.names = [pa.concat_arrays(parts) for parts in zip(*names, strict=True)]
        self.t, self.xyzw = np.concatenate(t), np.concatenate(xyzw, dtype=np.float32)
        rows, owner = (
            np.flatnonzero(np.concatenate([t.kept for t in self.tables])),
            owners(self.names),
        )
        if not len(rows):
            raise ForeviewError(f"no poses in {self.tables[0].path}")
        rows = rows[np.argsort(owner[rows], stable=True)]
        self.same = np.diff(owner[rows]) == 0
        # Rows stay as each file gives them, and the files are ordered by where they start.
        in_file = self.same & (np.diff(self.file[rows]) == 0) & (self.settings.rewinds != "sort")
        self.rows = rows[np.lexsort((self.t[rows][_run_starts(in_file)], owner[rows]))]

    def join(self) -> tuple[pa.Array, pa.Array, Ints, Floats, Floats]:
        """Video, viewer, take, time and quaternion, with each take's times rising."""
        given, rows, same = self.settings, self.rows, self.same
        t, step = self.t[rows], np.diff(self.t[rows])
        if not given.exact_names:
            self._refuse_lookalikes()
        self._refuse_leaps(step)
        dated = np.array([bool(time and time.unit == "dates") for time in self.times])
        by_clock = np.where(given.time_origin is None, dated, given.time_origin == "first")
        by_clock = by_clock[self.file[rows]]
        # Merged by time, two viewings would read as one head shaking between them.
        away = by_clock[1:] & (step > _AWAY_S) & (given.gaps != "hold" or given.rewinds == "split")
        if (anew := same & ((step < 0) | away)).any():
            if given.rewinds != "split":
                raise self._another_viewing(*rows[anew.argmax() :][:2])
            same &= ~anew
            self.report.notes.append(f"Viewings split off as takes of their own: {anew.sum():,}")
        self._refuse_poor_times(step)
        if not (given.time_origin or given.fps):
            self._refuse_late_starts()
        if by_clock.any():
            self.report.notes.append("Times count from each viewing's first pose")
            t -= t[_run_starts(same)] * by_clock

        copies = np.append(~same | (step > 0), True).astype(np.intp)
        if repeats := len(rows) - copies.sum():
            first = self._place(rows[copies.argmin()])
            self.report.leave_out("poses followed by another at the same time", repeats, first)
        if given.gaps == "hold":
            held = same & (step > 1.5 * _HELD_STEP_S) & (step <= _LONGEST_HOLD_S)
            copies[:-1][held] = np.rint(step[held] / _HELD_STEP_S)
        pose = np.repeat(np.arange(len(rows)), copies)
        t = t[pose] + (np.arange(len(pose)) - _run_starts(np.diff(pose) == 0)) * _HELD_STEP_S
        video, viewer = (names.take(rows[pose]).cast(pa.string()) for names in self.names[:2])
        return video, viewer, np.append(0, (~same).cumsum())[pose], t, self.xyzw[rows[pose]]

    def _refuse_poor_times(self, step: Floats) -> None:
        given, file = self.settings, self.file[self.rows[1:]]
        steps, stills, silences, covered_s = (
            np.bincount(file, self.same * values, len(self.tables))
            for values in (1, step == 0, step > MAX_GAP_S, step * (step <= MAX_GAP_S))
        )
        for n, time in enumerate(self.times):
            if time and "t" not in given.column and stills[n] > steps[n] / 2 + 10:
                raise ForeviewError(
                    f"{self.tables[n].path}: {time.name} stands still in {stills[n]:,.0f} of "
                    f"{self.tables[n].kept.sum():,} rows, whose poses would be lost. Choose a "
                    f"finer time, or confirm this one with {columns.option('t', time.name)}"
                )
            if time and not given.gaps and silences[n] > max(2, covered_s[n] / 10):
                raise ForeviewError(
                    f"{self.tables[n].path} falls silent for over {MAX_GAP_S:g} s, often. Pass "
                    "--gaps hold to hold the last pose if rows come only on movement, "
                    "or --gaps split if poses were lost"
                )
        if silences.any() and given.gaps != "hold":
            self.report.notes.append(
                f"Silences that split a trace: {silences.sum():,.0f}. See --gaps"
            )

    def _refuse_late_starts(self) -> None:
        """A column such as `timestamp` may count from when the app started, or from midnight."""
        vague = [time and not time.exact and time.unit != "dates" for time in self.times]
        starts: dict[int, dict[int, int]] = {}
        video, viewer = (names.indices.to_numpy() for names in self.names[:2])
        for row in sorted(self.rows[np.append(True, ~self.same)], key=self.t.__getitem__):
            if vague[self.file[row]]:
                starts.setdefault(video[row], {}).setdefault(viewer[row], row)
        for rows in ([*viewers.values()] for viewers in starts.values()):
            t = self.t[rows]
            if (t > t[0] + 60).mean() >= 0.25 or t[0] > 3600:
                earliest = f", and another viewer at {t[0]:g} s" * (len(rows) > 1)
                raise ForeviewError(
                    f"{self._place(rows[-1])}: {self._whose(rows[-1])} starts at {t[-1]:g} s"
                    f"{earliest}, so the time looks like a clock. Pass --time-origin first to "
                    "count from each viewing's first pose, or --time-origin zero to keep it"
                )

    def _refuse_lookalikes(self) -> None:
        for column in self.names[:2]:
            seen: dict[str, str] = {}
            for name in pc.unique(column.take(self.rows[np.append(True, ~self.same)])).to_pylist():
                twin = seen.setdefault(
                    unicodedata.normalize("NFKC", name).casefold().rstrip("."), name
                )
                if twin != name:
                    place = self._place(column.cast(pa.string()).index(name).as_py())
                    raise ForeviewError(
                        f"{place}: {name!r} and {twin!r} look like one name. "
                        "Spell them alike, or keep them apart with --exact-names"
                    )

    def _refuse_leaps(self, step: Floats) -> None:
        """Mixed devices or viewers, and degrees read as radians, all make a head teleport."""
        xyzw, start = self.xyzw[self.rows], _run_starts(self.same)[1:]
        cosine = np.abs(np.einsum("ij,ij->i", xyzw[1:], xyzw[:-1]))
        leaps = [(cosine < np.cos(np.radians(deg / 2))) & (np.abs(step) < s) for deg, s in _LEAPS]
        leap = self.same & np.any(leaps, axis=0)
        # Ten poses' grace, so that one glitch does not condemn a short trace.
        often = np.bincount(start, leap) > 0.25 * (np.bincount(start, self.same) + 10)
        if (leap := leap & often[start]).any():
            before, after = self.rows[leap.argmax() :][:2]
            cause = "between two different poses at one time" if step[leap][0] == 0 else "at once"
            raise ForeviewError(
                f"{self._place(after)}: the head of {self._whose(after)} leaps {cause}, here and "
                f"often. {self._tell_apart(before, after)}If viewers are mixed, name their column "
                "with --column viewer=NAME; otherwise check --angle-unit and --time-unit"
            )

    def _another_viewing(self, before: int, after: int) -> ForeviewError:
        how, remedy = "leaps ahead", "--gaps hold if rows come only on movement"
        if self.t[after] < self.t[before]:
            how, remedy = "goes back", "--rewinds sort if rows are out of order"
        return ForeviewError(
            f"{self._place(after)}: the time of {self._whose(after)} {how} to "
            f"{self.t[after]:.12g} s from {self.t[before]:.12g} s ({self._place(before)}). "
            f"{self._tell_apart(before, after)}Pass {remedy}, --rewinds split if the viewer "
            "watched again, or --column viewer=NAME or --names if this is someone else"
        )

    def _tell_apart(self, *rows: int) -> str:
        """Advice on a column of a few labels, such as devices, that differs between these rows."""
        if (file := self.file[rows[0]]) != self.file[rows[1]] or not self.times[file]:
            return ""
        cells = formats.load(self.tables[file]).cells
        for name, column in zip(cells.column_names, cells.columns, strict=True):
            first, second = (column[row - np.searchsorted(self.file, file)].as_py() for row in rows)
            if first != second and pc.count_distinct(column).as_py() <= min(len(column) / 10, 20):
                value = second if re.search("(?i)head|hmd|cam|cent", str(second)) else first
                sql_name = name if name.isalnum() else '"{}"'.format(name.replace('"', '""'))
                where = "{} = '{}'".format(sql_name, str(value).strip().replace("'", "''"))
                return (
                    f"Its {name} is {first!r}, then {second!r}: keep the head's rows, as with "
                    f"--where {json.dumps(where, ensure_ascii=False)}. "
                )
        return ""

    def _place(self, row: int) -> str:
        table: Table = self.tables[self.file[row]]
        return table.place(int(row - np.searchsorted(self.file, self.file[row])))

    def _whose(self, row: int) -> str:
        return f"{self.names[1][row].as_py()!r} in {self.names[0][row].as_py()!r}"


def _run_starts(continues: Bools) -> Ints:
    """For each row, the first of its run. `continues` compares each row with the next."""
    return np.maximum.accumulate(np.arange(len(continues) + 1) * np.append(False, ~continues))
