import uuid
from contextlib import ExitStack, closing

import pytest
from click.testing import CliRunner
from hypothesis import settings

import foreview
from loadtest.bench.postgres import Postgres
from service.storage.migration import open_database
from tests.servers import RedisServer, Service

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path, monkeypatch):
    """No test touches the data folder of whoever runs it."""
    monkeypatch.setenv("FOREVIEW_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("FOREVIEW_DATABASE", raising=False)


@pytest.fixture
def start(tmp_path):
    """Starts processes in the test's folder, and ends them with the test."""
    started = []

    def start(kind, *arguments, **options):
        started.append(kind(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for process in reversed(started):
        process.stop()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres(fsync="off")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def storage(request, tmp_path):
    """An empty data folder or an empty PostgreSQL database, as `open_database` takes them."""
    if request.param == "sqlite":
        return tmp_path / "data"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def opened():
    """Opens databases, and closes them with the test."""
    with ExitStack() as stack:
        yield lambda storage: stack.enter_context(closing(open_database(storage)))


@pytest.fixture
def database(storage, opened):
    return opened(storage)


# Compiling would stall every player for seconds, so in the shared services it fails the post.
NO_COMPILING_ONCE_READY = """
import numba.core.dispatcher, service.engine

async def warm_up(*arguments, warm_up=service.engine.warm_up):
    await warm_up(*arguments)
    numba.core.dispatcher.Dispatcher.compile = None

service.engine.warm_up = warm_up
"""


@pytest.fixture(scope="session")
def memory_service(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("memory-service"), patch=NO_COMPILING_ONCE_READY)
    yield service.ready()
    service.stop()
    assert "Traceback" not in service.log()


@pytest.fixture(scope="session")
def redis_service(tmp_path_factory, redis_server, postgres):
    folder = tmp_path_factory.mktemp("redis-service")
    data, patch = postgres.new_database(), NO_COMPILING_ONCE_READY
    service = Service(folder, "--redis", redis_server.url, data=data, patch=patch)
    yield service.ready()
    service.stop()
    assert "Traceback" not in service.log()


@pytest.fixture(params=["memory_service", "redis_service"])
def service(request):
    """A running service that tests share, alone and then as in a fleet."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def fresh():
    """Makes names that no other test uses."""
    return lambda: uuid.uuid4().hex


@pytest.fixture
def command():
    """Runs `foreview` in this process, and returns what it printed."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(
            foreview.main, list(map(str, arguments)), catch_exceptions=False
        )
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run
