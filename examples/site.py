"""Serves the page and its video, beside a Foreview of its own."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from examples.encoder import MANIFEST
from model.errors import ForeviewError

HOST = "127.0.0.1"
_HERE = Path(__file__).parent
_KEPT = ("FOREVIEW_MODEL", "FOREVIEW_DEVICE")
_PACKAGES = ("dashjs", "mediabunny", "three")


def install_packages() -> None:
    if all((_HERE / "node_modules" / name).is_dir() for name in _PACKAGES):
        return
    if not (npm := shutil.which("npm")):
        raise ForeviewError(f"the page needs {', '.join(_PACKAGES)}: install Node.js and npm")
    flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    if subprocess.run([npm, "install", *flags], cwd=_HERE).returncode:
        raise ForeviewError(f"npm could not install {', '.join(_PACKAGES)}")


@contextmanager
def own_service(port: int, data: Path, page_port: int | None = None) -> Iterator[str]:
    """Starts Foreview, and gives its address once it answers."""
    command = [sys.executable, "-m", "foreview", "serve", "--host", HOST, "--drain-s", "0"]
    command += ["--port", str(port), "--data", str(data)]
    for host in (HOST, "localhost") if page_port else ():
        command += ["--allow-origin", f"http://{host}:{page_port}"]
    # Settings meant for a real service, such as its database, must not reach this one.
    env = {k: v for k, v in os.environ.items() if k in _KEPT or not k.startswith("FOREVIEW_")}
    with subprocess.Popen(command, env=env) as service:
        try:
            wait_until_serving(service, port, "/readyz")
            yield f"http://{HOST}:{port}"
        finally:
            service.terminate()


def wait_until_serving(server: subprocess.Popen[bytes], port: int, path: str) -> None:
    while server.poll() is None:
        with suppress(OSError), closing(HTTPConnection(HOST, port, timeout=5)) as link:
            link.request("GET", path)
            if link.getresponse().status == HTTPStatus.OK:
                return
        time.sleep(0.1)
    raise ForeviewError(f"the server for port {port} could not start")


def create_site(media: Path, config: Mapping[str, object]) -> FastAPI:
    # A new address for each run, so that no cache can answer with an earlier run's video.
    prefix = f"/media/{secrets.token_hex(4)}"
    site = FastAPI(openapi_url=None, telemetry={"auto_configure": False})

    @site.middleware("http")
    async def set_caching(
        request: Request, respond: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await respond(request)
        lasting = request.url.path.startswith(prefix)
        response.headers["cache-control"] = "max-age=86400, immutable" if lasting else "no-cache"
        return response

    site.add_api_route("/config.json", lambda: {**config, "mpd": f"{prefix}/{MANIFEST}"})
    site.mount(prefix, StaticFiles(directory=media))
    site.mount("/node_modules", StaticFiles(directory=_HERE / "node_modules"))
    # A copy of the client, so that the video starts even while the service is down.
    site.mount("/client", StaticFiles(packages=[("service", "web")]))
    site.mount("/", StaticFiles(directory=_HERE / "page", html=True))
    return site
