"""Real processes for tests: Foreview and Redis, each on a free loopback port."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import httpx
import redis
from prometheus_client.parser import text_string_to_metric_families

from loadtest.bench.rig import free_port


def eventually(check, seconds=20):
    """The first true result of `check`. The limit is for hangs, not for speed."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


class Process:
    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with log_path.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)

    def send(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGKILL):
        self.send(signal.SIGCONT)
        self.send(number)
        return self.process.wait(30)

    def log(self):
        return self.log_path.read_text()


class RedisServer(Process):
    def __init__(self, folder, *arguments, port=None, config=""):
        assert shutil.which("redis-server"), "the tests need redis-server; scripts/test installs it"
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        folder = folder / f"redis-{self.port}"
        folder.mkdir(exist_ok=True)
        (folder / "redis.conf").write_text(f'port {self.port}\nbind 127.0.0.1\nsave ""\n{config}')
        super().__init__(["redis-server", "./redis.conf", *arguments], folder / "log", cwd=folder)
        self.client = redis.Redis.from_url(self.url)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def stop(self, number=signal.SIGKILL):
        self.client.close()
        return super().stop(number)


class Service(Process):
    """`foreview serve`. Call `ready()` before use, so that several can start together."""

    def __init__(self, folder, *arguments, port=None, data=None, env=None, **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data = data or folder / "data"
        command = [sys.executable, "-m", "foreview", "serve", "--port", str(self.port)]
        command += ["--data", str(self.data), "--drain-s", "0", *map(str, arguments)]
        log_path = folder / f"foreview-{self.port}.log"
        super().__init__(command, log_path, env=os.environ | (env or {}), **options)
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)

    def ready(self):
        eventually(self._answers, 60)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def stop(self, number=signal.SIGKILL):
        self.http.close()
        return super().stop(number)

    def post(self, session, body, **options):
        # The standard encoder writes NaN, as some players' do.
        return self.http.post(
            f"/v1/sessions/{session}/predict", content=json.dumps(body), **options
        )

    def predict(self, session, poses, **fields):
        reply = self.post(session, {"poses": poses, **fields})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def viewers(self, video, position):
        query = {"video": video, "position": position}
        return self.http.get("/v1/audience", params=query).json()["viewers"]

    def stream_url(self, session):
        return f"ws://127.0.0.1:{self.port}/v1/sessions/{session}/stream"

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
