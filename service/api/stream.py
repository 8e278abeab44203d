"""One WebSocket: the same posts and replies as over HTTP, as text messages.

uvicorn does the handshake, pings and closing. Messages go straight to the engine, one at a time.
"""

import time
from asyncio import BaseTransport, Handle, TimerHandle
from time import perf_counter
from typing import Any

import orjson
from pydantic import BaseModel, Field, ValidationError
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import State

from service.api.auth import bearer
from service.api.frames import first_frame, text_frame
from service.api.schema import Seq, read_seq
from service.engine import Engine
from service.errors import ApiError
from service.telemetry import metrics

# A socket without a good token is closed after this long.
TOKEN_WAIT_S = 10.0
_POLICY_VIOLATION = 1008


class _Renewal(BaseModel, extra="forbid", strict=True):
    token: str = Field(max_length=4096)
    seq: Seq | None = None


def stream_session(path: str) -> str | None:
    """The session that a path streams, if it is a stream's."""
    middle = path.removeprefix("/v1/sessions/").removesuffix("/stream")
    return middle if f"/v1/sessions/{middle}/stream" == path else None


class Stream(WebSocketsSansIOProtocol):
    def __init__(self, engine: Engine, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._engine = engine
        self._session, self._token = "", bearer(None)
        self._unread = bytearray()
        # The message that is with the engine.
        self._message: bytes | None = None
        self._arrived = 0.0
        self._next_turn: Handle | None = None
        self._held_back = self._stopping = False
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
        if not self.handshake_initiated:
            return super().data_received(data)
        self._unread += data
        return self._advance()

    def send_receive_event_to_app(self) -> None:
        frames, self.frames = self.frames, []
        self._submit(b"".join(frames))

    def answer(self, reply: bytes) -> None:
        metrics.STREAM_SECONDS.observe(perf_counter() - self._arrived)
        self._finish(reply)

    def refuse(self, refusal: ApiError) -> None:
        """A message that is no good as a post may be a token."""
        message = self._message or b""
        try:
            renewal = _Renewal.model_validate_json(message)
            expires = self._expiry(token := renewal.token.encode())
            self._token = token
            accepted = {"token": "accepted", "expires": expires}
            return self._finish(orjson.dumps(renewal.model_dump(exclude_none=True) | accepted))
        except ValidationError:
            pass
        except ApiError as bad_token:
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
        if self._message is None:
            super().shutdown()

    def _advance(self) -> None:
        """Takes one frame in a turn of the loop, so that a flood waits in its own buffer."""
        if self.transport.is_closing():
            return None
        if self._message is not None:
            return self._hold_back(True)
        if self._stopping:
            return super().shutdown()
        size, message = first_frame(self._unread, self.config.ws_max_size)
        # In the middle of a fragmented message, a plain one is an error for `websockets` to name.
        if message is not None and not self.frames:
            self._submit(message)
        elif size:
            super().data_received(bytes(self._unread[:size]))
        del self._unread[:size]
        self._hold_back(more := bool(size and self._unread))
        if more and self._message is None:
            self._advance_soon()
        return None

    def _advance_soon(self) -> None:
        if self._next_turn:
            self._next_turn.cancel()
        self._next_turn = self.loop.call_soon(self._advance)

    def _hold_back(self, hold: bool) -> None:
        if hold != self._held_back and not self.transport.is_closing():
            self._held_back = hold
            (self.transport.pause_reading if hold else self.transport.resume_reading)()

    def _submit(self, message: bytes) -> None:
        if self.handshake_complete and not self.close_sent:
            self._message, self._arrived = message, perf_counter()
            self._engine.submit(self._session, message, self._token, self)

    def _finish(self, reply: bytes) -> None:
        self._message = None
        self._write(reply)
        if self._held_back or self._stopping:
            self._advance_soon()

    def _write(self, reply: bytes) -> None:
        self._unsent = None if self.writable.is_set() else reply
        if not self._unsent and self.conn.state is State.OPEN and not self.transport.is_closing():
            self.transport.write(text_frame(reply))

    def _expiry(self, token: bytes | None) -> float | None:
        """Raises `ApiError` unless the token is good for this session, or none is needed."""
        if grant := self._engine.access.grant(token):
            grant.check(self._session, None)
        return grant.expires if grant else None

    def _check_token(self) -> None:
        try:
            wait_s = (self._expiry(self._token) or 0) - time.time() + TOKEN_WAIT_S
            self._token_check = self.loop.call_later(wait_s, self._check_token)
        except ApiError:
            self.conn.fail(_POLICY_VIOLATION, "no valid token")
            self.handle_parser_exception()
