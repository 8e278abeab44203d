"""Reading a request's body, up to a limit, and writing an error."""

import zlib

from starlette.responses import Response
from starlette.types import Receive

from service.errors import ApiError, Cause
from service.telemetry import metrics

_GZIP_WBITS = 16 + zlib.MAX_WBITS
_NO_UPGRADE = (
    "a request with a body can offer an upgrade only as the first on its connection: use HTTP/1.1, "
    "as Java's HttpClient does with .version(HttpClient.Version.HTTP_1_1)"
)


async def read_body(headers: dict[bytes, bytes], receive: Receive, limit: int) -> bytes:
    """The limit holds for a gzipped body both as it is sent and unpacked."""
    check_size(int(headers.get(b"content-length", 0)), limit)
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ApiError(Cause.malformed, "the client left before the end of the body")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        check_size(len(body), limit)
    if not body and b"upgrade" in headers:
        raise ApiError(Cause.malformed, _NO_UPGRADE)  # the parser has dropped the body
    encoding = headers.get(b"content-encoding", b"identity").lower()
    return bytes(body) if encoding == b"identity" else _unpack(body, encoding, limit)


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ApiError(Cause.too_large, f"the body is over the limit of {limit:,} bytes")


def error_response(error: ApiError, seq: float | None = None) -> Response:
    metrics.ERRORS[error.cause].inc()
    return Response(error.body(seq), error.cause.status, error.headers(), "application/json")


def _unpack(body: bytearray, encoding: bytes, limit: int) -> bytes:
    if encoding != b"gzip":
        raise ApiError(Cause.malformed, "Content-Encoding must be gzip, or left out")
    try:
        unpacked = zlib.decompressobj(_GZIP_WBITS).decompress(body, limit + 1)
    except zlib.error as error:
        raise ApiError(Cause.malformed, f"the body is not gzip: {error}") from None
    check_size(len(unpacked), limit)
    return unpacked
