"""What browsers load from the service: the client, and the live page that shows it at work."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, Response

_WEB = Path(__file__).parents[1] / "web"
# Not from `mimetypes`, whose answers depend on the machine: to many, .ts is a video.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".ts": "text/plain",
}
_HEADERS = {
    "cache-control": "no-cache",
    "content-security-policy": "default-src 'self'",
    "x-content-type-options": "nosniff",
}
_BETWEEN_MODULES = re.compile(rb'^(import|export) {[^}]*} from "\./.*\n', re.MULTILINE)


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for file in _WEB.rglob("*"):
        if file.suffix in _TYPES and file.parent != _WEB / "client":
            path = file.relative_to(_WEB).as_posix().removesuffix("index.html")
            router.add_api_route(f"/{path}", _sender(file), methods=["GET", "HEAD"])
    return router


def _whole_client() -> bytes:
    """Its modules joined, so that a page loads one file, and a copy of that file works alone."""
    modules = [_WEB / "foreview.js", *sorted((_WEB / "client").glob("*.js"))]
    return b"\n".join(_BETWEEN_MODULES.sub(b"", module.read_bytes()) for module in modules)


def _sender(file: Path) -> Callable[[], Awaitable[Response]]:
    body = _whole_client() if file == _WEB / "foreview.js" else file.read_bytes()

    async def send() -> Response:
        return Response(body, media_type=_TYPES[file.suffix], headers=_HEADERS)

    return send
