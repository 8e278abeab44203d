"""Audience sums in the database: a row for each second of each video."""

import hashlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql

from model.arrays import Ints
from model.errors import ForeviewError
from model.features import audience
from service.storage.database import AUDIENCE, FACTS, SEEDINGS, WRITERS, Database, StorageError

# Past this many viewers, a second takes new counts with a chance that falls with their square.
SAMPLED_FROM = 200
_EVICT_EVERY_S = 60
# A writer that has been silent for this long has no transaction left to retry.
_WRITER_KEPT_S = 30 * 24 * 3600
# By a stored map's length. Most seconds have few viewers, whose sums fit in one byte or two.
_CELL_TYPES = {audience.CELLS * size: np.dtype(f"<u{size}") for size in (1, 2, 4)}

Second = tuple[str, int]  # of a video


class Counts(NamedTuple):
    """Looks to be added. A writer numbers its counts, so that saving them again adds nothing."""

    writer: str
    number: int
    seconds: Sequence[Second]
    look_N: Ints  # one for each of `seconds`, which may repeat


class Audiences:
    """Every video's audience."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._rng = np.random.default_rng()

    def read(self, video: str) -> dict[int, bytes]:
        """The video's maps by second, as `Saliency.audience` holds them."""
        query = sql.select(AUDIENCE.c.second, AUDIENCE.c.sums).where(AUDIENCE.c.video == video)
        with self._database.transaction() as link:
            return {second: widen(sums) for second, sums in link.execute(query.order_by("second"))}

    def survey(self) -> dict[str, tuple[int, int]]:
        """For each video with an audience: the seconds that have one, and the most viewers."""
        query = sql.select(AUDIENCE.c.video, sql.func.count(), sql.func.max(AUDIENCE.c.viewers))
        query = query.where(AUDIENCE.c.viewers >= audience.MIN_VIEWERS).group_by(AUDIENCE.c.video)
        with self._database.transaction() as link:
            return {video: (seconds, viewers) for video, seconds, viewers in link.execute(query)}

    def save(self, counts: Counts) -> None:
        """One transaction, which is safe to retry. A writer saves its counts in order."""
        progress = {"number": counts.number, "touched": time.time()}
        claim = self._database.insert(WRITERS).values(writer=counts.writer, **progress)
        claim = claim.on_conflict_do_update(
            index_elements=["writer"], set_=progress, where=WRITERS.c.number < counts.number
        )
        with self._database.transaction(write=True) as link:
            if link.scalar(claim.returning(WRITERS.c.writer)) and counts.seconds:
                self._add_sample(link, counts)

    def seed(self, video: str, second_S: Ints, sums_SC: Ints, exact_SC: Ints) -> None:
        """Adds `sums_SC`. The same sums without their random error show a repeated seeding."""
        digest = hashlib.sha256(second_S.tobytes() + exact_SC.tobytes()).hexdigest()
        seeding = self._database.insert(SEEDINGS).values(video=video, digest=digest)
        with self._database.transaction(write=True) as link:
            if not link.scalar(seeding.on_conflict_do_nothing().returning(SEEDINGS.c.digest)):
                raise ForeviewError("these viewers are in the audience already; reset it first")
            self.add(link, [(video, second) for second in second_S.tolist()], sums_SC, seeded=True)

    def reset(self, video: str) -> int:
        """Forgets the video's audience. Returns how many seconds it had."""
        with self._database.transaction(write=True) as link:
            link.execute(SEEDINGS.delete().where(SEEDINGS.c.video == video))
            return link.execute(AUDIENCE.delete().where(AUDIENCE.c.video == video)).rowcount

    def evict(self, most_seconds: int) -> int:
        """Past the limit, drops the least watched seconds, to nine tenths of it. Seeded ones stay.

        Every worker asks, and one a minute gets to do it. Returns how many seconds it dropped.
        """
        now = int(time.time())
        turn = self._database.insert(FACTS).values(name="evicted", value=now)
        turn = turn.on_conflict_do_update(
            index_elements=["name"],
            set_={"value": now},
            where=sql.func.abs(FACTS.c.value - now) >= _EVICT_EVERY_S,
        )
        with self._database.transaction(write=True) as link:
            if not link.scalar(turn.returning(FACTS.c.name)):
                return 0
            link.execute(WRITERS.delete().where(WRITERS.c.touched < now - _WRITER_KEPT_S))
        learned = sql.select(AUDIENCE.c.video, AUDIENCE.c.second).where(~AUDIENCE.c.seeded)
        with self._database.transaction() as link:
            held = link.execute(learned.with_only_columns(sql.func.count())).scalar_one()
        if held <= most_seconds:
            return 0
        least = learned.order_by("viewers", "touched").limit(held - most_seconds * 9 // 10)
        doomed = sql.tuple_(*learned.selected_columns).in_(least) & ~AUDIENCE.c.seeded
        with self._database.transaction(write=True) as link:
            return link.execute(AUDIENCE.delete().where(doomed)).rowcount

    def add(
        self, link: sql.Connection, seconds: Sequence[Second], sums_SC: Ints, seeded: bool = False
    ) -> None:
        """Adds to these seconds, which must be sorted: locking in order avoids deadlocks."""
        viewers = audience.viewers(sums_SC).tolist()
        rows = [(*second, count) for second, count in zip(seconds, viewers, strict=True)]
        new = self._database.rows(rows, "second", "viewers")
        rest = map(sql.literal, (seeded, time.time(), bytes(audience.CELLS)))
        # SQLite needs a WHERE here, to tell the upsert's ON from a join's.
        values = sql.select(new.c.video, new.c.second, new.c.viewers, *rest).where(sql.true())
        lock = self._database.insert(AUDIENCE).from_select(
            list(AUDIENCE.c), values.order_by(new.c.place)
        )
        changes = {
            "viewers": AUDIENCE.c.viewers + lock.excluded.viewers,
            "seeded": AUDIENCE.c.seeded | lock.excluded.seeded,
            "touched": lock.excluded.touched,
        }
        lock = lock.on_conflict_do_update(index_elements=["video", "second"], set_=changes)
        locked = link.execute(lock.returning(*AUDIENCE.c["video", "second", "sums"])).all()
        held = {(video, second): sums for video, second, sums in locked}

        maps = _narrow(sums_SC + audience.as_array([widen(held[second]) for second in seconds]))
        # The maps travel as one string of bytes, and each row takes its own part.
        spans, start = [], 1
        for second, data in zip(seconds, maps, strict=True):
            spans.append((*second, start, len(data)))
            start += len(data)
        parts = self._database.rows(spans, "second", "start", "length")
        part = sql.func.substr(
            sql.literal(b"".join(maps)),
            *(sql.cast(number, sql.Integer) for number in parts.c["start", "length"]),
        )
        link.execute(AUDIENCE.update().where(_same_second(parts)).values(sums=part))

    def _add_sample(self, link: sql.Connection, counts: Counts) -> None:
        seconds = sorted(set(counts.seconds))
        asked = self._database.rows(seconds, "second")
        viewers = sql.select(AUDIENCE.c.viewers).where(_same_second(asked)).scalar_subquery()
        query = sql.select(sql.func.coalesce(viewers, 1)).select_from(asked).order_by(asked.c.place)
        viewers_S = np.array(link.scalars(query).all())
        (chosen,) = np.nonzero(self._rng.random(len(seconds)) * viewers_S**2 < SAMPLED_FROM**2)
        if len(chosen):
            place = {second: index for index, second in enumerate(seconds)}
            place_N = np.array([place[second] for second in counts.seconds])
            sums_SC = audience.sum_by_group(place_N, counts.look_N, len(seconds))
            self.add(link, [seconds[index] for index in chosen], sums_SC[chosen])


def widen(stored: bytes) -> bytes:
    """A stored map, as `Saliency.audience` holds it."""
    if type(stored) is not bytes or len(stored) not in _CELL_TYPES:
        raise StorageError("the database is damaged: an audience map has the wrong size")
    return np.frombuffer(stored, _CELL_TYPES[len(stored)]).astype(audience.SUM).tobytes()


def _narrow(sums_SC: Ints) -> list[bytes]:
    peaks = sums_SC.max(axis=1).tolist()
    return [
        sums.astype("u1" if peak < 2**8 else "<u2" if peak < 2**16 else "<u4").tobytes()
        for sums, peak in zip(sums_SC, peaks, strict=True)
    ]


def _same_second(rows: sql.CTE) -> sql.ColumnElement[bool]:
    return (AUDIENCE.c.video == rows.c.video) & (AUDIENCE.c.second == rows.c.second)
