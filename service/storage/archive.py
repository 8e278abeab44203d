"""Audience maps on disk: one SQLite file under the data folder, which all replicas add to."""

import hashlib
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import orjson

from model.arrays import Ints
from model.errors import ForeviewError
from model.features import audience
from service.saliency.journal import Lesson

FORMAT_VERSION = 1
# Media times beyond this are a live stream's, and only a sliding window of them is kept.
LIVE_FROM_S = 6 * 3600
LIVE_WINDOW_S, _LIVE_LONELY_S = 3600, 600
MAX_BYTES = 2 * 2**30

_SCHEMA = (
    # `sums` is a little-endian uint32 for each cell; see `model.features.audience`.
    "CREATE TABLE maps (video TEXT, second INTEGER, viewers INTEGER, touched REAL, sums BLOB,"
    " PRIMARY KEY (video, second))",
    # The last lesson of each replica that the maps hold.
    "CREATE TABLE replicas (replica TEXT PRIMARY KEY, number INTEGER, touched REAL)",
    # What operators did: a seeding, with a digest of what it added, or a reset.
    "CREATE TABLE edits (id INTEGER PRIMARY KEY, video TEXT, at REAL, digest TEXT)",
    "CREATE INDEX edits_by_video ON edits (video)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class StorageError(ForeviewError):
    """The archive cannot be read or written."""


@dataclass(slots=True)
class Saved:
    """A video's maps, and which lessons they make needless."""

    maps: dict[int, bytes] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    reset_at: float = 0.0

    def lacks(self, lesson: Lesson) -> bool:
        return lesson.number > self.numbers.get(lesson.replica, 0) and lesson.at > self.reset_at


class Archive:
    def __init__(self, data: Path, max_bytes: int = MAX_BYTES) -> None:
        self.path = data / "audience.sqlite"
        self._max_bytes = max_bytes

    def read(self, video: str) -> Saved:
        with self._transaction() as db:
            maps = db.execute("SELECT second, sums FROM maps WHERE video = ?", [video]).fetchall()
            if any(
                type(sums) is not bytes or len(sums) != len(audience.EMPTY_MAP) for _, sums in maps
            ):
                raise StorageError(f"{self.path} is damaged: a map has the wrong size")
            numbers = dict(db.execute("SELECT replica, number FROM replicas"))
            return Saved(dict(maps), numbers, _resets(db, video).get(video, 0.0))

    def survey(self) -> dict[str, tuple[int, int]]:
        """For each video with an audience: the seconds that have one, and the largest."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT video, count(*), max(viewers) FROM maps WHERE viewers >= ? GROUP BY video",
                [audience.MIN_VIEWERS],
            )
            return {video: (seconds, viewers) for video, seconds, viewers in rows}

    def edits_after(self, edit: int) -> list[tuple[int, str]]:
        with self._transaction() as db:
            # An archive that has been restored or replaced counts from lower down.
            return db.execute(
                "SELECT id, video FROM edits"
                " WHERE id > :edit OR :edit > (SELECT max(id) FROM edits) ORDER BY id",
                {"edit": edit},
            ).fetchall()

    def save(self, lessons: Sequence[Lesson]) -> None:
        """Adds one replica's lessons, oldest first. Saving one again changes nothing."""
        replica = lessons[0].replica
        with self._transaction(write=True) as db:
            numbers = dict(db.execute("SELECT replica, number FROM replicas"))
            resets = _resets(db)
            looks: dict[str, bytearray] = defaultdict(bytearray)
            for lesson in lessons:
                for video, pairs in lesson.looks.items():
                    if lesson.number > numbers.get(replica, 0) and lesson.at > resets.get(video, 0):
                        looks[video] += pairs
            for video, joined in looks.items():
                second_N, spot_N = np.frombuffer(joined, np.int64).reshape(-1, 2).T
                second_S, group_N = np.unique(second_N, return_inverse=True)
                _add(db, video, second_S, audience.sum_by_group(group_N, spot_N, len(second_S)))
                if second_S[-1] >= LIVE_FROM_S:
                    _slide_window(db, video)
            last = max(lessons[-1].number, numbers.get(replica, 0))
            db.execute("REPLACE INTO replicas VALUES (?, ?, ?)", [replica, last, time.time()])
            db.execute("DELETE FROM replicas WHERE touched < ?", [time.time() - 3600])
            self._keep_within_size(db)

    def seed(self, video: str, second_S: Ints, sums_SC: Ints) -> None:
        digest = hashlib.sha256(second_S.tobytes() + sums_SC.tobytes()).hexdigest()
        with self._transaction(write=True) as db:
            since = _resets(db, video).get(video, 0)
            again = "SELECT 1 FROM edits WHERE video = ? AND digest = ? AND at >= ?"
            if db.execute(again, [video, digest, since]).fetchone():
                raise ForeviewError("these viewers are in the audience already; reset it first")
            _add(db, video, second_S, sums_SC)
            db.execute("INSERT INTO edits VALUES (NULL, ?, ?, ?)", [video, time.time(), digest])

    def reset(self, video: str) -> None:
        """Forgets the video's audience, with the looks that replicas have yet to save."""
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM maps WHERE video = ?", [video])
            db.execute("INSERT INTO edits VALUES (NULL, ?, ?, NULL)", [video, time.time()])

    def _keep_within_size(self, db: sqlite3.Connection) -> None:
        """Drops the seconds that the fewest people watched, which is where invented ones are."""
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if (used := (pages - free) * size) > self._max_bytes:
            db.execute(
                "DELETE FROM maps WHERE rowid IN (SELECT rowid FROM maps ORDER BY viewers, touched"
                " LIMIT (SELECT CAST(count(*) * ? AS INTEGER) FROM maps))",
                [1 - 0.9 * self._max_bytes / used],
            )

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if write:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            # Reading makes no file: what has never been written reads as an empty archive.
            written = write or (self.path.exists() and self.path.stat().st_size > 0)
            with closing(sqlite3.connect(self.path if written else ":memory:", 30)) as db, db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version == 0:
                    for statement in _SCHEMA:
                        db.execute(statement)
                elif version != FORMAT_VERSION:
                    raise StorageError(
                        f"{self.path} has format version {version}, "
                        f"and this Foreview reads {FORMAT_VERSION}"
                    )
                yield db
        except (sqlite3.Error, OSError, UnicodeError) as error:
            damaged = type(error) is sqlite3.DatabaseError
            remedy = "; restore it from a backup, or move it aside" if damaged else ""
            raise StorageError(f"{self.path}: {error}{remedy}") from None


def _resets(db: sqlite3.Connection, video: str | None = None) -> dict[str, float]:
    """When each video, or this one, was last reset."""
    only, values = ("", []) if video is None else ("AND video = ?", [video])
    query = f"SELECT video, max(at) FROM edits WHERE digest IS NULL {only} GROUP BY video"
    return dict(db.execute(query, values))


def _add(db: sqlite3.Connection, video: str, second_S: Ints, sums_SC: Ints) -> None:
    seconds = second_S.tolist()
    held = dict(
        db.execute(
            "SELECT second, sums FROM maps"
            " WHERE video = ? AND second IN (SELECT value FROM json_each(?))",
            [video, orjson.dumps(seconds).decode()],
        )
    )
    sums_SC = sums_SC + audience.as_array(held.get(s, audience.EMPTY_MAP) for s in seconds)
    maps, now = audience.as_maps(second_S, sums_SC), time.time()
    db.executemany(
        "INSERT INTO maps VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET viewers = excluded.viewers, touched = excluded.touched, sums = excluded.sums",
        [
            (video, second, viewers, now, maps[second])
            for second, viewers in zip(seconds, audience.viewers(sums_SC).tolist(), strict=True)
        ],
    )


def _slide_window(db: sqlite3.Connection, video: str) -> None:
    """Seconds with an audience and those without are counted apart, so neither evicts the other."""
    for watched, kept in ((True, LIVE_WINDOW_S), (False, _LIVE_LONELY_S)):
        db.execute(
            "DELETE FROM maps WHERE rowid IN (SELECT rowid FROM maps"
            " WHERE video = ? AND second >= ? AND (viewers >= ?) = ?"
            " ORDER BY touched DESC, second DESC LIMIT -1 OFFSET ?)",
            [video, LIVE_FROM_S, audience.MIN_VIEWERS, watched, kept],
        )
