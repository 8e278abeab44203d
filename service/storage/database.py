"""The one database: its tables, and all that differs between SQLite and PostgreSQL."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import orjson
import sqlalchemy as sql
from sqlalchemy import BigInteger, Boolean, Column, Double, LargeBinary, Table, Text
from sqlalchemy.dialects import postgresql, sqlite

from model.errors import ForeviewError

FORMAT_VERSION = 1


class StorageError(ForeviewError):
    """The database cannot be read or written."""


class _AnyText(sql.TypeDecorator[str]):
    """Text that may hold NUL, as a video's id may, and PostgreSQL's text may not."""

    impl = Text().with_variant(Text(collation="C"), "postgresql")
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sql.Dialect) -> str | None:
        return value and _escape(value)

    def process_result_value(self, value: str | None, dialect: sql.Dialect) -> str | None:
        return value and unquote(value)


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\0", "%00")


# docs/storage.md describes these.
TABLES = sql.MetaData()
FACTS = Table(
    "facts",
    TABLES,
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)
AUDIENCE = Table(
    "audience",
    TABLES,
    Column("video", _AnyText, primary_key=True),
    Column("second", BigInteger, primary_key=True),
    Column("viewers", sql.Integer, nullable=False),
    Column("seeded", Boolean, nullable=False),
    Column("touched", Double, nullable=False),
    Column("sums", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
    postgresql_with={"fillfactor": 70},  # leaves room to update a row without touching the index
)
SEEDINGS = Table(
    "seedings",
    TABLES,
    Column("video", _AnyText, primary_key=True),
    Column("digest", Text, primary_key=True),
)
WRITERS = Table(
    "writers",
    TABLES,
    Column("writer", Text, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("touched", Double, nullable=False),
)
CUBES = Table(
    "cubes",
    TABLES,
    Column("video", _AnyText, primary_key=True),
    Column("seconds", sql.Integer, nullable=False),
    Column("source", _AnyText, nullable=False),
    Column("digest", Text, nullable=False),
    Column("file", LargeBinary, nullable=False),
)
CONTENT = Table(
    "content",
    TABLES,
    Column("video", _AnyText, primary_key=True),
    Column("second", BigInteger, primary_key=True),
    Column("maps", LargeBinary, nullable=False),
)
MODELS = Table(
    "models",
    TABLES,
    Column("role", Text, primary_key=True),
    Column("part", Double),
    Column("digest", Text, nullable=False),
    Column("file", LargeBinary, nullable=False),
)


class Database:
    """PostgreSQL at a URL, SQLite in a file, or with None, SQLite in this thread's memory."""

    def __init__(self, place: str | Path | None) -> None:
        self._postgres = isinstance(place, str)
        self._engine = _postgres(place) if isinstance(place, str) else _sqlite(place)
        url = self._engine.url
        self.name = (
            f"the database {url.set(query={})}" if self._postgres else str(place or "memory")
        )

    @contextmanager
    def transaction(self, write: bool = False, snapshot: bool = False) -> Iterator[sql.Connection]:
        """With `snapshot`, every statement sees the same moment, as in SQLite it always does."""
        try:
            with self._engine.connect() as link:
                if snapshot and self._postgres:
                    link.execution_options(isolation_level="REPEATABLE READ")
                with link.begin():
                    if not self._postgres:
                        # A reader that goes on to write cannot wait for the lock, so take it now.
                        link.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield link
        except (sql.exc.SQLAlchemyError, UnicodeError) as error:
            raise storage_error(self.name, getattr(error, "orig", error)) from None

    def prepare(self, link: sql.Connection) -> None:
        """Makes the tables of a new database, or checks the version of an existing one."""
        if self._postgres:  # replicas that start together must take turns
            link.execute(sql.select(sql.func.pg_advisory_xact_lock(sql.func.hashtext("foreview"))))
            if (encoding := link.scalar(sql.text("SHOW server_encoding"))) != "UTF8":
                raise StorageError(f"{self.name} must have the encoding UTF8, not {encoding}")
        if not self.has_tables(link):
            TABLES.create_all(link, checkfirst=False)
            link.execute(FACTS.insert().values(name="version", value=FORMAT_VERSION))

    def has_tables(self, link: sql.Connection) -> bool:
        """Raises `StorageError` if they are those of another version."""
        if not sql.inspect(link).has_table(FACTS.name):
            return False
        version = link.scalar(sql.select(FACTS.c.value).where(FACTS.c.name == "version"))
        if version != FORMAT_VERSION:
            raise StorageError(
                f"{self.name} has format version {version}, "
                f"and this Foreview reads {FORMAT_VERSION}"
            )
        return True

    def insert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
        return postgresql.insert(table) if self._postgres else sqlite.insert(table)

    def rows(self, *names: str) -> sql.CTE:
        """A table of a video, these whole numbers, and each row's `place` in the list.

        Its rows are the parameter that `as_rows` makes. They travel as one JSON text, so that a
        statement is the same for any number of them, and is built only once.
        """
        json = sql.JSON().with_variant(postgresql.JSONB(), "postgresql")
        each = sql.func.jsonb_array_elements if self._postgres else sql.func.json_each
        row = (
            each(sql.bindparam("rows", type_=json)).table_valued(sql.column("value", json)).c.value
        )
        columns = [
            sql.cast(row[index].as_string(), Text if name == "video" else BigInteger).label(name)
            for index, name in enumerate(("place", "video", *names))
        ]
        return sql.select(*columns).cte().prefix_with("MATERIALIZED")

    def byte_length(self, text: sql.ColumnElement[str]) -> sql.ColumnElement[int]:
        """The length of a text in UTF-8. SQLite has `octet_length` only from version 3.43."""
        if self._postgres:
            return sql.func.octet_length(text, type_=sql.Integer)
        return sql.func.length(sql.cast(text, LargeBinary), type_=sql.Integer)

    def stop_writers(self, link: sql.Connection) -> None:
        """Workers' saves wait until this write transaction ends, as in SQLite they always do."""
        if self._postgres:
            link.execute(sql.text(f"LOCK TABLE {WRITERS.name} IN EXCLUSIVE MODE"))

    def count(self, link: sql.Connection, event: str) -> int:
        """Records that something has happened. Returns how many times it now has."""
        first = self.insert(FACTS).values(name=event, value=1)
        counted = first.on_conflict_do_update(
            index_elements=["name"], set_={"value": FACTS.c.value + 1}
        )
        times: int = link.execute(counted.returning(FACTS.c.value)).scalar_one()
        return times

    def close(self) -> None:
        self._engine.dispose()


