"""Reading a request's body, up to a limit."""

from starlette.requests import ClientDisconnect, Request

from service.errors import ApiError, Cause


async def read_body(request: Request, limit: int) -> bytes:
    if "upgrade" in request.headers and "upgrade" in request.headers.get("connection", "").lower():
        # The parser drops such a request's body.
        raise ApiError(Cause.malformed, "a request with a body cannot ask to upgrade: use HTTP/1.1")
    body = bytearray()
    check_size(int(request.headers.get("content-length", 0)), limit)
    try:
        async for part in request.stream():
            body += part
            check_size(len(body), limit)
    except ClientDisconnect:
        raise ApiError(Cause.malformed, "the client left before the end of the body") from None
    return bytes(body)


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ApiError(Cause.too_large, f"the body is over the limit of {limit:,} bytes")
