"""The shapes of replies and errors, for the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel, Field

from model.tiles.tiling import Kind
from service.errors import Cause


class Window(BaseModel):
    """The prediction for one span of media time."""

    start: float
    end: float
    yaw: float = Field(description="The likeliest direction: 0 at the frame's centre, + right.")
    pitch: float = Field(description="0 at the horizon, + up.")
    tiles: list[float] | None = Field(
        None, description="A grid's row-major from the top left; others in order. Unless declined."
    )
    quality: list[int] | None = Field(None, description="With `ladder`: each tile's place on it.")
    bitrate: float | None = Field(None, description="With `ladder`: what those qualities cost.")
    expected: float | None = Field(None, description="With `target`: what the plan reaches.")


class Reply(BaseModel):
    """The answer to a post."""

    model: str
    kind: Kind
    grid: tuple[int, int] | None = Field(description="Null with `srd` or `cube`.")
    used: list[Literal["motion", "content", "audience"]]
    history_s: float = Field(description="How much of the last second the model had.")
    degraded: bool = Field(description="Redis did not answer, so only this post's poses were used.")
    windows: list[Window]
    over_budget: bool | None = Field(
        None, description="With `ladder`: even the lowest qualities cost more than `budget`."
    )
    seq: int | float | None = None


class Fault(BaseModel):
    """Why a request was refused."""

    cause: str = Field(description="; ".join(f"`{c.name}`: {c.meaning}" for c in Cause))
    field: str | None
    message: str


class ErrorReply(BaseModel):
    """The body of every error."""

    error: Fault
    seq: int | float | None = None
