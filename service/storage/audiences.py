"""Audience sums in the database: a row for each second of each video."""

import hashlib
import logging
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from model.arrays import Ints
from model.errors import ForeviewError
from model.features import audience
from model.features.audience import CELLS
from service.storage.database import (
    AUDIENCE,
    FACTS,
    SEEDINGS,
    WRITERS,
    Database,
    as_rows,
)

log = logging.getLogger("foreview.storage")

# Past this many viewers, a second takes new counts with a chance that falls with their square.
SAMPLED_FROM = 200
_EVICT_EVERY_S = 60
# Every row repeats its video's id, so a long id can make a row ten times its usual size. Toward
# the limit, a second therefore counts once for each this many bytes of its id, or part of them.
_ID_BYTES_A_SECOND = 64
# A writer that has been silent for this long has no transaction left to retry.
_WRITER_KEPT_S = 30 * 24 * 3600
# By a stored map's length. Most seconds have few viewers, whose sums fit in one byte or two.
_CELL_TYPES = {CELLS * size: np.dtype(f"<u{size}") for size in (1, 2, 4)}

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
        self._claim, self._viewers = _claim(database), _viewers(database)
        self._lock, self._write = _lock(database), _write(database)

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
        progress = {"writer": counts.writer, "number": counts.number, "touched": time.time()}
        with self._database.transaction(write=True) as link:
            if link.scalar(self._claim, progress) and counts.seconds:
                self._add_sample(link, counts)

    def seed(self, video: str, second_S: Ints, sums_SC: Ints, exact_SC: Ints) -> None:
        """Adds `sums_SC`. The same sums without their random error show a repeated seeding."""
        digest = hashlib.sha256(second_S.tobytes() + exact_SC.tobytes()).hexdigest()
        seeding = self._database.insert(SEEDINGS).values(video=video, digest=digest)
        with self._database.transaction(write=True) as link:
            if not link.scalar(seeding.on_conflict_do_nothing().returning(SEEDINGS.c.digest)):
                raise ForeviewError("these viewers are in the audience already; reset it first")
            self._database.count(link, "edited")
            self.add(link, [(video, second) for second in second_S.tolist()], sums_SC, seeded=True)

    def reset(self, video: str) -> int:
        """Forgets the video's audience. Returns how many seconds it had."""
        with self._database.transaction(write=True) as link:
            self._database.count(link, "edited")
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
        weight = (self._database.byte_length(AUDIENCE.c.video) - 1) // _ID_BYTES_A_SECOND + 1
        with self._database.transaction() as link:
            held = link.scalar(sql.select(sql.func.sum(weight)).where(~AUDIENCE.c.seeded)) or 0
        if held <= most_seconds:
            return 0
        least = _least_watched(weight, held - most_seconds * 9 // 10)
        doomed = sql.tuple_(*AUDIENCE.c["video", "second"]).in_(least) & ~AUDIENCE.c.seeded
        with self._database.transaction(write=True) as link:
            return link.execute(AUDIENCE.delete().where(doomed)).rowcount

    def add(
        self, link: sql.Connection, seconds: Sequence[Second], sums_SC: Ints, seeded: bool = False
    ) -> None:
        """Adds to these seconds, which must be sorted: locking in order avoids deadlocks."""
        viewers = audience.viewers(sums_SC).tolist()
        rows = as_rows((*second, count) for second, count in zip(seconds, viewers, strict=True))
        locked = link.execute(self._lock, rows | {"is_seeded": seeded, "now": time.time()}).all()
        held = {(video, second): sums for video, second, sums in locked}

        maps = _narrow(sums_SC + audience.as_array([widen(held[second]) for second in seconds]))
        lengths = list(map(len, maps))
        parts = zip(seconds, accumulate(lengths), lengths, strict=True)
        rows = as_rows((*second, end - length + 1, length) for second, end, length in parts)
        link.execute(self._write, rows | {"maps": b"".join(maps)})

    def _add_sample(self, link: sql.Connection, counts: Counts) -> None:
        seconds = sorted(set(counts.seconds))
        viewers_S = np.array(link.scalars(self._viewers, as_rows(seconds)).all())
        (chosen,) = np.nonzero(self._rng.random(len(seconds)) * viewers_S**2 < SAMPLED_FROM**2)
        if len(chosen):
            place = {second: index for index, second in enumerate(seconds)}
            place_N = np.array([place[second] for second in counts.seconds])
            sums_SC = audience.sum_by_group(place_N, counts.look_N, len(seconds))
            self.add(link, [seconds[index] for index in chosen], sums_SC[chosen])


def widen(stored: bytes) -> bytes:
    """A stored map, as `Saliency.audience` holds it. One damaged row must not stop all others."""
    if type(stored) is not bytes or len(stored) not in _CELL_TYPES:
        log.error("an audience map in the database is damaged, and is taken to be empty")
        return audience.EMPTY_MAP
    return np.frombuffer(stored, _CELL_TYPES[len(stored)]).astype(audience.SUM).tobytes()


def _narrow(sums_SC: Ints) -> list[bytes]:
    peaks = sums_SC.max(axis=1).tolist()
    return [
        sums.astype("u1" if peak < 2**8 else "<u2" if peak < 2**16 else "<u4").tobytes()
        for sums, peak in zip(sums_SC, peaks, strict=True)
    ]


def _least_watched(weight: sql.ColumnElement[int], total: int) -> sql.Select[Any]:
    """The learned seconds that are first to go, as many as it takes to weigh `total`."""
    learned = sql.select(*AUDIENCE.c["video", "second", "viewers", "touched"], weight.label("own"))
    # Each weighs at least 1, so the limit leaves out none that are needed, and shortens the sort.
    first = learned.where(~AUDIENCE.c.seeded).order_by("viewers", "touched").limit(total).subquery()
    so_far = sql.func.sum(first.c.own).over(order_by=first.c["viewers", "touched"], rows=(None, 0))
    summed = sql.select(first, (so_far - first.c.own).label("before")).subquery()
    return sql.select(*summed.c["video", "second"]).where(summed.c.before < total)


def _claim(database: Database) -> sql.Executable:
    """Records a writer's number, and returns a row unless that number has been saved already."""
    claim = database.insert(WRITERS)
    return claim.on_conflict_do_update(
        index_elements=["writer"],
        set_={"number": claim.excluded.number, "touched": claim.excluded.touched},
        where=WRITERS.c.number < claim.excluded.number,
    ).returning(WRITERS.c.writer)


def _viewers(database: Database) -> sql.Executable:
    """The viewers of each second, in order. It takes no lock, so sampling is cheap for a crowd."""
    asked = database.rows("second")
    viewers = sql.select(AUDIENCE.c.viewers).where(_same_second(asked)).scalar_subquery()
    return sql.select(sql.func.coalesce(viewers, 0)).select_from(asked).order_by(asked.c.place)


def _lock(database: Database) -> sql.Executable:
    """Adds to each second's viewers, which makes or locks its row, and returns its old sums."""
    new = database.rows("second", "viewers")
    seeded, now = (
        sql.bindparam("is_seeded", type_=sql.Boolean),
        sql.bindparam("now", type_=sql.Double),
    )
    values = sql.select(
        *new.c["video", "second", "viewers"], seeded, now, sql.literal(bytes(CELLS))
    )
    # SQLite needs a WHERE here, to tell the upsert's ON from a join's.
    values = values.where(sql.true()).order_by(new.c.place)
    lock = database.insert(AUDIENCE).from_select(list(AUDIENCE.c), values)
    changes = {
        "viewers": AUDIENCE.c.viewers + lock.excluded.viewers,
        "seeded": AUDIENCE.c.seeded | lock.excluded.seeded,
        "touched": lock.excluded.touched,
    }
    lock = lock.on_conflict_do_update(index_elements=["video", "second"], set_=changes)
    return lock.returning(*AUDIENCE.c["video", "second", "sums"])


def _write(database: Database) -> sql.Executable:
    """Sets each second's sums to its own part of `maps`, which holds them all end to end."""
    parts = database.rows("second", "start", "length")
    span = (sql.cast(number, sql.Integer) for number in parts.c["start", "length"])
    part = sql.func.substr(sql.bindparam("maps", type_=sql.LargeBinary), *span)
    return AUDIENCE.update().where(_same_second(parts)).values(sums=part)


def _same_second(rows: sql.CTE) -> sql.ColumnElement[bool]:
    return (AUDIENCE.c.video == rows.c.video) & (AUDIENCE.c.second == rows.c.second)
