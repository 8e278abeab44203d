"""What browsers load from the service: the client, and the live page that shows it at work."""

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


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for file in _WEB.rglob("*"):
        if file.suffix in _TYPES:
            path = file.relative_to(_WEB).as_posix().removesuffix("index.html")
            router.add_api_route(f"/{path}", _sender(file), methods=["GET", "HEAD"])
    return router


def _sender(file: Path) -> Callable[[], Awaitable[Response]]:
    body = file.read_bytes()

    async def send() -> Response:
        return Response(body, media_type=_TYPES[file.suffix], headers=_HEADERS)

    return send
