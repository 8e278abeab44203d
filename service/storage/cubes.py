"""Content cubes in the database. Each is kept whole, and in stretches as the model reads it."""

import hashlib

import sqlalchemy as sql

from model.formats.cube import Cube
from service.storage.database import CONTENT, CUBES, Database
from service.storage.stretches import STRETCH_S


class Cubes:
    """Every video's cube."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, video: str) -> Cube | None:
        with self._database.transaction() as link:
            file = link.scalar(sql.select(CUBES.c.file).where(CUBES.c.video == video))
        return None if file is None else Cube.decode(file)

    def survey(self) -> dict[str, tuple[int, str]]:
        """For each video with a cube: its seconds, and what it was made from."""
        with self._database.transaction() as link:
            rows = link.execute(sql.select(*CUBES.c["video", "seconds", "source"]))
            return {video: (seconds, source) for video, seconds, source in rows}

    def write(self, cube: Cube) -> bool:
        """Whether it replaced an earlier one."""
        with self._database.transaction(write=True) as link:
            replaced = self._delete(link, cube.info.video)
            insert_cube(link, cube)
        return replaced

    def remove(self, video: str) -> bool:
        """Whether there was a cube to remove."""
        with self._database.transaction(write=True) as link:
            return self._delete(link, video)

    def _delete(self, link: sql.Connection, video: str) -> bool:
        self._database.count(link, "edited")  # which also makes two uploads take turns
        link.execute(CONTENT.delete().where(CONTENT.c.video == video))
        return bool(link.execute(CUBES.delete().where(CUBES.c.video == video)).rowcount)


def insert_cube(link: sql.Connection, cube: Cube) -> None:
    file, maps_SC, info = cube.encode(), cube.model_maps(), cube.info
    about = {"video": info.video, "seconds": info.seconds, "source": info.source}
    link.execute(CUBES.insert(), about | {"digest": hashlib.sha256(file).hexdigest(), "file": file})
    stretches = [
        {"video": info.video, "second": first, "maps": maps_SC[first : first + STRETCH_S].tobytes()}
        for first in range(0, info.seconds, STRETCH_S)
    ]
    link.execute(CONTENT.insert(), stretches)
