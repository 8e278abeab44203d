"""The FastAPI application: probes, metrics, OpenAPI, and all the routes."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from model.errors import ForeviewError
from model.features import audience
from model.formats.cube import MAX_ID_LENGTH
from service import limits
from service.api import predict
from service.api.admin import admin_routes
from service.api.messages import error_response
from service.api.origins import OriginMiddleware
from service.api.pages import page_routes
from service.api.reply_schema import ErrorReply, Reply
from service.api.schema import json_schemas
from service.engine import Engine
from service.errors import ApiError, Cause
from service.storage.database import StorageError
from service.telemetry import metrics

_TOKEN = Security(HTTPBearer(scheme_name="token", bearerFormat="JWT", auto_error=False))
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "model": ErrorReply,
        "description": "; ".join(c.meaning for c in Cause if c.status == status).capitalize(),
    }
    for status in sorted({cause.status for cause in Cause} - {500})
}


class Health(BaseModel):
    """How the replica is, and what it serves."""

    status: str
    model: str
    device: str


class Audience(BaseModel):
    """Where a video's viewers looked in one second."""

    viewers: int = Field(description=f"0 where there are fewer than {audience.MIN_VIEWERS}.")
    tiles: list[float] | None = Field(description="The part of them in each tile of 16×9.")


def create_app(engine: Engine) -> FastAPI:
    # The offline variant serves the documentation page's scripts itself.
    app: FastAPI = FastAPIOffline(
        title="Foreview",
        summary="Viewport prediction for 360° video",
        version=version("foreview"),
        lifespan=lambda _: engine.running(),
        redoc_url=None,
        responses=_ERROR_RESPONSES,
        # Paths hold session ids, and even looking for an OpenTelemetry provider costs each post.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    posts = predict.post_routes(engine)
    app.routes.extend(posts)
    app.add_middleware(predict.Shortcut, posts)
    app.add_middleware(OriginMiddleware, engine.settings)
    app.include_router(_player_routes(engine))
    app.include_router(_probe_routes(engine))
    app.include_router(admin_routes(engine))
    app.include_router(page_routes())
    for kind in (ForeviewError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _handle_error)
    # FastAPI keeps the document that it makes, so what it does not know can be added.
    document = app.openapi()
    errors = document["paths"]["/v1/audience"]["get"]["responses"]
    document["paths"] = {predict.PATH: {"post": predict.operation(errors)}, **document["paths"]}
    document["components"]["schemas"] |= json_schemas(Reply)
    return app


def _player_routes(engine: Engine) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["players"])

    @router.get("/audience")
    async def audience_map(
        video: Annotated[str, Query(min_length=1, max_length=MAX_ID_LENGTH)],
        position: Annotated[float, Query(ge=0, le=limits.TIME_S)],
        token: Annotated[HTTPAuthorizationCredentials | None, _TOKEN],
    ) -> Audience:
        """Where a video's viewers looked in the second that holds `position`."""
        if grant := engine.auth.grant(token.credentials if token else None):
            grant.check(grant.session, video)
        cache = engine.cache_for(video)
        saliency = await cache.find(video, [(position, position)])
        if not cache.holds(video, position):
            raise ApiError(Cause.storage, "the database has not answered in time")
        (sums,) = audience.as_array([saliency.audience.get(int(position), audience.EMPTY_MAP)])
        if (viewers := int(audience.viewers(sums))) < audience.MIN_VIEWERS:
            return Audience(viewers=0, tiles=None)
        return Audience(viewers=viewers, tiles=(sums / sums.sum()).round(4).tolist())

    return router


def _probe_routes(engine: Engine) -> APIRouter:
    router = APIRouter(tags=["operators"])

    def health(status: str) -> Health:
        name, _, device = engine.models.current.labels
        return Health(status=status, model=name, device=device)

    @router.get("/healthz")
    async def healthz() -> Health:
        """The process is alive."""
        return health("alive")

    @router.get("/readyz", responses={503: {"model": Health, "description": "Shutting down"}})
    async def readyz(response: Response) -> Health:
        """The replica should get traffic. It stays ready without Redis, but not when stopping."""
        response.status_code = 503 if engine.draining else 200
        return health("stopping" if engine.draining else "ready")

    @router.get(
        "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def prometheus() -> Response:
        """Prometheus metrics."""
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


async def _handle_error(request: Request, error: Exception) -> Response:
    response = error_response(_as_api_error(error))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case StorageError() | OSError():
            return ApiError(Cause.storage, str(error))
        case HTTPException():
            causes = {404: Cause.not_found, 405: Cause.wrong_method}
            return ApiError(causes.get(error.status_code, Cause.malformed), error.detail)
        case RequestValidationError():
            fault = error.errors()[0]
            return ApiError(Cause.invalid, fault["msg"], str(fault["loc"][-1]))
        case _:
            return ApiError(Cause.invalid, str(error))
