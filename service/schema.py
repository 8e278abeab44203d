"""The predict request and its reply. The OpenAPI document is made from these."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator, with_config
from typing_extensions import TypedDict

from model.cubes import MAX_ID_LENGTH
from model.errors import first_fault
from model.layouts import CUBE_FACES, MAX_COLUMNS, MAX_RECTANGLES, MAX_ROWS, Layout, tile_count
from model.sphere import Axes
from model.tiling import Kind
from model.windows import DEFAULT_WINDOWS_W2
from service import limits
from service.errors import Cause, Refusal
from service.srd import Srd, rectangles

_STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
_SHAPES_THE_REPLY = frozenset({"windows", "grid", "srd", "cube", "ladder", "budget"})

Seconds = Annotated[float, Field(ge=-limits.TIME_S, le=limits.TIME_S)]
Position = Annotated[float, Field(ge=0, le=limits.TIME_S)]
VideoId = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
Degrees = Annotated[float, Field(ge=limits.FOV_DEG[0], le=limits.FOV_DEG[1])]
Grid = tuple[Annotated[int, Field(ge=1, le=MAX_COLUMNS)], Annotated[int, Field(ge=1, le=MAX_ROWS)]]
Seq = Annotated[int, Field(ge=-(2**53), le=2**53)] | Annotated[float, Field(allow_inf_nan=False)]
Bitrate = Annotated[float, Field(ge=1, le=limits.BITRATE)]
Rates = Annotated[tuple[Bitrate, ...], Field(min_length=1, max_length=limits.QUALITIES)]
Ladder = Rates | Annotated[tuple[Rates, ...], Field(min_length=1, max_length=limits.REPLY_VALUES)]

EXAMPLE = {
    "video": "rhinos",
    "position": 41.2,
    "poses": [
        {"t": 913.367, "x": 0, "y": -0.259, "z": 0, "w": 0.966},
        {"t": 913.400, "x": 0, "y": -0.267, "z": 0, "w": 0.964},
    ],
}


@with_config(_STRICT)
class Pose(TypedDict):
    """The head's rotation as a unit quaternion, at `t` seconds on the player's own steady clock."""

    t: Seconds
    x: float
    y: float
    z: float
    w: float


class Post(BaseModel):
    """What the head has done since the last post, and what the player wants to know."""

    model_config = ConfigDict(**_STRICT, json_schema_extra={"examples": [EXAMPLE]})  # type: ignore[list-item]

    poses: list[Pose] = Field(min_length=1, max_length=limits.POSES)
    video: VideoId | None = Field(None, description="Names the saliency to use and to learn.")
    position: Position = Field(
        0.0, description="Media time at the newest pose. Required with `video` or `windows`."
    )
    rate: float = Field(1.0, ge=0, le=limits.RATE, description="Playback speed; 0 is paused.")
    windows: (
        Annotated[list[tuple[Seconds, Seconds]], Field(min_length=1, max_length=limits.WINDOWS)]
        | None
    ) = Field(None, description="[start, end] in media time. Default: the next five seconds.")
    kind: Kind = Field(
        "visible",
        description="`visible`: chance that some of the tile is in view. `share`: expected part of "
        "the screen that it fills. `center`: chance that it holds the view's centre.",
    )
    grid: Grid = Field((16, 9), description="Columns and rows of the equirectangular frame.")
    srd: Annotated[tuple[Srd, ...], Field(min_length=1, max_length=MAX_RECTANGLES)] | None = Field(
        None, description="In place of `grid`: each tile as [x, y, w, h, W, H], or its MPD value."
    )
    cube: bool = Field(False, description=f"In place of `grid`: the faces {', '.join(CUBE_FACES)}.")
    ladder: Ladder | None = Field(
        None,
        description="Asks for a quality plan: rising bits a second, one list for every tile or a "
        "list for each.",
    )
    budget: float | None = Field(
        None, ge=0, le=limits.BITRATE, description="Bits a second for all tiles, with `ladder`."
    )
    fov: tuple[Degrees, Degrees] = Field((100, 90), description="Horizontal and vertical degrees.")
    learn: bool = Field(True, description="Whether these poses count toward the audience.")
    seq: Seq | None = Field(None, description="Echoed by the reply or the error.")
    axes: Axes = Field("webxr", description="The convention of the quaternions.")
    yaw_offset: float = Field(
        0.0, ge=-360, le=360, description="The yaw, in degrees, that the identity pose faces."
    )

    @property
    def layout(self) -> Layout:
        return rectangles(self.srd) if self.srd else "cube" if self.cube else self.grid

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.__pydantic_fields_set__
        if "position" not in given and (self.video or self.windows):
            raise Refusal(Cause.invalid, "required with `video` or `windows`", "position")
        if not given.isdisjoint(_SHAPES_THE_REPLY):
            self._check_reply()
        return self

    def _check_reply(self) -> None:
        for index, (start, end) in enumerate(self.windows or ()):
            if end < start:
                raise Refusal(Cause.invalid, "ends before it starts", f"windows[{index}]")
        if bool(self.srd) + self.cube + ("grid" in self.model_fields_set) > 1:
            raise Refusal(Cause.invalid, "give only one of `grid`, `srd` and `cube`", "grid")
        values = len(self.windows or DEFAULT_WINDOWS_W2) * tile_count(self.layout)
        if values > limits.REPLY_VALUES:
            raise Refusal(
                Cause.invalid,
                f"these tiles and windows make {values:,} values, "
                f"over the limit of {limits.REPLY_VALUES:,} a reply",
                "grid",
            )
        if self.ladder or self.budget is not None:
            self._check_plan()

    def _check_plan(self) -> None:
        if self.ladder is None or self.budget is None:
            missing = "budget" if self.ladder else "ladder"
            raise Refusal(Cause.invalid, "a quality plan needs both `ladder` and `budget`", missing)
        ladders, tiles = len(per_tile(self.ladder)), tile_count(self.layout)
        if ladders not in (1, tiles):
            raise Refusal(Cause.invalid, f"there are {ladders} ladders for {tiles} tiles", "ladder")


@lru_cache(maxsize=64)
def per_tile(ladder: Ladder) -> tuple[Rates, ...]:
    """Each tile's bitrates, or the one list that serves them all."""
    ladders = ladder if isinstance(ladder[0], tuple) else (ladder,)
    if any(low >= high for rates in ladders for low, high in pairwise(rates)):
        raise Refusal(Cause.invalid, "bitrates must rise from the lowest quality", "ladder")
    return ladders


