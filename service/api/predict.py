"""`POST /v1/sessions/{id}/predict`."""

from fastapi import APIRouter, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope, Send

from service import limits
from service.api.auth import bearer
from service.api.messages import error_response, read_body
from service.api.parsing import read_seq
from service.api.reply_schema import Reply
from service.engine import Engine
from service.errors import ApiError

TOKEN = Security(HTTPBearer(scheme_name="token", bearerFormat="JWT", auto_error=False))
_ID = {"type": "string", "minLength": 1, "maxLength": limits.SESSION_ID_LENGTH}
_OPENAPI = {
    "parameters": [
        {"name": "id", "in": "path", "required": True, "schema": _ID, "example": "viewer-1"}
    ],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Post"}}},
    },
}


class _DirectRoute(APIRoute):
    """Hands the request straight to its endpoint. Solving dependencies would cost about as much as
    a prediction, so on such a route they only feed the OpenAPI document."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in (self.methods or ()):
            return await super().handle(scope, receive, send)  # which refuses it
        response: Response = await self.endpoint(Request(scope, receive))
        return await response(scope, receive, send)


def add_predict_route(router: APIRouter, engine: Engine) -> None:
    async def predict(request: Request) -> Response:
        """Adds poses to a session, and says where its viewer will look.

        The same request and reply travel as text messages over `WS /v1/sessions/{id}/stream`.
        """
        body = await read_body(request, limits.BODY_BYTES)
        token = bearer(dict(request.scope["headers"]).get(b"authorization", b""))
        try:
            reply = await engine.predict(request.path_params["id"], body, token, "http")
        except ApiError as error:
            return error_response(error, read_seq(body))
        return Response(reply, media_type="application/json")

    router.add_api_route(
        "/v1/sessions/{id:path}/predict",
        predict,
        methods=["POST"],
        tags=["players"],
        response_model=Reply,
        dependencies=[TOKEN],
        openapi_extra=_OPENAPI,
        route_class_override=_DirectRoute,
    )
