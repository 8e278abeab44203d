"""Reading videos a few seconds at a time, and only where they have changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sql

from model.features.audience import CELLS
from service.storage.audiences import Second, widen
from service.storage.database import AUDIENCE, CONTENT, CUBES, Database

STRETCH_S = 16


class Version(NamedTuple):
    """Differs after any change to a stretch. The default is that of an empty one."""

    viewers: int | None = None
    touched: float | None = None
    cube: str | None = None


class Stretch(NamedTuple):
    """`STRETCH_S` seconds of a video: its maps by second, as `Saliency` holds them."""

    version: Version
    content: dict[int, bytes]
    audience: dict[int, bytes]


def read_changed(database: Database, held: Mapping[Second, Version]) -> dict[Second, Stretch]:
    """Of these stretches, each named by its first second, those that have another version now."""
    starts = list(held)
    with database.transaction(snapshot=True) as link:
        changed = {
            starts[place]: Stretch(Version(*version), {}, {})
            for place, *version in link.execute(_versions(database.rows(starts, "second"))).all()
            if tuple(version) != held[starts[place]]
        }
        if not changed:
            return {}
        asked, stretches = database.rows(list(changed), "second"), list(changed.values())
        # Outer joins make SQLite look each stretch up, where it might otherwise scan the table.
        query = sql.select(asked.c.place, *AUDIENCE.c["second", "sums"])
        query = query.outerjoin_from(asked, AUDIENCE, _within(asked))
        for place, second, sums in link.execute(query).all():
            if second is not None:
                stretches[place].audience[second] = widen(sums)
        same = (CONTENT.c.video == asked.c.video) & (CONTENT.c.second == asked.c.second)
        query = sql.select(*asked.c["place", "second"], CONTENT.c.maps)
        for place, first, maps in link.execute(query.outerjoin_from(asked, CONTENT, same)).all():
            for index, start in enumerate(range(0, len(maps or b""), CELLS)):
                stretches[place].content[first + index] = maps[start : start + CELLS]
    return changed


def _versions(asked: sql.CTE) -> sql.Select[*tuple[Any, ...]]:
    cube = sql.select(CUBES.c.digest).where(CUBES.c.video == asked.c.video).scalar_subquery()
    totals = sql.func.sum(AUDIENCE.c.viewers), sql.func.max(AUDIENCE.c.touched)
    query = sql.select(asked.c.place, *totals, cube).outerjoin_from(asked, AUDIENCE, _within(asked))
    return query.group_by(asked.c.place, asked.c.video)


def _within(asked: sql.CTE) -> sql.ColumnElement[bool]:
    last = asked.c.second + (STRETCH_S - 1)
    return (AUDIENCE.c.video == asked.c.video) & AUDIENCE.c.second.between(asked.c.second, last)
