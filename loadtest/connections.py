"""One player's connection, over HTTP or a WebSocket, at the least cost to the generator."""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias, cast
from urllib.parse import urlsplit

import httptools
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from model.errors import ForeviewError

Transport: TypeAlias = Literal["http", "websocket"]
# Is given a post's due time and `seq`, its error or None, and the reply.
OnReply: TypeAlias = Callable[["Connection", float, int, str | None, bytes], None]

_SEQ, _CAUSE = re.compile(rb'"seq": ?(\d+)'), re.compile(rb'"cause": ?"(\w{1,20})"')


@dataclass(frozen=True)
class Target:
    """The server to load, and how to post to it."""

    url: str
    transport: Transport = "http"
    path: str = "/v1/sessions/{session}/predict"
    # For servers whose routes are fixed.
    session_in_body: bool = False
    # Makes a session's token for a video.
    token: Callable[[str, str], str] | None = None


class Connection(asyncio.Protocol):
    """Posts are sent when they are due, whether or not earlier ones have been answered."""

    _transport: asyncio.Transport

    def __init__(self, player: int, on_reply: OnReply) -> None:
        self.player, self._on_reply = player, on_reply
        self.waiting: deque[tuple[float, int]] = deque()
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.lost = False

    def encode(self, body: bytes) -> bytes:
        raise NotImplementedError

    def send(self, body: bytes, seq: int, due: float) -> None:
        self.waiting.append((due, seq))
        if self.lost:
            self.fail("disconnected")
        else:
            self._transport.write(self.encode(body))

    def fail(self, error: str) -> None:
        while self.waiting:
            self._on_reply(self, *self.waiting.popleft(), error, b"")

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        if not self.ready.done():
            self.ready.set_exception(ConnectionResetError("the server closed the connection"))
        self.fail("disconnected")


class _Http(Connection):
    """Posts on one kept-alive connection."""

    def __init__(self, player: int, on_reply: OnReply, head: str, opening: bytes) -> None:
        super().__init__(player, on_reply)
        self._head, self._opening = head.encode(), opening
        self._parser, self._body = httptools.HttpResponseParser(self), b""
        self.ready.set_result(None)

    def encode(self, body: bytes) -> bytes:
        body = self._opening + body[1:]
        return b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        status, body, self._body = self._parser.get_status_code(), self._body, b""
        if self.waiting:
            error = None if status == 200 else _cause(body) or f"HTTP {status}"
            self._on_reply(self, *self.waiting.popleft(), error, body)


class _WebSocket(Connection):
    """Posts as text messages."""

    def __init__(self, player: int, on_reply: OnReply, url: str, token: str | None) -> None:
        super().__init__(player, on_reply)
        self._protocol, self._token = ClientProtocol(parse_uri(url)), token

    def encode(self, body: bytes) -> bytes:
        return _frame(body)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        request = self._protocol.connect()
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        self._protocol.send_request(request)
        self._transport.writelines(self._protocol.data_to_send())

    def data_received(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if not isinstance(event, Frame):
                if refused := self._protocol.handshake_exc:
                    return self.ready.set_exception(ConnectionRefusedError(str(refused)))
                self.ready.set_result(None)
            elif event.opcode is Opcode.TEXT:
                self._answered(bytes(event.data))
            else:
                self._transport.writelines(self._protocol.data_to_send())
        return None

    def _answered(self, reply: bytes) -> None:
        seq = int(found[1]) if (found := _SEQ.search(reply)) else None
        # A reply may stand for earlier ones that the server dropped as stale.
        while self.waiting and seq not in (None, self.waiting[0][1]):
            self._on_reply(self, *self.waiting.popleft(), "superseded", b"")
        if self.waiting:
            error = _cause(reply) if reply.startswith(b'{"error"') else None
            self._on_reply(self, *self.waiting.popleft(), error, reply)


async def connect(
    target: Target, player: int, session: str, video: str, on_reply: OnReply
) -> Connection:
    url = urlsplit(target.url)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ForeviewError(f"{target.url} must start with http:// or https://")
    secure, path = url.scheme == "https", url.path.rstrip("/") + target.path.format(session=session)
    token = target.token(session, video) if target.token else None

    def protocol() -> Connection:
        if target.transport == "websocket":
            stream = f"ws{'s' * secure}://{url.netloc}{path.removesuffix('predict')}stream"
            return _WebSocket(player, on_reply, stream, token)
        head = f"POST {path} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Type: application/json\r\n"
        head += f"Authorization: Bearer {token}\r\n" if token else ""
        opening = b'{"session":"%b",' % session.encode() if target.session_in_body else b"{"
        return _Http(player, on_reply, head, opening)

    try:
        async with asyncio.timeout(10):
            _, connection = await asyncio.get_running_loop().create_connection(
                protocol, url.hostname, url.port or (443 if secure else 80), ssl=secure or None
            )
            await connection.ready
    except OSError as error:
        raise ForeviewError(
            f"cannot connect to {target.url}: {str(error) or 'timed out'}"
        ) from None
    return connection


@cache
def _frame(body: bytes) -> bytes:
    return Frame(Opcode.TEXT, body).serialize(mask=True)


def _cause(reply: bytes) -> str | None:
    return found[1].decode() if (found := _CAUSE.search(reply)) else None
