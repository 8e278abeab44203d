"""`WS /v1/sessions/{id}/stream`: the same posts and replies as over HTTP, as text messages."""

import asyncio
import time
from contextlib import suppress

import msgspec
from fastapi import WebSocket, WebSocketDisconnect, status

from service import limits
from service.api.auth import bearer
from service.api.messages import check_size
from service.api.parsing import read_seq
from service.engine import Engine
from service.errors import ApiError
from service.telemetry import metrics

# A socket without a good token is closed after this long.
_TOKEN_WAIT_S = 10.0
# A message that is no good post waits for no batch. This pause keeps a flood of them in its turn.
_PAUSE_S = 0.005


class _Renewal(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A message that carries a token, since browsers cannot set a WebSocket's headers."""

    token: str
    seq: int | float | None = None


def _read_renewal(body: bytes) -> _Renewal | None:
    try:
        return msgspec.json.decode(body, type=_Renewal)
    except (msgspec.MsgspecError, UnicodeError):
        return None


class Stream:
    """One socket. Its messages are answered one at a time, and a second task sends the replies."""

    def __init__(self, engine: Engine, socket: WebSocket, session: str) -> None:
        self._engine, self._socket, self._session = engine, socket, session
        self._token: str | None = None
        self._token_deadline = asyncio.timeout(_TOKEN_WAIT_S if engine.auth.needs_token else None)
        # A slow reader must not hold up its own posts, so a newer reply replaces an unsent one.
        self._unsent = b""
        self._has_unsent = asyncio.Event()

    async def run(self) -> None:
        await self._socket.accept()
        with metrics.STREAMS.track_inprogress(), suppress(WebSocketDisconnect):
            await self._run()

    async def _run(self) -> None:
        sending = asyncio.create_task(self._send_replies())
        try:
            async with self._token_deadline:
                self._token = bearer(dict(self._socket.headers.raw).get(b"authorization", b""))
                with suppress(ApiError):
                    self._accept_token(self._token)
                await self._answer_messages()
        except TimeoutError:
            await self._socket.close(status.WS_1008_POLICY_VIOLATION, "no valid token")
        finally:
            sending.cancel()

    async def _answer_messages(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            body = message.get("bytes") or (message.get("text") or "").encode()
            try:
                self._unsent = await self._answer(body)
            except ApiError as error:
                metrics.ERRORS[error.cause].inc()
                await asyncio.sleep(_PAUSE_S)
                self._unsent = error.body(read_seq(body))
            self._has_unsent.set()

    async def _answer(self, body: bytes) -> bytes:
        check_size(len(body), limits.BODY_BYTES)
        if b'"token"' in body and (renewal := _read_renewal(body)):
            accepted = {"token": "accepted", "expires": self._accept_token(renewal.token)}
            await asyncio.sleep(_PAUSE_S)
            return msgspec.json.encode(msgspec.to_builtins(renewal) | accepted)
        return await self._engine.predict(self._session, body, self._token, "websocket")

    def _accept_token(self, token: str | None) -> float | None:
        """Uses the token from now on, if it is good for this session. Returns when it expires."""
        if (grant := self._engine.auth.grant(token)) is None:
            return None
        grant.check(self._session, None)
        self._token, left_s = token, grant.expires - time.time()
        self._token_deadline.reschedule(asyncio.get_running_loop().time() + left_s + _TOKEN_WAIT_S)
        return grant.expires

    async def _send_replies(self) -> None:
        # uvicorn raises RuntimeError for a socket that it is closing by itself.
        with suppress(WebSocketDisconnect, RuntimeError):
            while await self._has_unsent.wait():
                self._has_unsent.clear()
                await self._socket.send_text(self._unsent.decode())
