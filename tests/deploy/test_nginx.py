"""The nginx site, in a real nginx before a running service."""

import json
import os
import re
import shutil
import signal
import ssl
from contextlib import closing, suppress
from http.client import HTTPSConnection
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.heads import poses
from tests.servers import Process, Service, certificate, eventually, free_port
from tests.service.test_stream import ask

SITE = Path(__file__).parents[2] / "deploy/nginx.conf"
KEY = "k" * 16
BODY = json.dumps({"poses": poses(0)})


class Nginx(Process):
    def __init__(self, folder, upstream_port):
        self.port, (cert, key) = free_port(), certificate(folder)
        self.tls = ssl.create_default_context(cafile=cert)
        site = SITE.read_text().replace("listen 443", f"listen 127.0.0.1:{self.port}")
        site, servers = re.subn(r"server [\d.]+:8000", f"server 127.0.0.1:{upstream_port}", site)
        assert servers == site.count("\n    server ")
        site = site.replace("/etc/ssl/foreview.pem", str(cert))
        site = site.replace("/etc/ssl/foreview.key", str(key))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        spare = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        main = "daemon off; master_process off; error_log stderr; pid nginx.pid; events {}"
        (folder / "nginx.conf").write_text(f"{main} http {{ {spare}\n{site} }}")
        nginx = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
        super().__init__([nginx, "-p", folder, "-c", "nginx.conf"], folder / "nginx.log")
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, self.log()
        with suppress(ConnectionError):
            return self.status("GET", "/")

    def status(self, method, path, body=None, **headers):
        """The path goes exactly as it is given."""
        with closing(HTTPSConnection("127.0.0.1", self.port, context=self.tls)) as link:
            link.request(method, path, body, headers)
            return link.getresponse().status


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    service = Service(folder, "--admin-key", KEY).ready()
    yield (nginx := Nginx(folder, service.port))
    nginx.stop(signal.SIGTERM)
    service.stop()


def test_players_get_through(nginx):
    assert nginx.status("GET", "/foreview.js") == 200
    assert nginx.status("POST", "/v1/sessions/a/predict", BODY) == 200
    # This post reuses the connection to the service, which could not decline an upgrade on it.
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    assert nginx.status("POST", "/v1/sessions/a/predict", BODY, **offer) == 200
    url = f"wss://127.0.0.1:{nginx.port}/v1/sessions/a/stream"
    with connect(url, ssl=nginx.tls, proxy=None) as stream:
        assert ask(stream, BODY)["used"] == ["motion"]


@pytest.mark.parametrize(
    "path",
    [
        "/metrics",
        "/admin/videos",
        "/admin/audiences/x/../../../v1/y",
        "/admin/audiences/x%2F..%2F..%2F..%2Fv1/y",
        "/admin/audiences/x/../../../foreview.js",
        "/v1/../admin/audiences/x",
        "/v1/%2e%2e/admin/audiences/x",
        "https://127.0.0.1/admin/audiences/x/../../../v1/y",
    ],
)
def test_nothing_else_does_even_with_the_key(nginx, path):
    for method in ("GET", "DELETE"):
        assert nginx.status(method, path, Authorization=f"Bearer {KEY}") == 404
