"""Older data folders, and copies between databases.

`released/` was written by version 0.2.0, from made-up viewers: `seeded` and `reset` were seeded
with `write_heads(path, 1, 5, 6)`, and `reset` was then reset.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, takewhile
from pathlib import Path

import pytest

from loadtest.bench.rig import FOREVIEW
from model import SHIPPED_MODEL
from service.storage.audiences import Audiences
from service.storage.cubes import Cubes
from service.storage.database import TABLES, Database
from service.storage.deployments import Deployments
from service.storage.migration import FILE_NAME
from tests.heads import poses, write_heads
from tests.servers import Service
from tests.storage.looks import counts, stored

ODD_ID = "live/é%41\0"
OLD_MODEL = Path(__file__).parents[1] / "training/released/model-1.onnx"


@pytest.fixture
def old(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("released"), tmp_path / "old")
    (folder / "models").mkdir()
    shutil.copy(OLD_MODEL, folder / "models/current.onnx")
    shutil.copy(SHIPPED_MODEL, folder / "models/previous.onnx")
    return folder


def assert_whole(database, old):
    with closing(sqlite3.connect(old / "audience.sqlite")) as archive:
        rows = archive.execute("SELECT video, second, sums FROM maps").fetchall()
    for video in ("seeded", "reset", "film", ODD_ID):
        maps = {second: sums for owner, second, sums in rows if owner == video}
        assert maps and Audiences(database).read(video) == maps
    files = {path.read_bytes() for path in old.glob("cubes/*")}
    assert {Cubes(database).read(video).encode() for video in ("film", ODD_ID)} <= files
    assert Deployments(database).file() == OLD_MODEL.read_bytes()
    assert Deployments(database).file("previous") == SHIPPED_MODEL.read_bytes()


def everything(database):
    with database.transaction() as link:
        tables = [table for table in TABLES.sorted_tables if table.name != "facts"]
        return {table.name: sorted(link.execute(table.select())) for table in tables}


def test_an_old_folder_opens_whole_and_only_once(old, opened, command, tmp_path):
    before = {path: path.read_bytes() for path in old.rglob("*.*")}
    assert "film" in (listing := command("videos", "list", "--data", old))
    assert "demo" not in listing and not (old / FILE_NAME).exists()
    for _ in range(2):
        assert_whole(database := opened(old), old)
    assert all(path.read_bytes() == data for path, data in before.items())

    traces = write_heads(tmp_path / "heads.parquet", 1, 5, 6)
    assert "already" in command("videos", "seed", "seeded", traces, "--data", old, fails=True)
    Audiences(database).evict(0)
    assert Audiences(database).survey() == {"seeded": (7, 5)}
    command("videos", "seed", "reset", traces, "--data", old)


def test_a_service_serves_what_an_old_folder_held(start, old):
    service = start(Service, data=old).ready()
    assert service.viewers("film", 0) == 2000
    reply = service.predict("a", poses(0), video="film", position=0)
    assert reply["used"] == ["motion", "content", "audience"]
    assert not reply["model"].startswith("realtime")


KILLED = """
import os, sys, pathlib, sqlalchemy
from service.storage.migration import open_database

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(link, cursor, statement, *_):
    if sys.argv[2] in statement:
        os.kill(os.getpid(), 9)

