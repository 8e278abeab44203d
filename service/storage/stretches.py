"""Reading videos a few seconds at a time, and only where they have changed."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sql

from model.features.audience import CELLS
from service.storage.audiences import SAMPLED_FROM, Second, widen
from service.storage.database import AUDIENCE, CONTENT, CUBES, FACTS, Database, as_rows

STRETCH_S = 16


class Version(NamedTuple):
    """Differs after any change to a stretch. The default is that of an empty one."""

    viewers: int | None = None
    touched: float | None = None
    cube: str | None = None
    well_watched_s: int = 0  # the seconds whose later viewers are sampled


class Stretch(NamedTuple):
    """`STRETCH_S` seconds of a video: its maps by second, as `Saliency` holds them."""

    version: Version
    content: dict[int, bytes]
    audience: dict[int, bytes]


class Stretches:
    """Reads stretches, each named by its video and its first second."""

    def __init__(self, database: Database) -> None:
        self._database, asked = database, database.rows("second")
        last = asked.c.second + (STRETCH_S - 1)
        # Outer joins make SQLite look each stretch up, where it might otherwise scan the table.
        seconds = asked.outerjoin(
            AUDIENCE,
            (AUDIENCE.c.video == asked.c.video) & AUDIENCE.c.second.between(asked.c.second, last),
        )
        content = asked.outerjoin(
            CONTENT, (CONTENT.c.video == asked.c.video) & (CONTENT.c.second == asked.c.second)
        )
        self._versions: sql.Executable = (
            sql.select(
                asked.c.place,
                sql.func.sum(AUDIENCE.c.viewers),
                sql.func.max(AUDIENCE.c.touched),
                sql.select(CUBES.c.digest).where(CUBES.c.video == asked.c.video).scalar_subquery(),
                sql.func.count().filter(AUDIENCE.c.viewers >= SAMPLED_FROM),
            )
            .select_from(seconds)
            .group_by(asked.c.place, asked.c.video)
        )
        self._audience: sql.Executable = sql.select(
            asked.c.place, *AUDIENCE.c["second", "sums"]
        ).select_from(seconds)
        self._content: sql.Executable = sql.select(
            *asked.c["place", "second"], CONTENT.c.maps
        ).select_from(content)
        self._edits = sql.select(FACTS.c.value).where(FACTS.c.name == "edited")

    def read_changed(self, held: Mapping[Second, Version]) -> tuple[dict[Second, Stretch], int]:
        """Those that have another version now; and how often operators have edited any video."""
        starts = list(held)
        with self._database.transaction(snapshot=True) as link:
            changed = {
                starts[place]: Stretch(Version(*version), {}, {})
                for place, *version in link.execute(self._versions, as_rows(starts)).all()
                if tuple(version) != held[starts[place]]
            }
            if changed:
                self._fill(link, changed)
            return changed, link.scalar(self._edits) or 0

    def _fill(self, link: sql.Connection, empty: dict[Second, Stretch]) -> None:
        asked, stretches = as_rows(empty), list(empty.values())
        for place, second, sums in link.execute(self._audience, asked).all():
            if second is not None:
                stretches[place].audience[second] = widen(sums)
        for place, first, maps in link.execute(self._content, asked).all():
            for index, start in enumerate(range(0, len(maps or b""), CELLS)):
                stretches[place].content[first + index] = maps[start : start + CELLS]
