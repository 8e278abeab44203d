import uuid

import pytest
from click.testing import CliRunner
from hypothesis import settings

import foreview
from tests.servers import RedisServer, Service

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path, monkeypatch):
    """No test touches the data folder of whoever runs it."""
    monkeypatch.setenv("FOREVIEW_DATA", str(tmp_path / "data"))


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
def memory_service(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("memory-service"))
    yield service.ready()
    service.stop()
    assert "Traceback" not in service.log()


@pytest.fixture(scope="session")
def redis_service(tmp_path_factory, redis_server):
    service = Service(tmp_path_factory.mktemp("redis-service"), "--redis", redis_server.url)
    yield service.ready()
    service.stop()
    assert "Traceback" not in service.log()


@pytest.fixture(params=["memory_service", "redis_service"])
def service(request):
    """A running service that tests share, on each store in turn."""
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
