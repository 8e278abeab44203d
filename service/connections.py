"""What uvicorn has no setting for: closing silent connections, and declining offers of HTTP/2."""

import asyncio
import gc
import itertools
from typing import Any, cast

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service import limits

# A closed WebSocket leaves 8 kB in reference cycles. Only a full collection frees them, and that
# pauses the worker, so it is run by their count and seldom otherwise.
_WEBSOCKETS_A_COLLECTION = 5000
_websockets = itertools.count(1)


class HttpConnection(asyncio.Protocol):
    """Passes a connection's events on to one of uvicorn's protocols, and closes it if it is silent.

    uvicorn times only the pause between two requests, so a client that stopped before or during one
    would hold its socket for good. This class uses nothing but asyncio's own interface.
    """

    def __init__(self, **uvicorn_arguments: Any) -> None:
        self._arguments = uvicorn_arguments
        self._http: asyncio.Protocol | None = None
        self._heard = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._close_if_silent()

    def data_received(self, data: bytes) -> None:
        self._heard = True
        if self._http is None:
            # Java's HttpClient offers HTTP/2 in this way. The quicker parser would drop the body.
            parser = H11Protocol if b"\nupgrade: h2c" in data.lower() else HttpToolsProtocol
            self._http = cast(asyncio.Protocol, parser(**self._arguments))
            self._http.connection_made(self._transport)
        self._http.data_received(data)
        if self._is_upgraded():
            self._timer.cancel()  # which would hold on to the HTTP parser
            if next(_websockets) % _WEBSOCKETS_A_COLLECTION == 0:
                gc.collect()

    def pause_writing(self) -> None:
        if self._http:
            self._http.pause_writing()

    def resume_writing(self) -> None:
        if self._http:
            self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self._http:
            self._http.connection_lost(exc)

    def _is_upgraded(self) -> bool:
        return self._transport.get_protocol() is not self

    def _close_if_silent(self) -> None:
        # A WebSocket has a protocol of its own, which keeps watch with pings.
        if self._transport.is_closing() or self._is_upgraded():
            return
        heard, self._heard = self._heard, False
        self._timer = asyncio.get_running_loop().call_later(limits.IDLE_S, self._close_if_silent)
        if not heard:
            self._transport.abort()
