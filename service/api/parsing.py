"""From a body to a `Post`, or to an error that names the field at fault in JSON's terms."""

import re
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

import msgspec
from pydantic_core import from_json

from service import limits
from service.api.schema import Post, json_schemas
from service.errors import ApiError, Cause

_decode = msgspec.json.Decoder(Post).decode
_FIELDS = json_schemas()["Post"]["properties"]
# msgspec's words, and ours. They are replaced in this order.
_WORDING = {
    r"`(array|str)` of length >= (\d+)": r"a length of at least \2",
    r"`(array|str)` of length <= (\d+)": r"a length of at most \2",
    r" >= ": " greater than or equal to ",
    r" <= ": " less than or equal to ",
    r"\.0$": "",
    r"\bfloat\b": "number",
    r"\bint\b": "integer",
    r"\bstr\b": "string",
    r"\bbool\b": "boolean",
    r"Number out of range": "Expected a finite number",
    r"`": "",
}


def parse_post(body: bytes) -> Post:
    try:
        return _decode(body.removeprefix(BOM_UTF8))
    except (msgspec.MsgspecError, UnicodeError) as error:
        _read_json(body)
        raise _invalid(body, error) from None


def read_seq(body: bytes) -> float | None:
    """The `seq` of a request that is refused, if it has a good one."""
    with suppress(ApiError, LookupError, TypeError):
        seq: float = _read_json(body)["seq"]
        if type(seq) in (int, float) and abs(seq) <= 2**53:
            return seq
    return None


def _read_json(body: bytes) -> Any:
    """Takes NaN and Infinity too, which some players' encoders write."""
    try:
        return from_json(body.removeprefix(BOM_UTF8))
    except ValueError as error:
        hint = "; gzip needs the header Content-Encoding: gzip" * body.startswith(b"\x1f\x8b")
        raise ApiError(Cause.malformed, f"Invalid JSON: {error}{hint}") from None


def _invalid(body: bytes, error: Exception) -> ApiError:
    if not isinstance(error, msgspec.ValidationError):
        # msgspec stops at NaN without naming the field, but names that of too large a number.
        try:
            _decode(re.sub(rb"NaN|Infinity", b"1e999", body.removeprefix(BOM_UTF8)))
        except (msgspec.MsgspecError, UnicodeError) as named:
            error = named
    message, path = str(error), ""
    if located := re.fullmatch(r"(?s)(.*) - at `\$([\w.\[\]]*)`", message):
        message, path = located.groups()
    # A time past the limit comes from `Date.now()`, or from a finer clock still.
    if f" <= {limits.TIME_S:.0f}" in message and path.startswith(
        (".poses", ".position", ".windows")
    ):
        return ApiError(Cause.milliseconds, "must be in seconds, not milliseconds", path[1:])
    if keyed := re.fullmatch(r"(?s)Object .*?(unknown|required) field `(.*)`", message):
        message = "Unknown field" if keyed[1] == "unknown" else "Field required"
        path += "." + keyed[2]
    elif message.startswith("Invalid enum value"):
        field = _FIELDS[path[1:]]
        choices = [word for way in field.get("anyOf", [field]) for word in way.get("enum", ())]
        message = "Expected one of " + ", ".join(map(str, choices))
    for theirs, ours in _WORDING.items():
        message = re.sub(theirs, ours, message)
    return ApiError(Cause.invalid, message, path[1:101] or None)
