"""One WebSocket: the same posts and replies as over HTTP, as text messages."""

import asyncio
import time
from contextlib import suppress
from time import perf_counter

import orjson
from pydantic import BaseModel, Field, ValidationError
from starlette.types import Receive, Send

from service import limits, metrics
from service.engine import Engine
from service.errors import Cause, Refusal
from service.schema import read_seq

# A socket without a good token is closed after this long.
TOKEN_WAIT_S = 10.0
_POLICY_VIOLATION = 1008


class _Renewal(BaseModel, extra="forbid", strict=True):
    token: str = Field(max_length=4096)


class Stream:
    def __init__(
        self, engine: Engine, session: str, token: bytes | None, receive: Receive, send: Send
    ) -> None:
        self._engine, self._session, self._token = engine, session, token
        self._receive, self._send = receive, send
        # The newest reply that has not been sent. A slow reader's older ones are dropped.
        self._newest = b""
        self._ready = asyncio.Event()

    async def run(self) -> None:
        await self._receive()
        await self._send({"type": "websocket.accept"})
        metrics.STREAMS.inc()
        tasks = [asyncio.create_task(self._write())]
        if self._engine.access.needs_token:
            tasks.append(asyncio.create_task(self._close_without_token()))
        try:
            await self._read()
        finally:
            metrics.STREAMS.dec()
            for task in tasks:
                task.cancel()
            # A write to a client that has gone fails, and that is no news.
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self) -> None:
        """One post at a time, so a flood waits in its own socket."""
        engine = self._engine
        while (message := await self._receive())["type"] == "websocket.receive":
            arrived, body = perf_counter(), message.get("text") or message.get("bytes") or ""
            try:
                if len(body) > limits.BODY_BYTES:
                    body = ""
                    text = f"the message is over the limit of {limits.BODY_BYTES:,} bytes"
                    raise Refusal(Cause.too_large, text)
                reply = await engine.answer(self._session, body, engine.access.grant(self._token))
                metrics.STREAM_SECONDS.observe(perf_counter() - arrived)
            except Refusal as refusal:
                reply = self._renew_or_refuse(body, refusal)
                await asyncio.sleep(0)  # lets the last reply out, and other sockets in
            self._newest = reply
            self._ready.set()

    def _renew_or_refuse(self, body: str | bytes, refusal: Refusal) -> bytes:
        """A message that is no good as a post may be a token."""
        try:
            token = _Renewal.model_validate_json(body).token.encode()
            if grant := self._engine.access.grant(token):
                grant.check(self._session, None)
            self._token = token
            return orjson.dumps({"token": "accepted", "expires": grant and grant.expires})
        except ValidationError:
            pass
        except Refusal as bad_token:
            refusal = bad_token
        metrics.ERRORS[refusal.cause].inc()
        return refusal.body(read_seq(body))

    async def _write(self) -> None:
        while True:
            await self._ready.wait()
            self._ready.clear()
            await self._send({"type": "websocket.send", "text": self._newest.decode()})

    async def _close_without_token(self) -> None:
        with suppress(Refusal):
            await asyncio.sleep(TOKEN_WAIT_S)
            while grant := self._engine.access.grant(self._token):
                grant.check(self._session, None)
                await asyncio.sleep(grant.expires - time.time() + TOKEN_WAIT_S)
        await self._send(
            {"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": "no valid token"}
        )