def as_rows(rows: Iterable[tuple[Any, ...]]) -> dict[str, Any]:
    """The parameter of a statement that reads `Database.rows`."""
    return {"rows": [(place, _escape(video), *rest) for place, (video, *rest) in enumerate(rows)]}


def storage_error(name: object, error: Exception) -> StorageError:
    damaged = type(error) is sqlite3.DatabaseError
    remedy = "; restore it from a backup, or move it aside" if damaged else ""
    return StorageError(f"{name}: {str(error).partition(chr(10))[0]}{remedy}")


def _engine(url: sql.URL, setup: Sequence[str], **options: Any) -> sql.Engine:
    engine = sql.create_engine(url, json_serializer=lambda x: orjson.dumps(x).decode(), **options)

    @sql.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        for statement in setup:
            connection.execute(statement)
        connection.commit()

    return engine


def _sqlite(path: Path | None) -> sql.Engine:
    setup = ["PRAGMA journal_mode = WAL", f"PRAGMA journal_size_limit = {64 * 2**20}"]
    # With no isolation level the driver leaves BEGIN to us, so that new tables are rolled back too.
    driver = {"isolation_level": None, "timeout": 30}
    url = sql.URL.create("sqlite", database=str(path) if path else None)
    # Even a reader would have to make the write-ahead log, which a read-only backup does not allow.
    if path and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
        url = url.set(database=path.absolute().as_uri(), query={"uri": "true", "immutable": "1"})
    return _engine(url, setup, connect_args=driver)


def _postgres(text: str) -> sql.Engine:
    try:
        url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        # The URL may hold a password, so it is not repeated.
        raise ForeviewError("the database must look like postgresql://USER:PASSWORD@HOST:PORT/NAME")
    timeouts = {"connect_timeout": "5", "tcp_user_timeout": "20000", "keepalives_idle": "10"}
    url = url.set(
        drivername="postgresql+psycopg",
        query=timeouts | dict(url.query) | {"client_encoding": "utf8"},
    )
    # A worker that freezes must not keep its rows locked. Compiling our small queries only costs.
    setup = ["SET idle_in_transaction_session_timeout = '60s'", "SET jit = off"]
    return _engine(url, setup, pool_size=2, max_overflow=3)
