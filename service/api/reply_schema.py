"""Replies and errors."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct
from pydantic import BaseModel, Field

from model.tiles.tiling import Kind
from service.api.schema import about
from service.errors import Cause

Input: TypeAlias = Literal["motion", "content", "audience"]
# msgspec lists the choices of a `Literal`, but some client generators need their type too.
_TEXT = Meta(extra_json_schema={"type": "string"})


class Window(Struct, omit_defaults=True, gc=False):
    """The prediction for one span of media time."""

    start: float
    end: float
    yaw: Annotated[float, about("The likeliest direction: 0 at the frame's centre, + right.")]
    pitch: Annotated[float, about("0 at the horizon, + up.")]
    tiles: Annotated[
        list[float] | None,
        about("A grid's row-major from the top left; others in order. Unless declined."),
    ] = None
    quality: Annotated[list[int] | None, about("With `ladder`: each tile's place on it.")] = None
    bitrate: Annotated[float | None, about("With `ladder`: what those qualities cost.")] = None
    expected: Annotated[float | None, about("With `target`: what the plan reaches.")] = None


class Reply(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The answer to a post."""

    seq: int | float | None = None
    model: str
    kind: Annotated[Kind, _TEXT]
    grid: Annotated[tuple[int, int] | None, about("Null with `srd` or `cube`.")]
    degraded: Annotated[bool, about("Redis did not answer, so only this post's poses were used.")]
    used: list[Annotated[Input, _TEXT]]
    history_s: Annotated[float, about("How much of the last second the model had.")]
    windows: list[Window]
    over_budget: Annotated[
        bool | None, about("With `ladder`: even the lowest qualities cost more than `budget`.")
    ] = None


class Fault(BaseModel):
    """Why a request was refused."""

    cause: str = Field(description="; ".join(f"`{c.name}`: {c.meaning}" for c in Cause))
    field: str | None
    message: str


class ErrorReply(BaseModel):
    """The body of every error."""

    error: Fault
    seq: int | float | None = None
