"""A PostgreSQL server of our own, on loopback, for benchmarks and tests."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg

from loadtest.bench.rig import free_port
from model.errors import ForeviewError


class Postgres:
    """Starts at once, in a temporary folder. `settings` are as in postgresql.conf."""

    def __init__(self, **settings: str) -> None:
        # Debian keeps the server's programs off the path.
        folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
        if not (initdb := shutil.which("initdb", path=os.pathsep.join(folders))):
            raise ForeviewError("this needs PostgreSQL's server: install postgresql")
        self.port, self._folder = free_port(), tempfile.mkdtemp(prefix="foreview-postgres-")
        self._run_as: dict[str, Any] = {"cwd": self._folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(self._folder, "postgres")
            self._run_as["user"] = "postgres"
        setup = [initdb, "-D", self._folder, "-U", "foreview", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(setup, check=True, **self._run_as)
        settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
        self._command = [str(Path(initdb).resolve().with_name("postgres")), "-D", self._folder]
        self._command += [f"--{name}={value}" for name, value in settings.items()]
        self.start()

    def start(self) -> None:
        command = [*self._command, "-p", str(self.port)]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._run_as)
        while self.process.poll() is None:
            with suppress(psycopg.OperationalError):
                self.query("SELECT 1")
                return
            time.sleep(0.05)
        raise ForeviewError(f"PostgreSQL did not start: {' '.join(command)}")

    def crash(self) -> None:
        """Stops without a checkpoint, so that the next `start` must recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(60)

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def url(self, database: str) -> str:
        return f"postgresql://foreview@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """The URL of an empty one."""
        self.query(f"CREATE DATABASE {(name := 'd' + secrets.token_hex(8))}")
        return self.url(name)

    def query(self, statement: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url("postgres"), autocommit=True) as link:
            cursor = link.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []
