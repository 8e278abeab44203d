"""Reading a request's body, up to a limit."""

from starlette.requests import ClientDisconnect, Request

from service.errors import Cause, Refusal


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    check_size(int(request.headers.get("content-length", 0)), limit)
    try:
        async for part in request.stream():
            body += part
            check_size(len(body), limit)
    except ClientDisconnect:
        raise Refusal(Cause.malformed, "the client left before the end of the body") from None
    return bytes(body)


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(Cause.too_large, f"the body is over the limit of {limit:,} bytes")
