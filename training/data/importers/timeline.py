"""Logs joined into one path for each viewer of each video."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.arrays import Bools, Floats, Ints
from model.errors import ForeviewError
from training.data.importers import columns, formats
from training.data.importers.table import Table

# No neck turns so many degrees within so many seconds, let alone at such a part of its poses.
_LEAPS = ((5, 0.003, 0.1), (30, 0.05, 0.25))
# After so long a silence, a clock no longer tells the place in the video.
_AWAY_S = 10.0
_HELD_STEP_S, _LONGEST_HOLD_S = 0.1, 600.0
_BARE_SQL_NAME = re.compile(r"(?i)(?!(group|order|table|end|from|to)$)[a-z_]\w*")
ORIGINS = "Pass --time-origin first to count from each viewing's first pose, or zero to keep it"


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
        self.t, self.xyzw, owner = np.concatenate(t), np.concatenate(xyzw), owners(self.names)
        if not len(rows := np.flatnonzero(np.concatenate([log.table.kept for log in logs]))):
            raise ForeviewError(f"no usable rows. {'. '.join(self.report.lines())}")
        rows = rows[np.argsort(owner[rows], stable=True)]
        self.same = np.diff(owner[rows]) == 0
        # Rows stay as each file gives them, and the files are ordered by where they start.
        in_file = self.same & (np.diff(self.file[rows]) == 0) & (self.settings.rewinds != "sort")
        self.rows = rows[np.lexsort((self.t[rows][_run_starts(in_file)], owner[rows]))]

    def join(self) -> tuple[pa.Array, pa.Array, Floats, Floats, Ints]:
        """Video, viewer, time, quaternion and take, with each take's times rising."""
        given, rows, same = self.settings, self.rows, self.same
        t, step = self.t[rows], np.diff(self.t[rows])
        by_clock = any(table.settings.time_origin == "first" for table in self.tables)
        self._refuse_lookalikes()
        self._refuse_leaps(step)
        # Merged by time, two viewings would read as one head shaking between them.
        away = by_clock and (given.gaps != "hold" or given.rewinds == "split")
        if (anew := same & ((step < 0) | away & (step > _AWAY_S))).any():
            if given.rewinds != "split":
                raise self._another_viewing(*rows[anew.argmax() :][:2])
            same &= ~anew
            self.report.note(f"Viewings split off as takes of their own: {anew.sum():,}")
        self._refuse_doubtful_files(step)
        if by_clock:
            self.report.note("Times count from each viewing's first pose")
            t -= t[_run_starts(same)]
        elif not (given.time_origin or given.fps):
            self._refuse_late_starts()

        copies = np.append(~same | (step > 0), True).astype(np.int32)
        if repeats := len(rows) - copies.sum():
            first = self._place(rows[copies.argmin()])
            self.report.leave_out("poses followed by another at the same time", repeats, first)
        if given.gaps == "hold":
            held = same & (step > 1.5 * _HELD_STEP_S) & (step <= _LONGEST_HOLD_S)
            copies[:-1][held] = np.rint(step[held] / _HELD_STEP_S)
        rows, t = rows.repeat(copies), t.repeat(copies)
        t += (np.arange(len(rows)) - _run_starts(np.diff(rows) == 0)) * _HELD_STEP_S
        video, viewer = (names.take(rows).cast(pa.string()) for names in self.names[:2])
        return video, viewer, t, self.xyzw[rows], np.append(0, (~same).cumsum()).repeat(copies)

    def _refuse_doubtful_files(self, step: Floats) -> None:
        stills = np.bincount(self.file[self.rows[1:]], self.same & (step == 0), len(self.tables))
        for table, time, still in zip(self.tables, self.times, stills, strict=True):
            if table.doubt:
                raise table.error(table.doubt)
            if time and "t" not in self.settings.column and still > table.kept.sum() / 2 + 10:
                cause = f"{time.name} stands still in {still:,.0f} of {table.kept.sum():,} rows"
                confirm = columns.option("t", time.name)
                raise table.error(f"{cause}. Choose a finer time, or confirm it with {confirm}")

    def _refuse_late_starts(self) -> None:
        """A column such as `timestamp` may count from when the app started, or from midnight."""
        firsts: dict[str, dict[str, int]] = {}
        for row in sorted(self.rows[np.append(True, ~self.same)], key=self.t.__getitem__):
            if (time := self.times[self.file[row]]) and not time.exact:
                video, viewer = (names[row].as_py() for names in self.names[:2])
                firsts.setdefault(video, {}).setdefault(viewer, row)
        for rows in ([*viewers.values()] for viewers in firsts.values()):
            if ((t := self.t[rows]) > t[0] + 60).mean() >= 0.25 or t[0] > 3600:
                starts = " to ".join(f"{start:g} s" for start in np.unique(t[[0, -1]]))
                cause = f"viewers start at {starts}, which looks like a clock"
                raise ForeviewError(f"{self._place(rows[-1])}: {cause}. {ORIGINS}")

    def _refuse_lookalikes(self) -> None:
        for column in [] if self.settings.exact_names else self.names[:2]:
            seen: dict[str, str] = {}
            for row in np.sort(self.rows[np.append(True, ~self.same)]):
                plain = unicodedata.normalize("NFKC", name := column[row].as_py()).casefold()
                if (twin := seen.setdefault(plain.rstrip("."), name)) != name:
                    cause = f"{self._place(row)}: {name!r} and {twin!r} look like one name"
                    raise ForeviewError(f"{cause}. Spell them alike, or pass --exact-names")

    def _refuse_leaps(self, step: Floats) -> None:
        """Mixed devices or viewers, and degrees read as radians, all make a head teleport."""
        xyzw, start = self.xyzw[self.rows], _run_starts(self.same)[1:]
        cosine = np.abs(np.einsum("ij,ij->i", xyzw[1:], xyzw[:-1]))
        # Thirty poses' grace, so that a few glitches do not condemn a short trace.
        poses = np.bincount(start, self.same) + 30
        for degrees, seconds, part in _LEAPS:
            leap = self.same & (cosine < np.cos(np.radians(degrees / 2))) & (np.abs(step) < seconds)
            if (leap := leap & (np.bincount(start, leap) > part * poses)[start]).any():
                before, after = self.rows[leap.argmax() :][:2]
                how = "at once" if step[leap][0] else "between two different poses at one time"
                raise ForeviewError(
                    f"{self._place(after)}: the head of {self._whose(after)} leaps {how}, here and "
                    f"often.{self._tell_apart(before, after)} If viewers are mixed, pass --column "
                    "viewer=NAME; otherwise check --angle-unit and --time-unit"
                )

    def _another_viewing(self, before: int, after: int) -> ForeviewError:
        how, remedy = "leaps ahead", "--gaps hold if rows come only on movement"
        if self.t[after] < self.t[before]:
            how, remedy = "goes back", "--rewinds sort if rows are out of order"
        return ForeviewError(
            f"{self._place(after)}: the time of {self._whose(after)} {how} to "
            f"{self.t[after]:.12g} s from {self.t[before]:.12g} s ({self._place(before)}). Pass "
            f"{remedy}, --rewinds split if the viewer watched again, or --column viewer=NAME or "
            f"--names if this is someone else.{self._tell_apart(before, after)}"
        )

    def _tell_apart(self, *rows: int) -> str:
        """Advice on a column of a few labels, such as devices, that differs between these rows."""
        if (file := self.file[rows[0]]) == self.file[rows[1]]:
            cells = formats.load(self.tables[file]).cells
            pair = cells.take(rows - np.searchsorted(self.file, file)).to_pydict()
            for name, (first, second) in pair.items():
                labels = name and first != second and isinstance(first, str | int)
                if labels and pc.count_distinct(cells[name]).as_py() <= min(len(cells) / 10, 20):
                    head = str(second if re.search("(?i)head|hmd|cam", str(second)) else first)
                    quoted = name if _BARE_SQL_NAME.fullmatch(name) else f'\\"{name}\\"'
                    where = f"{quoted} = '{head.strip()}'"
                    return f' If {name} tells devices apart, keep the head with --where "{where}".'
        return ""

    def _place(self, row: int) -> str:
        file = self.file[row]
        return str(self.tables[file].place(row - np.searchsorted(self.file, file)))

    def _whose(self, row: int) -> str:
        return f"{self.names[1][row].as_py()!r} in {self.names[0][row].as_py()!r}"


def _run_starts(continues: Bools) -> Ints:
    """For each row, the first of its run. `continues` compares each row with the next."""
    return np.maximum.accumulate(np.arange(len(continues) + 1) * np.append(False, ~continues))