class Window(BaseModel):
    start: float
    end: float
    yaw: float = Field(description="The likeliest direction: 0 at the frame's centre, + right.")
    pitch: float = Field(description="0 at the horizon, + up.")
    tiles: list[float] = Field(description="A grid's row-major from the top left; others in order.")
    quality: list[int] | None = Field(None, description="With `ladder`: each tile's place on it.")
    bitrate: float | None = Field(None, description="With `ladder`: what those qualities cost.")


class Reply(BaseModel):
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
    seq: Seq | None = None


class Fault(BaseModel):
    cause: str = Field(description="; ".join(f"`{c.name}`: {c.meaning}" for c in Cause))
    field: str | None
    message: str


class ErrorReply(BaseModel):
    error: Fault
    seq: Seq | None = None


class _Numbered(BaseModel, strict=True):
    seq: Seq | None = None


_validate: Callable[[bytes], Post] = Post.__pydantic_validator__.validate_json


def parse_post(body: bytes) -> Post:
    try:
        return _validate(body)
    except ValidationError as error:
        field, message = first_fault(error)
        cause = Cause.malformed if message.startswith("Invalid JSON") else Cause.invalid
        raise Refusal(cause, message, field or None) from None


def read_seq(body: bytes) -> float | None:
    """The `seq` of a request that is refused, if it has a good one."""
    with suppress(ValidationError):
        return _Numbered.model_validate_json(body).seq
    return None
