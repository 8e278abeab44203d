"""The express lane for posts over HTTP: from uvicorn's parser straight to the engine and back.

ASGI and FastAPI would cost more than the prediction. Only a plain post takes this lane. Anything
else (chunked, pipelined, oversized, or from a forbidden origin) goes the usual way, to the same
engine.
"""

import re
from asyncio import Event, Transport
from time import perf_counter
from typing import Any
from urllib.parse import unquote

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from service.api.auth import bearer
from service.api.schema import read_seq
from service.engine import Engine
from service.errors import ApiError
from service.telemetry import metrics

_ROUTE = re.compile(rb"/v1/sessions/([!-.0->@-~]+)/predict")  # any id without a / or a ?
_RESPONSE = b"%bcontent-type: application/json\r\ncontent-length: %d\r\n%b\r\n%b"


class ExpressHttp(HttpToolsProtocol):
    def __init__(self, engine: Engine, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.engine = engine
        self._running: RequestResponseCycle | None = None
        self._reading: _Exchange | None = None

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(None)

    def _watch(self, cycle: object) -> None:
        """One slow timer for a connection, where uvicorn would set one for each request."""
        self._watching = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle, cycle)

    def _close_if_idle(self, earlier: object) -> None:
        cycle: Any = self.cycle
        # An operator's upload may take its time. Anything else is by now idle, or has stalled.
        usual = self._running if cycle is self._running else None
        uploading = (
            usual and not usual.response_complete and usual.scope["path"].startswith("/admin/")
        )
        if cycle is earlier and not uploading:
            self.transport.abort()
        else:
            self._watch(cycle)

    def handle_websocket_upgrade(self) -> None:
        self._watching.cancel()
        super().handle_websocket_upgrade()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def connection_lost(self, exc: Exception | None) -> None:
        # Of pipelined requests, uvicorn tells only the last, and the one under way would then fail.
        if self._running:
            self._running.disconnected = True
        self._watching.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self.url, self.headers = b"", []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        parser, headers = self.parser, dict(self.headers)
        if (
            (route := _ROUTE.fullmatch(self.url))
            and parser.get_method() == b"POST"
            and (self.cycle is None or self.cycle.response_complete)
            and 0 < int(headers.get(b"content-length", 0)) <= HIGH_WATER_LIMIT
            and not (b"expect" in headers or self.flow.write_paused or parser.should_upgrade())
            and (cors := self.engine.access.cors_headers(headers)) is not None
        ):
            keep_alive = parser.should_keep_alive() and parser.get_http_version() == "1.1"
            token = bearer(headers.get(b"authorization"))
            self._reading = _Exchange(self, unquote(route[1].decode()), token, cors, keep_alive)
            self.cycle = self._reading  # type: ignore[assignment]
        else:
            self._hand_over()

    def _hand_over(self) -> None:
        """Tells uvicorn what it has missed of a request that goes the usual way."""
        url, headers = self.url, self.headers
        super().on_message_begin()
        super().on_url(url)
        for header in headers:
            super().on_header(*header)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._reading:
            self._reading.body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if exchange := self._reading:
            self._reading = None
            self.engine.submit(exchange.session, exchange.body, exchange.token, exchange)
        else:
            super().on_message_complete()


class _Exchange:
    """One post. It stands where uvicorn keeps its own request, and has the fields that it reads."""

    body = b""
    response_started = response_complete = disconnected = False
    message_event = Event()  # uvicorn sets it, and nothing waits for it

    def __init__(
        self,
        connection: ExpressHttp,
        session: str,
        token: bytes | None,
        headers: list[tuple[bytes, bytes]],
        keep_alive: bool,
    ) -> None:
        self.session, self.token, self.keep_alive = session, token, keep_alive
        self._connection, self._headers, self._arrived = connection, headers, perf_counter()

    def answer(self, reply: bytes) -> None:
        self._respond(200, self._headers, reply)
        metrics.HTTP_SECONDS.observe(perf_counter() - self._arrived)

    def refuse(self, refusal: ApiError) -> None:
        metrics.ERRORS[refusal.cause].inc()
        body = refusal.body(read_seq(self.body))
        self._respond(refusal.cause.status, self._headers + refusal.headers(), body)

    def _respond(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        connection = self._connection
        self.response_started = self.response_complete = True
        if connection.transport.is_closing():
            return
        closing = connection.engine.draining or not self.keep_alive
        lines = b"".join([b"%b: %b\r\n" % header for header in headers]) if headers else b""
        lines += b"connection: close\r\n" if closing else b""
        connection.transport.write(_RESPONSE % (STATUS_LINE[status], len(body), lines, body))
        if closing:
            connection.transport.close()
        elif connection.pipeline:
            connection.on_response_complete()
