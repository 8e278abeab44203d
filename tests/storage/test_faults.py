"""A bad day for the database, under a running service."""

import resource
import signal
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pytest

from loadtest.bench.postgres import Postgres
from model.formats.cube import Cube
from service.storage.audiences import Audiences
from service.storage.cubes import Cubes
from service.storage.migration import FILE_NAME
from tests.heads import poses, watch
from tests.servers import Relay, Service, eventually
from tests.service.test_faults import gather_audience, load
from tests.storage.looks import stored

QUICK_STOP = "import service.engine as e; e._LAST_SAVE_S = 1"


@pytest.fixture
def frozen(storage, start, request):
    """Where a service should store, and a context in which it gets no answer from there."""
    if isinstance(storage, str):
        port = request.getfixturevalue("postgres").port
        relay = start(Relay, port)

        @contextmanager
        def silent():
            relay.flowing.clear()
            yield
            relay.flowing.set()

        return storage.replace(f":{port}/", f":{relay.port}/"), silent

    @contextmanager
    def locked():
        with closing(sqlite3.connect(storage / FILE_NAME, 30)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    return storage, locked


def test_while_it_hangs_posts_are_answered_from_the_cache_and_counts_wait(
    start, fresh, database, frozen
):
    place, freeze = frozen
    service = start(Service, data=place).ready()
    gather_audience(service, fresh, "v")
    eventually(lambda: service.viewers("v", 2) == 3)
    with load(service) as statuses, freeze():
        gather_audience(service, fresh, "v")
        before = statuses[200]
        while statuses[200] < before + 600:  # long enough for all that is cached to be stale
            reply = service.predict("a", poses(0), video="v", position=0, learn=False)
            assert reply["used"] == ["motion", "audience"]
            assert service.predict("a", poses(0), video=fresh(), position=0, learn=False)["windows"]
        assert stored(database, "v") == {0: 3, 1: 3, 2: 3}
        if isinstance(place, str):  # a locked SQLite can still be read
            assert service.http.get("/v1/audience?video=w&position=0").status_code == 507
    eventually(lambda: service.viewers("v", 2) == 6)
    assert statuses.keys() == {200} and service.stop(signal.SIGTERM) == 0
    assert stored(database, "v") == {0: 6, 1: 6, 2: 6}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stop_that_could_not_save_exits_non_zero(start, fresh, frozen, redis_server, workers):
    place, freeze = frozen
    arguments = ("--workers", workers, "--redis", redis_server.url)
    service = start(Service, *arguments, data=place, patch=QUICK_STOP).ready()
    eventually(lambda: service.log().count("listening") == workers, 60)
    with freeze():
        eventually(
            lambda: (
                gather_audience(service, fresh, "v")
                or service.metric("foreview_audience_looks_total")
            )
        )
        assert service.stop(signal.SIGTERM) == 1
    assert "looks could not be saved" in service.log()


def test_a_crash_of_the_service_keeps_what_viewers_could_see(start, fresh, storage):
    service = start(Service, data=storage).ready()
    gather_audience(service, fresh, "v")
    eventually(lambda: service.viewers("v", 2) == 3)
    service.stop(signal.SIGKILL)
    again = start(Service, data=storage).ready()
    eventually(lambda: again.viewers("v", 2) == 3)


def test_a_crash_of_postgresql_loses_and_doubles_nothing(start, fresh, opened):
    with closing(Postgres(fsync="off")) as server:
        service = start(Service, data=(url := server.new_database())).ready()
        with load(service) as statuses:
            gather_audience(service, fresh, "v")
            server.crash()
            gather_audience(service, fresh, "v")
            eventually(lambda: service.metric("foreview_task_failures_total", task="save"))
            assert service.http.get("/readyz").status_code == 200
            late = start(Service, data=url)
            assert late.process.wait(60) == 1 and "Connection refused" in late.log()
            server.start()
            eventually(lambda: service.viewers("v", 2) == 6)
        assert statuses.keys() == {200} and service.stop(signal.SIGTERM) == 0
        assert stored(opened(url), "v") == {0: 6, 1: 6, 2: 6}
        assert "Traceback" not in service.log() + late.log()


def test_a_stop_waits_for_a_database_that_is_restarting(start, fresh, opened):
    with closing(Postgres(fsync="off")) as server:
        service = start(Service, data=(url := server.new_database())).ready()
        server.crash()
        gather_audience(service, fresh, "v")
        service.process.send_signal(signal.SIGTERM)
        failed = service.log().count("the save task failed")
        eventually(lambda: service.log().count("the save task failed") >= failed + 4)
        server.start()
        assert service.process.wait(30) == 0
        assert stored(opened(url), "v") == {0: 3, 1: 3, 2: 3}


def test_storage_that_cannot_be_written_is_an_error_at_start_up(start, database, storage, request):
    if isinstance(storage, str):
        name, words = storage.rpartition("/")[2], "read-only"
        alter = f"ALTER DATABASE {name} SET default_transaction_read_only = on"
        request.getfixturevalue("postgres").query(alter)
    else:
        database.close()
        (storage / FILE_NAME).write_bytes(b"rubbish" * 100)
        words = "move it aside"
    service = start(Service, data=storage)
    assert service.process.wait(60) == 1 and words in service.log()
    assert "Traceback" not in service.log()


def test_a_full_disk_fails_the_write_and_loses_nothing(start, fresh, opened):
    service = start(Service, "--admin-key", "k" * 16).ready()
    admin, rng = {"authorization": "Bearer " + "k" * 16}, np.random.default_rng(0)
    small, large = (Cube.of("v", rng.random((n, 9, 16)), "noise").encode() for n in (5, 500))
    assert service.http.put("/admin/videos/v", content=small, headers=admin).is_success
    database = opened(service.data)

    # To the process, a limit on file size is a full disk.
    _, unlimited = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (40_000, unlimited))
    with load(service) as statuses:
        assert service.http.put("/admin/videos/v", content=large, headers=admin).status_code == 507
        for _ in range(3):
            watch(service, fresh(), "v", 0, 99, 0)
        eventually(lambda: service.metric("foreview_task_failures_total", task="save"), 60)
    assert statuses.keys() == {200} and Cubes(database).read("v").info.seconds == 5
    assert Audiences(database).survey() == {}

    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert service.stop(signal.SIGTERM) == 0 and Audiences(database).survey()["v"] == (100, 3)
