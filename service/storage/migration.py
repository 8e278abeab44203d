"""Opening a database, bringing an older data folder into it, and copying one to another."""

import logging
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import sqlalchemy as sql

from model.errors import ForeviewError
from model.features import audience
from model.formats.cube import Cube
from service.saliency import DEMO_VIDEOS
from service.storage.audiences import Audiences
from service.storage.cubes import insert_cube
from service.storage.database import (
    AUDIENCE,
    CUBES,
    FACTS,
    MODELS,
    SEEDINGS,
    TABLES,
    Database,
    StorageError,
    storage_error,
)
from service.storage.deployments import model_row

log = logging.getLogger("foreview.storage")

FILE_NAME = "foreview.sqlite"
# What versions 0.1 and 0.2 kept in the data folder.
_OLD_FILES = ("audience.sqlite", "cubes/*.cube", "models/*.onnx")
_ROWS_AT_ONCE = 2000


def open_database(place: str | Path, create: bool = True) -> Database:
    """PostgreSQL at a URL, or a data folder's own database.

    Without `create`, opening writes nothing there: where there is no database yet, one in memory
    stands in for it, with any older files read into it.
    """
    location = place if isinstance(place, str) else place / FILE_NAME
    if not create and (existing := _open_existing(location)):
        return existing
    if create and isinstance(place, Path):
        place.mkdir(parents=True, exist_ok=True)
    database = Database(location if create else None)
    try:
        # One transaction, so that a migration that is killed leaves nothing, and starts again.
        with database.transaction(write=True) as link:
            database.prepare(link)
            is_old = isinstance(place, Path) and _has_old_files(place)
            if is_old and database.count(link, "migrated") == 1:
                _migrate(Path(place), database, link)
    except BaseException:
        database.close()
        raise
    return database


def _open_existing(location: str | Path) -> Database | None:
    if isinstance(location, Path) and not location.exists():
        return None
    with ExitStack() as unless_found:
        database = unless_found.enter_context(closing(Database(location)))
        with database.transaction() as link:
            if not database.has_tables(link):
                return None
        unless_found.pop_all()
        return database


def holds_data(link: sql.Connection) -> bool:
    return any(link.scalar(sql.exists().select_from(t).select()) for t in (AUDIENCE, CUBES, MODELS))


def awaits_migration(place: str | Path) -> bool:
    return isinstance(place, Path) and _has_old_files(place) and not (place / FILE_NAME).exists()


def copy(source: Database, target: Database, replace: bool, once: bool) -> dict[str, int] | None:
    """Copies one moment of `source`, all or nothing. Returns the rows in each table.

    With `once`, a target that has had a copy before is left alone.
    """
    tables, copied = [table for table in TABLES.sorted_tables if table is not FACTS], {}
    with source.transaction(snapshot=True) as reader, target.transaction(write=True) as writer:
        target.stop_writers(writer)
        if target.count(writer, "copied") > 1 and once:
            return None
        target.count(writer, "edited")
        if not replace and holds_data(writer):
            raise ForeviewError(f"{target.name} holds data. Pass --force to replace all of it")
        for table in tables:
            writer.execute(table.delete())
            copied[table.name] = 0
            at_once = 1 if "file" in table.c else _ROWS_AT_ONCE  # a file may have many megabytes
            rows = reader.execute(table.select().execution_options(yield_per=at_once)).mappings()
            for part in rows.partitions():
                writer.execute(table.insert(), list(map(dict, part)))
                copied[table.name] += len(part)
    return copied


def _has_old_files(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _OLD_FILES)


def _migrate(folder: Path, database: Database, link: sql.Connection) -> None:
    """The old files stay as they are. Where the database has a cube or model already, it wins."""
    has_cube = set(link.scalars(sql.select(CUBES.c.video)))
    for path in folder.glob("cubes/*.cube"):
        try:
            cube = Cube.decode(path.read_bytes())
        except ForeviewError as error:
            log.warning("%s is left out of the database: %s", path, error)
            continue
        if cube.info.video not in has_cube:
            has_cube.add(cube.info.video)
            insert_cube(link, cube)
    for role in ("current", "previous"):
        if (path := folder / "models" / f"{role}.onnx").exists():
            row = model_row(role, path.read_bytes())
            link.execute(database.insert(MODELS).on_conflict_do_nothing(), row)
    if (path := folder / "audience.sqlite").exists():
        try:
            with closing(sqlite3.connect(path)) as archive:
                _migrate_audience(archive, database, link)
        except (sqlite3.Error, StorageError) as error:
            raise storage_error(path, error) from None
    log.info("the files of an earlier version in %s have been read into %s", folder, database.name)


def _migrate_audience(
    archive: sqlite3.Connection, database: Database, link: sql.Connection
) -> None:
    (version,) = archive.execute("PRAGMA user_version").fetchone()
    if version == 0:  # nothing was ever saved
        return
    if version != 1:
        raise StorageError(f"it has format version {version}, and this Foreview reads 1")
    # An edit without a digest is a reset, which undid the seedings before it.
    seedings = archive.execute(
        "SELECT video, digest FROM edits AS seeding WHERE digest IS NOT NULL AND NOT EXISTS"
        " (SELECT 1 FROM edits WHERE video = seeding.video AND digest IS NULL AND id > seeding.id)"
    ).fetchall()
    for video, digest in seedings:
        seeding = database.insert(SEEDINGS).values(video=video, digest=digest)
        link.execute(seeding.on_conflict_do_nothing())
    # The archive does not say which seconds were seeded, so all of such a video's count as that.
    seeded_videos, audiences = {video for video, _ in seedings}, Audiences(database)
    maps = archive.execute("SELECT video, second, sums FROM maps ORDER BY video, second")
    while part := maps.fetchmany(_ROWS_AT_ONCE):
        if any(type(row[2]) is not bytes or len(row[2]) != len(audience.EMPTY_MAP) for row in part):
            raise sqlite3.DatabaseError("a map has the wrong size")
        for seeded in (False, True):
            kept = [
                r for r in part if (r[0] in seeded_videos) == seeded and r[0] not in DEMO_VIDEOS
            ]
            if kept:
                sums_SC = audience.as_array([sums for _, _, sums in kept])
                audiences.add(link, [row[:2] for row in kept], sums_SC, seeded)
