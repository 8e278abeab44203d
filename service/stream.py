"""One WebSocket: the same posts and replies as over HTTP, as text messages.

uvicorn does the handshake, pings and closing. Messages go straight to the engine, one at a time.
"""

import time
from asyncio import BaseTransport, TimerHandle
from collections import deque
from time import perf_counter
from typing import Any

import orjson
from pydantic import BaseModel, Field, ValidationError
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import State

from service import metrics
from service.access import bearer
from service.engine import Engine
from service.errors import Refusal
from service.schema import read_seq

# A socket without a good token is closed after this long.
TOKEN_WAIT_S = 10.0
_POLICY_VIOLATION = 1008
# A socket gets this much parsed in a turn of the loop, so a flood waits in its own buffer.
_TURN_BYTES = 2048


class _Renewal(BaseModel, extra="forbid", strict=True):
    token: str = Field(max_length=4096)


def stream_session(path: str) -> str | None:
    """The session that a path streams, if it is a stream's."""
    middle = path.removeprefix("/v1/sessions/").removesuffix("/stream")
    return middle if f"/v1/sessions/{middle}/stream" == path else None


class Stream(WebSocketsSansIOProtocol):
    def __init__(self, engine: Engine, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._engine = engine
        self._session, self._token = "", bearer(None)
        self._unread = memoryview(b"")
        # The first is with the engine while `_busy`.
        self._messages: deque[tuple[bytes, float]] = deque()
        self._busy = self._held_back = self._stopping = False
        # The newest reply that a slow reader has no room for. Older ones are dropped.
        self._unsent: bytes | None = None
        self._token_check: TimerHandle | None = None

    def connection_made(self, transport: BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(0)
        metrics.STREAMS.inc()

    def start_keepalive(self) -> None:
        """The handshake has been accepted."""
        super().start_keepalive()
        self._session = stream_session(self.scope["path"]) or ""
        self._token = bearer(dict(self.scope["headers"]).get(b"authorization"))
        if self._engine.access.needs_token:
            self._token_check = self.loop.call_later(TOKEN_WAIT_S, self._check_token)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        metrics.STREAMS.dec()
        if self._token_check:
            self._token_check.cancel()

    def data_received(self, data: bytes) -> None:
        if not self._busy and len(data) <= _TURN_BYTES:
            super().data_received(data)
        else:
            self._unread, self._held_back = memoryview(data), True
            self.transport.pause_reading()
        self._advance()

    def send_receive_event_to_app(self) -> None:
        frames, self.frames = self.frames, []
        if self.handshake_complete and not self.close_sent:
            self._messages.append((b"".join(frames), perf_counter()))

    def answer(self, reply: bytes) -> None:
        metrics.STREAM_SECONDS.observe(perf_counter() - self._messages[0][1])
        self._finish(reply)

    def refuse(self, refusal: Refusal) -> None:
        """A message that is no good as a post may be a token."""
        message = self._messages[0][0]
        try:
            token = _Renewal.model_validate_json(message).token.encode()
            expires = self._expiry(token)
            self._token = token
            return self._finish(orjson.dumps({"token": "accepted", "expires": expires}))
        except ValidationError:
            pass
        except Refusal as bad_token:
            refusal = bad_token
        metrics.ERRORS[refusal.cause].inc()
        return self._finish(refusal.body(read_seq(message)))

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unsent:
            self._write(self._unsent)

    def shutdown(self) -> None:
        """A post that has been accepted is answered first."""
        self._stopping = True
        if not self._busy:
            super().shutdown()

    def _advance(self) -> None:
        if self._busy:
            return
        closing = self.transport.is_closing()
        if self._stopping and not closing:
            super().shutdown()
        elif self._messages:
            self._busy = True
            self._engine.submit(self._session, self._messages[0][0], self._token, self)
        elif self._unread and not closing:
            turn, self._unread = self._unread[:_TURN_BYTES], self._unread[_TURN_BYTES:]
            super().data_received(bytes(turn))
            self.loop.call_soon(self._advance)
        elif self._held_back and not closing:
            self._held_back = False
            self.transport.resume_reading()

    def _finish(self, reply: bytes) -> None:
        self._messages.popleft()
        self._busy = False
        self._write(reply)
        if self._messages or self._held_back or self._stopping:
            self.loop.call_soon(self._advance)

    def _write(self, reply: bytes) -> None:
        self._unsent = None if self.writable.is_set() else reply
        if not self._unsent and self.conn.state is State.OPEN and not self.transport.is_closing():
            self.conn.send_text(reply)
            self.transport.write(b"".join(self.conn.data_to_send()))

    def _expiry(self, token: bytes | None) -> float | None:
        """Raises `Refusal` unless the token is good for this session, or none is needed."""
        if grant := self._engine.access.grant(token):
            grant.check(self._session, None)
        return grant.expires if grant else None

    def _check_token(self) -> None:
        try:
            wait_s = (self._expiry(self._token) or 0) - time.time() + TOKEN_WAIT_S
            self._token_check = self.loop.call_later(wait_s, self._check_token)
        except Refusal:
            self.conn.fail(_POLICY_VIOLATION, "no valid token")
            self.handle_parser_exception()
