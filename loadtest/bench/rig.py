"""The benchmarks' common ground: a server on one core, and Redis and the load on another."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.request import ProxyHandler, build_opener

import numpy as np

from loadtest.connections import Target
from loadtest.scripts import Script, generated_videos, write_scripts
from model.errors import ForeviewError
from model.formats.cube import Cube
from model.formats.trace import Video, read_videos, write_traces
from model.sphere import angles_quaternion
from service.storage.cubes import Cubes
from service.storage.database import Database
from service.storage.migration import open_database

SESSIONS, CONNECTIONS = 2000, 64
FOREVIEW = (sys.executable, "-m", "foreview")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Server:
    """A process that listens on loopback."""

    process: subprocess.Popen[bytes]
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def time_post(self, session: str, body: bytes) -> float:
        """The seconds that one post takes, on a connection of its own."""
        url, began = f"{self.url}/v1/sessions/{session}/predict", time.perf_counter()
        build_opener(ProxyHandler({})).open(url, body).close()
        return time.perf_counter() - began

    def megabytes(self, field: str = "VmRSS") -> float:
        """The memory that it holds; with `VmHWM`, the most that it has held."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024


class Rig(ExitStack):
    """Starts servers and load on their cores, and makes the inputs that benchmarks share."""

    def __init__(
        self, seconds: int, rounds: int, given: Sequence[Path] = (), earlier: Path | None = None
    ) -> None:
        super().__init__()
        self.seconds, self.rounds, self._given = seconds, rounds, given
        self.earlier = earlier and earlier.resolve()

    def __enter__(self) -> Self:
        if missing := [p for p in ("redis-server", "wrk", "taskset") if not shutil.which(p)]:
            raise ForeviewError(f"the benchmarks need {' and '.join(missing)}")
        if len(cores := sorted(os.sched_getaffinity(0))) < 2:
            raise ForeviewError("the benchmarks need two cores")
        self.server_core, self.load_core = cores[0], cores[-1]
        os.sched_setaffinity(0, {self.load_core})
        self.callback(os.sched_setaffinity, 0, cores)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="foreview-")))
        return self

    @cached_property
    def videos(self) -> list[Video]:
        return read_videos(self._given) if self._given else generated_videos()

    @cached_property
    def scripts(self) -> list[Script]:
        return write_scripts(self.videos, SESSIONS, {})

    @cached_property
    def traces(self) -> Path:
        return save_videos(self.folder / "generated.parquet", self.videos)

    @cached_property
    def data(self) -> Path:
        """A data folder with a cube for each video. Players build the audience as they post."""
        maps = np.random.default_rng(0).random((70, 9, 16))
        with closing(open_database(self.folder / "data")) as database:
            for video in self.videos:
                Cubes(database).write(Cube.of(video.name, maps, "noise"))
        return self.folder / "data"

    @cached_property
    def database(self) -> Database:
        return self.enter_context(closing(open_database(self.data)))

    @contextmanager
    def redis(self, port: int | None = None) -> Iterator[Server]:
        command = ("redis-server", "--bind", "127.0.0.1", "--save", "", "--port")
        with self.serving(command, self.load_core, port) as server:
            yield server

    @contextmanager
    def cluster(self) -> Iterator[Server]:
        """Three shards of Redis Cluster, all on the load's core. Gives one of them."""
        with ExitStack() as stack:
            nodes = []
            for _ in range(3):
                own = (
                    "--cluster-port",
                    str(free_port()),
                    "--cluster-config-file",
                    secrets.token_hex(4),
                )
                command = (
                    "redis-server",
                    "--bind",
                    "127.0.0.1",
                    "--save",
                    "",
                    "--cluster-enabled",
                    "yes",
                )
                nodes.append(
                    stack.enter_context(self.serving((*command, *own, "--port"), self.load_core))
                )
            create = [
                "redis-cli",
                "--cluster",
                "create",
                *(f"127.0.0.1:{node.port}" for node in nodes),
            ]
            subprocess.run([*create, "--cluster-yes"], check=True, capture_output=True)
            time.sleep(2)  # a new cluster refuses writes for this long
            yield nodes[0]

    @contextmanager
    def foreview(self, redis: Server, database: str | None = None) -> Iterator[Server]:
        storage = ("--database", database) if database else ("--data", str(self.data))
        options = ("--redis", redis_url(redis), *storage, "--device", "cpu")
        with self.serving((*FOREVIEW, "serve", *options, "--drain-s", "0", "--port")) as server:
            yield server

    @contextmanager
    def serving(
        self, command: Sequence[str], core: int | None = None, port: int | None = None, **env: str
    ) -> Iterator[Server]:
        """Runs a command whose last argument is a port, until it is no longer needed."""
        port, log = port or free_port(), self.folder / "server.log"
        pinned = ("taskset", "-c", str(self.server_core if core is None else core), *command)
        with log.open("a") as file:
            environment = clean_environment() | env
            process = subprocess.Popen(
                [*pinned, str(port)], stdout=file, stderr=file, env=environment, cwd=self.folder
            )
        try:
            deadline = time.monotonic() + 60
            while not _listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ForeviewError(
                        f"{' '.join(command)} did not start:\n{log.read_text()[-2000:]}"
                    )
                time.sleep(0.01)
            yield Server(process, port)
        finally:
            process.terminate()
            process.wait(60)

    def wrk(
        self,
        target: Target,
        connections: int = CONNECTIONS,
        scripts: Sequence[Script] | None = None,
        sessions: int = SESSIONS,
        carry_on_from: int | None = None,
    ) -> tuple[float, float]:
        """Posts a second that were answered, and their median latency in milliseconds.

        Sessions are new, unless the run carries on from so many posts of an earlier one.
        """
        bodies = self.folder / "bodies.txt"
        bodies.write_bytes(b"\n".join(b"\t".join(s.bodies_P) for s in scripts or self.scripts))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{self.seconds}s", "--timeout", "10s"]
        command += ["-s", str(Path(__file__).with_name("posts.lua")), target.url, "--", str(bodies)]
        command += [target.path, str(sessions), str(int(target.session_in_body))]
        tag = secrets.token_hex(4) if carry_on_from is None else "kept"
        command += [tag, str(carry_on_from or 0)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        answered, median_ms = map(float, re.findall(r"result (\S+) (\S+)", output)[0])
        if not answered:
            raise ForeviewError(f"{target.url} answered no post:\n{output}")
        return answered, median_ms


def redis_url(redis: Server) -> str:
    return f"redis://127.0.0.1:{redis.port}"


def cpu_s(pid: int) -> float:
    """The CPU time of a process and its children, living or not."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # it has just ended
        return 0.0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_s, map(int, children)))


def clean_environment() -> dict[str, str]:
    """The user's own settings must not reach a benchmark's server."""
    return {k: v for k, v in os.environ.items() if not k.startswith("FOREVIEW_")} | _ONE_THREAD


def save_videos(path: Path, videos: Sequence[Video]) -> Path:
    traces = [(video.name, trace) for video in videos for trace in video.traces]
    lengths = [len(trace.t) for _, trace in traces]
    write_traces(
        path,
        np.repeat([name for name, _ in traces], lengths),
        np.repeat([trace.viewer for _, trace in traces], lengths),
        np.concatenate([trace.t for _, trace in traces]),
        np.concatenate([angles_quaternion(t.yaw_deg, t.pitch_deg) for _, t in traces]),
    )
    return path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