open_database(pathlib.Path(sys.argv[1]))
"""


def test_a_migration_that_is_killed_halfway_starts_again(old, opened):
    for statement in ("CREATE TABLE cubes", "INSERT INTO content", "UPDATE audience"):
        assert subprocess.run([sys.executable, "-c", KILLED, old, statement]).returncode == -9
    assert_whole(opened(old), old)


def test_an_old_backup_restored_into_a_new_folder_is_read_too(old, opened, tmp_path):
    Audiences(opened(new := tmp_path / "new")).save(counts(1, {"film": [2]}))
    shutil.copytree(old, new, dirs_exist_ok=True)
    assert stored(opened(new), "film") == {0: 2000, 1: 5, 2: 2}


def test_a_damaged_old_file_is_named_and_nothing_is_lost(old, opened, command, caplog):
    archive = (old / "audience.sqlite").read_bytes()
    (old / "audience.sqlite").write_bytes(b"rubbish" * 100)
    message = command("videos", "remove", "film", "--data", old, fails=True)
    assert "audience.sqlite" in message and "move it aside" in message
    (old / "audience.sqlite").write_bytes(archive)
    (old / "cubes/bad.cube").write_bytes(b"{")
    assert_whole(opened(old), old)
    assert "bad.cube is left out" in caplog.text


def test_a_folder_is_copied_into_postgresql_and_back(old, opened, postgres, command, tmp_path):
    url, back = postgres.new_database(), tmp_path / "back"
    assert "12 s of audience, 2 cubes and 2 models" in command("database", "copy", old, url)
    assert not (old / FILE_NAME).exists(), "0.2.0 may still be adding to it"
    assert_whole(opened(url), old)
    command("database", "copy", url, back)
    assert everything(opened(back)) == everything(opened(url))

    Audiences(opened(url)).save(counts(1, {"newer": [0]}))
    assert "--force" in command("database", "copy", back, url, fails=True)
    assert command("database", "copy", back, url, "--once") == ""
    assert "nothing to copy" in command("database", "copy", tmp_path, url, "--force", fails=True)
    assert stored(opened(url), "newer") == {0: 1}
    command("database", "copy", back, url, "--force")
    assert everything(opened(url)) == everything(opened(back))


def test_an_empty_source_erases_nothing_and_is_not_written_to(
    old, opened, postgres, command, tmp_path
):
    command("database", "copy", old, backup := tmp_path / "backup")
    opened(unused := tmp_path / "unused")
    (cut := tmp_path / "cut").mkdir()
    (cut / FILE_NAME).touch()
    for source in (blank := postgres.new_database(), unused, cut, tmp_path / "missing"):
        refusal = command("database", "copy", source, backup, "--force", fails=True)
        assert "nothing to copy" in refusal
    assert_whole(opened(backup), old)
    with closing(Database(blank)) as database, database.transaction() as link:
        assert not database.has_tables(link)


def test_a_copy_in_the_wrong_direction_does_not_migrate_the_old_folder(old, command, tmp_path):
    command("database", "copy", old, backup := tmp_path / "backup")
    assert "--force" in command("database", "copy", backup, old, fails=True)
    assert not (old / FILE_NAME).exists()


def test_a_read_only_backup_is_restored(old, opened, command, tmp_path):
    command("database", "copy", old, backup := tmp_path / "back up?#1")
    (backup / FILE_NAME).chmod(0o444)
    backup.chmod(0o555)
    # Root may write anywhere, unless it gives that up.
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.geteuid() == 0)
    restore = [*FOREVIEW, "database", "copy", backup, tmp_path / "restored"]
    subprocess.run([*as_user, *restore], check=True)
    assert [path.name for path in backup.iterdir()] == [FILE_NAME]
    assert_whole(opened(tmp_path / "restored"), old)


@pytest.mark.parametrize("login", ["foreview:hunter2@127.0.0.1:{port}/none", "a:hunter2@:port"])
def test_a_database_that_cannot_be_opened_is_explained_without_its_password(
    command, postgres, login
):
    url = "postgresql://" + login.format(port=postgres.port)
    message = command("videos", "list", "--database", url, fails=True)
    assert "hunter2" not in message and ("does not exist" in message or "look like" in message)


def test_a_restore_succeeds_while_workers_save(opened, postgres, command, tmp_path):
    Audiences(opened(backup := tmp_path / "backup")).save(counts(1, {"v": range(5000)}))
    audiences, done = Audiences(opened(url := postgres.new_database())), threading.Event()

    def save():
        for number in takewhile(lambda _: not done.is_set(), count()):
            audiences.save(counts(number, {"v": [number % 5000, 4999]}))

    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(save)
        try:
            for _ in range(3):
                command("database", "copy", backup, url, "--force")
        finally:
            done.set()
        saving.result()
    assert len(audiences.read("v")) == 5000


def test_a_typed_folder_beats_a_database_in_the_environment(
    opened, postgres, command, monkeypatch, old
):
    Audiences(opened(url := postgres.new_database())).save(counts(1, {"film": [0]}))
    monkeypatch.setenv("FOREVIEW_DATABASE", url)
    assert "FOREVIEW_DATABASE is not used" in command("videos", "reset", "film", "--data", old)
    assert (stored(opened(url), "film"), stored(opened(old), "film")) == ({0: 1}, {})
    assert "not both" in command("videos", "list", "--data", old, "--database", url, fails=True)
