"""ASGI middleware before FastAPI: it checks origins, and admits streams."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.auth import Access
from service.api.stream import stream_session
from service.errors import ApiError, Cause
from service.telemetry import metrics

# What an allowed page from elsewhere may use.
_FOR_PAGES = ("/v1/", "/foreview.")
_PREFLIGHT = [
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"authorization, content-type"),
    (b"access-control-max-age", b"7200"),
]


class Gateway:
    def __init__(self, access: Access, app: ASGIApp) -> None:
        self._access, self._app = access, app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        cors = self._access.cors_headers(dict(scope["headers"]))
        if cors is None or (cors and not scope["path"].startswith(_FOR_PAGES)):
            message = "this origin is not allowed here: see --allow-origin"
            return await _refuse(scope, send, ApiError(Cause.forbidden, message))

        if scope["type"] == "websocket":
            if stream_session(scope["path"]) is None:
                return await _refuse(scope, send, ApiError(Cause.not_found, "no such stream"))
            await receive()
            await send({"type": "websocket.accept"})
            await receive()  # `Stream` takes the messages, so this is the end
            return None
        if cors and scope["method"] == "OPTIONS":
            return await _respond(send, 204, cors + _PREFLIGHT, b"")

        async def send_with_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *cors]
            await send(message)

        return await self._app(scope, receive, send_with_cors)


async def _respond(
    send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes
) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _refuse(scope: Scope, send: Send, refusal: ApiError) -> None:
    metrics.ERRORS[refusal.cause].inc()
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})  # before the handshake, this is a 403
    headers = [(b"content-type", b"application/json")]
    return await _respond(send, refusal.cause.status, headers, refusal.body())
