"""Real processes for tests: Foreview and Redis, each on a free loopback port."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import msgspec
import redis
from prometheus_client.parser import text_string_to_metric_families

from loadtest.bench.rig import free_port
from service.api.reply_schema import Reply


def eventually(check, seconds=20):
    """The first true result of `check`. The limit is for hangs, not for speed."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


def storage_flag(storage):
    return "--database" if isinstance(storage, str) else "--data", str(storage)


def certificate(folder):
    """The paths of a self-signed certificate for 127.0.0.1, and of its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *more], check=True, capture_output=True)
    return cert, key


class Relay:
    """A TCP proxy to a loopback port, which delays what the server sends, or holds all back."""

    def __init__(self, folder, port, delay_s=0.0):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self._sockets = self._listener.getsockname()[1], [self._listener]
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self._accept, args=(port, delay_s), daemon=True).start()

    def _accept(self, port, delay_s):
        with suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                self._sockets.append(far := socket.create_connection(("127.0.0.1", port)))
                for way in ((near, far, 0), (far, near, delay_s)):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _copy(self, source, sink, delay_s):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(delay_s)
                self.flowing.wait()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def stop(self):
        self.flowing.set()
        for each in self._sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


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


def as_documented(reply):
    """The reply without any field that its schema lacks. A wrong type raises."""
    return json.loads(msgspec.json.encode(msgspec.convert(reply, Reply)))


class Service(Process):
    """`foreview serve`. Call `ready()` before use, so that several can start together.

    `patch` is Python to run in the process before it starts.
    """

    def __init__(self, folder, *arguments, port=None, data=None, env=None, patch=None, **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data = data or folder / "data"
        command = [sys.executable, "-m", "foreview", "serve", "--port", str(self.port)]
        command += [
            *(() if "FOREVIEW_DATABASE" in (env or {}) else storage_flag(self.data)),
            "--drain-s",
            "0",
            *map(str, arguments),
        ]
        log_path = folder / f"foreview-{self.port}.log"
        env = os.environ | (env or {})
        env["TMPDIR"] = str(folder)  # a killed service cannot remove its temporary folder
        if patch:
            (folder / "sitecustomize.py").write_text(patch)
            env["PYTHONPATH"] = os.pathsep.join([str(folder), *sys.path])
        super().__init__(command, log_path, env=env, **options)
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
        return self.http.get("/v1/audience", params=query).json().get("viewers")

    def megabytes(self):
        """The most memory that the process has held."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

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
