"""The routes of posts: `POST /v1/sessions/{id}/predict`, and its WebSocket.

FastAPI's own work on a request would cost as much as a prediction, so these are plain ASGI.
"""

from collections.abc import Awaitable, Sequence
from typing import Any

from starlette.routing import Match, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from service import limits
from service.api.auth import bearer
from service.api.messages import error_response, read_body
from service.api.parsing import read_seq
from service.api.stream import Stream
from service.engine import Engine
from service.errors import ApiError

PATH = "/v1/sessions/{id}/predict"
_JSON = (b"content-type", b"application/json")


def post_routes(engine: Engine) -> list[Route | WebSocketRoute]:
    async def stream(socket: WebSocket) -> None:
        await Stream(engine, socket, socket.path_params["id"]).run()

    return [
        Route("/v1/sessions/{id:path}/predict", _Predict(engine), methods=["POST"]),
        WebSocketRoute("/v1/sessions/{id}/stream", stream),
    ]


class _Predict:
    """Answers a post over HTTP."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, body = dict(scope["headers"]), b""
        try:
            body = await read_body(headers, receive, limits.BODY_BYTES)
            token = bearer(headers.get(b"authorization", b""))
            reply = await self._engine.predict(scope["path_params"]["id"], body, token, "http")
        except ApiError as error:
            return await error_response(error, read_seq(body))(scope, receive, send)
        length = (b"content-length", b"%d" % len(reply))
        await send({"type": "http.response.start", "status": 200, "headers": [length, _JSON]})
        return await send({"type": "http.response.body", "body": reply})


class Shortcut:
    """As the innermost middleware, it takes these routes past FastAPI's inner layers and router."""

    def __init__(self, app: ASGIApp, routes: Sequence[Route | WebSocketRoute]) -> None:
        self._app, self._routes = app, routes

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        for route in self._routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found)
                return route.app(scope, receive, send)
        return self._app(scope, receive, send)


def operation(error_responses: dict[str, Any]) -> dict[str, Any]:
    """The route, as the OpenAPI document describes it."""

    def body(schema: str) -> dict[str, Any]:
        return {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}

    id_schema = {"type": "string", "minLength": 1, "maxLength": limits.SESSION_ID_LENGTH}
    return {
        "tags": ["players"],
        "summary": "Predict",
        "description": (
            "Adds poses to a session, and says where its viewer will look.\n\nThe same request and "
            "reply travel as text messages over `WS /v1/sessions/{id}/stream`."
        ),
        "operationId": "predict_v1_sessions__id__predict_post",
        "security": [{"token": []}],
        "parameters": [
            {
                "name": "id",
                "in": "path",
                "required": True,
                "schema": id_schema,
                "example": "viewer-1",
            }
        ],
        "requestBody": {"required": True, "content": body("Post")},
        "responses": error_responses | {"200": {"description": "OK", "content": body("Reply")}},
    }
