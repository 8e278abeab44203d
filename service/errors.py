"""Why a request was refused, as the client and the metrics are told."""

from enum import Enum

import orjson

from model.errors import ForeviewError


class Cause(Enum):
    """Each has its HTTP status. The names are the `cause` of replies and of the errors metric."""

    malformed = 400, "the body is not JSON"
    unauthorized = 401, "the token or key is missing, wrong or expired"
    forbidden = 403, "the origin, session or video is not allowed"
    not_found = 404, "there is no such thing"
    wrong_method = 405, "the route does not take this method"
    too_large = 413, "the body is over its limit"
    invalid = 422, "a field is missing, unknown or out of range"
    quaternion = 422, "a pose is not a rotation"
    milliseconds = 422, "times look like milliseconds"
    internal = 500, "a fault of the service"
    overloaded = 503, "the service has no room for the request now"
    storage = 507, "the database cannot be read or written"

    def __init__(self, status: int, meaning: str) -> None:
        self.status, self.meaning = status, meaning


class ApiError(ForeviewError):
    """An error that is told to the client, with its cause and the field at fault."""

    def __init__(self, cause: Cause, message: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.cause, self.field = cause, field

    def body(self, seq: float | None = None) -> bytes:
        error = {"cause": self.cause.name, "field": self.field, "message": str(self)}
        return orjson.dumps({"error": error} | ({} if seq is None else {"seq": seq}))

    def headers(self) -> dict[str, str]:
        if self.cause is Cause.overloaded:
            return {"retry-after": "1"}
        return {"www-authenticate": "Bearer"} if self.cause is Cause.unauthorized else {}
