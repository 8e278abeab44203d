"""The predict route as FastAPI sees it: for the OpenAPI document, and for unusual posts."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from time import perf_counter
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from service import limits
from service.api.auth import bearer
from service.api.bodies import read_body
from service.api.reply_schema import Reply
from service.api.schema import PostTwin, read_seq
from service.engine import Engine
from service.errors import ApiError
from service.telemetry import metrics

Token = Annotated[
    HTTPAuthorizationCredentials | None,
    Security(HTTPBearer(scheme_name="token", bearerFormat="JWT", auto_error=False)),
]


def predict_route(engine: Engine) -> APIRouter:
    class EngineRoute(APIRoute):
        """The engine parses the body, so that every transport refuses a post in the same words."""

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            return partial(_answer, engine)

    router = APIRouter(tags=["players"], route_class=EngineRoute)

    @router.post("/v1/sessions/{id}/predict", response_model=Reply)
    async def predict(
        id: Annotated[str, Path(max_length=limits.SESSION_ID_LENGTH, examples=["viewer-1"])],
        post: PostTwin,
        token: Token,
    ) -> None:
        """Adds poses to a session, and says where its viewer will look.

        The same request and reply travel as text messages over `WS /v1/sessions/{id}/stream`.
        """

    return router


class _Waiter:
    def __init__(self) -> None:
        self.outcome: asyncio.Queue[bytes | ApiError] = asyncio.Queue()

    def answer(self, reply: bytes) -> None:
        self.outcome.put_nowait(reply)

    def refuse(self, refusal: ApiError) -> None:
        self.outcome.put_nowait(refusal)


async def _answer(engine: Engine, request: Request) -> Response:
    arrived, waiter = perf_counter(), _Waiter()
    body = await read_body(request, limits.BODY_BYTES)
    token = bearer(request.headers.get("authorization", "").encode("latin-1"))
    engine.submit(request.path_params["id"], body, token, waiter)
    if isinstance(outcome := await waiter.outcome.get(), ApiError):
        return refusal_response(outcome, read_seq(body))
    metrics.HTTP_SECONDS.observe(perf_counter() - arrived)
    return Response(outcome, media_type="application/json")


def refusal_response(refusal: ApiError, seq: float | None = None) -> Response:
    metrics.ERRORS[refusal.cause].inc()
    response = Response(refusal.body(seq), refusal.cause.status, media_type="application/json")
    response.raw_headers += refusal.headers()
    return response
