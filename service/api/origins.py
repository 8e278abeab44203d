"""Which web pages may use the service."""

import re
from collections.abc import Awaitable
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from service.api.messages import error_response
from service.errors import ApiError, Cause
from service.settings import Settings, is_loopback

# What an allowed page from elsewhere may use.
_FOR_PAGES = ("/v1/", "/foreview.")
_PREFLIGHT = {
    "access-control-allow-methods": "GET, POST",
    "access-control-allow-headers": "authorization, content-type, content-encoding",
    "access-control-max-age": "7200",
}


class OriginMiddleware:
    """CORS that refuses other origins outright. Starlette's would serve them, and only omit the
    headers, so any page could post poses or open a WebSocket."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._origins = {_as_browsers_send(origin).encode() for origin in settings.allow_origin}
        self._any_host = bool(settings.secret or settings.open)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        headers = dict(scope.get("headers", ()))
        origin = headers.get(b"origin")
        if origin is None or self._is_own_page(origin, headers.get(b"host", b"")):
            return self._app(scope, receive, send)

        if self._origins.isdisjoint((origin, b"*")) or not scope["path"].startswith(_FOR_PAGES):
            message = "this origin is not allowed here: see --allow-origin"
            refusal = error_response(ApiError(Cause.forbidden, message))
            # Closing a WebSocket before its handshake is a 403 too.
            refuse = WebSocketClose() if scope["type"] == "websocket" else refusal
            return refuse(scope, receive, send)

        async def send_with_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message["headers"],
                    (b"access-control-allow-origin", origin),
                    (b"access-control-expose-headers", b"retry-after"),
                    (b"vary", b"origin"),
                ]
            await send(message)

        app = Response(None, 204, _PREFLIGHT) if scope.get("method") == "OPTIONS" else self._app
        return app(scope, receive, send_with_cors)

    def _is_own_page(self, origin: bytes, host: bytes) -> bool:
        if origin.partition(b"://")[2] != host:
            return False
        # Any site can point a name of its own at 127.0.0.1, and so appear to be us.
        try:
            return self._any_host or is_loopback(urlsplit(origin.decode()).hostname or "")
        except ValueError:
            return False


def _as_browsers_send(origin: str) -> str:
    """In lower case, with no trailing slash, and without the scheme's default port."""
    origin = origin.lower().removesuffix("/")
    return re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin)
