"""The ASGI entry. It checks origins, serves posts itself, and hands the rest to FastAPI.

Posts skip FastAPI's routing and dependencies, which would cost more than the prediction.
"""

from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import limits, metrics
from service.access import bearer
from service.engine import Engine
from service.errors import Cause, Refusal
from service.schema import read_seq
from service.stream import Stream

_SESSIONS, _PREDICT, _STREAM = "/v1/sessions/", "/predict", "/stream"
# What an allowed page from elsewhere may use.
_FOR_PAGES = ("/v1/", "/foreview.")
_JSON = (b"content-type", b"application/json")
_PREFLIGHT = [
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"authorization, content-type"),
    (b"access-control-max-age", b"7200"),
]


class Gateway:
    def __init__(self, engine: Engine, app: ASGIApp) -> None:
        self._engine, self._access, self._app = engine, engine.access, app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        path, headers = scope["path"], dict(scope["headers"])
        origin = headers.get(b"origin")
        if origin is not None and not self._access.is_own_page(origin, headers.get(b"host", b"")):
            if not (self._access.allows(origin) and path.startswith(_FOR_PAGES)):
                refusal = Refusal(
                    Cause.forbidden, "this origin is not allowed here: see --allow-origin"
                )
                return await _refuse(scope, send, refusal)
            send = _with_cors(send, origin)
            if scope.get("method") == "OPTIONS":
                return await _respond(send, 204, _PREFLIGHT, b"")

        token = bearer(headers.get(b"authorization"))
        if scope["type"] == "websocket":
            if not (path.startswith(_SESSIONS) and path.endswith(_STREAM)):
                return await _refuse(scope, send, Refusal(Cause.not_found, "no such stream"))
            session = path[len(_SESSIONS) : -len(_STREAM)]
            return await Stream(self._engine, session, token, receive, send).run()
        if not (
            scope["method"] == "POST" and path.endswith(_PREDICT) and path.startswith(_SESSIONS)
        ):
            return await self._app(scope, receive, send)

        arrived, body = perf_counter(), b""
        try:
            body = await read_body(receive, headers.get(b"content-length"), limits.BODY_BYTES)
            session = path[len(_SESSIONS) : -len(_PREDICT)]
            reply = await self._engine.answer(session, body, self._access.grant(token))
        except Refusal as refusal:
            return await _refuse(scope, send, refusal, read_seq(body))
        await _respond(send, 200, [_JSON, (b"content-length", b"%d" % len(reply))], reply)
        return metrics.HTTP_SECONDS.observe(perf_counter() - arrived)


async def read_body(receive: Receive, declared: bytes | None, limit: int) -> bytes:
    parts, size = [], 0
    while size <= limit and int(declared or 0) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(Cause.malformed, "the client left before the end of the body")
        parts.append(message["body"])
        size += len(parts[-1])
        if size <= limit and not message.get("more_body"):
            return b"".join(parts)
    raise Refusal(Cause.too_large, f"the body is over the limit of {limit:,} bytes")


async def _respond(
    send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes
) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _refuse(scope: Scope, send: Send, refusal: Refusal, seq: float | None = None) -> None:
    metrics.ERRORS[refusal.cause].inc()
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})  # before the handshake, this is a 403
    body = refusal.body(seq)
    headers = [_JSON, (b"content-length", b"%d" % len(body)), *refusal.headers()]
    return await _respond(send, refusal.cause.status, headers, body)


def _with_cors(send: Send, origin: bytes) -> Send:
    added = [
        (b"access-control-allow-origin", origin),
        (b"access-control-expose-headers", b"retry-after"),
        (b"vary", b"origin"),
    ]

    async def send_with_cors(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *added]
        await send(message)

    return send_with_cors
