"""The predict request: its fields, and the rules between them."""

import math
from functools import cache, lru_cache
from itertools import pairwise
from typing import Annotated, Any, cast

from msgspec import Meta, Struct, json

from model.formats.cube import MAX_ID_LENGTH
from model.sphere import Axes, is_sideways
from model.tiles.frames import Frame, Projection, Stereo
from model.tiles.layouts import (
    CUBE_FACES,
    MAX_COLUMNS,
    MAX_RECTANGLES,
    MAX_ROWS,
    Layout,
    tile_count,
)
from model.tiles.tiling import Kind
from model.tiles.windows import DEFAULT_WINDOWS_W2
from service import limits
from service.api.srd import Srd, rectangles
from service.errors import ApiError, Cause

Seconds = Annotated[float, Meta(ge=-limits.TIME_S, le=limits.TIME_S)]
Position = Annotated[float, Meta(ge=0, le=limits.TIME_S)]
VideoId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Windows = Annotated[list[tuple[Seconds, Seconds]], Meta(max_length=limits.WINDOWS)]
Degrees = Annotated[float, Meta(ge=limits.FOV_DEG[0], le=limits.FOV_DEG[1])]
Grid = tuple[Annotated[int, Meta(ge=1, le=MAX_COLUMNS)], Annotated[int, Meta(ge=1, le=MAX_ROWS)]]
Srds = Annotated[tuple[Srd, ...], Meta(min_length=1, max_length=MAX_RECTANGLES)]
Target = Annotated[float, Meta(ge=0, le=1)]
Bitrate = Annotated[float, Meta(ge=0, le=limits.BITRATE)]
Rates = Annotated[tuple[Bitrate, ...], Meta(min_length=1, max_length=limits.QUALITIES)]
Ladder = Annotated[tuple[Bitrate | Rates, ...], Meta(min_length=1, max_length=limits.REPLY_VALUES)]
Sizes = list[list[Annotated[float, Meta(ge=0, le=limits.SEGMENT_BYTES)]]]

_DEFAULT_GRID = (16, 9)
_SHORTEST_SEGMENT_S = 0.001
_frame = cache(Frame)

EXAMPLE = {
    "video": "rhinos",
    "position": 41.2,
    "poses": [
        {"t": 913.367, "x": 0, "y": -0.259, "z": 0, "w": 0.966},
        {"t": 913.400, "x": 0, "y": -0.267, "z": 0, "w": 0.964},
    ],
}


def about(description: str) -> Meta:
    return Meta(description=description)


class Pose(Struct, forbid_unknown_fields=True, gc=False):
    """The head's rotation as a unit quaternion, at `t` seconds on the player's own steady clock."""

    t: Seconds
    x: float
    y: float
    z: float
    w: float


class Post(Struct, forbid_unknown_fields=True, gc=False):
    """What the head has done since the last post, and what the player wants to know."""

    poses: Annotated[list[Pose], Meta(min_length=1, max_length=limits.POSES)]
    video: Annotated[VideoId | None, about("Names the saliency to use and to learn.")] = None
    # JSON cannot hold NaN, so it marks a position that was left out.
    position: Annotated[
        Position, about("Media time at the newest pose. Required with `video` or `windows`.")
    ] = math.nan
    rate: Annotated[float, Meta(ge=0, le=limits.RATE), about("Playback speed; 0 is paused.")] = 1.0
    windows: Annotated[
        Windows | None,
        about("[start, end] in media time; `[]` only adds poses. Default: the next five seconds."),
    ] = None
    kind: Annotated[
        Kind,
        about(
            "`visible`: chance that some of the tile is in view. `share`: expected part of "
            "the screen that it fills. `center`: chance that it holds the view's centre."
        ),
    ] = "visible"
    tiles: Annotated[bool, about("Whether the reply holds the tiles' probabilities.")] = True
    grid: Annotated[Grid, about("Columns and rows of the frame.")] = _DEFAULT_GRID
    srd: Annotated[
        Srds | None,
        about("In place of `grid`: each tile as [x, y, w, h, W, H], or its MPD value."),
    ] = None
    cube: Annotated[bool, about(f"In place of `grid`: the faces {', '.join(CUBE_FACES)}.")] = False
    projection: Annotated[
        Projection, about("Of the frame that `grid` or `srd` cuts. `cubemap` is OMAF's.")
    ] = "equirectangular"
    stereo: Annotated[Stereo, about("How that frame holds the two eyes.")] = "mono"
    ladder: Annotated[
        Ladder | None,
        about(
            "Asks for a quality plan: rising bits a second, one list for every tile or a list "
            "for each. A first bitrate of 0 lets a tile be skipped over a base layer."
        ),
    ] = None
    target: Annotated[
        Target | None,
        about("With `ladder`: the picture to expect, from all-lowest (0) to all-best (1)."),
    ] = None
    budget: Annotated[
        Bitrate | None, about("With `ladder`: the most bits a second for all tiles.")
    ] = None
    sizes: Annotated[
        list[Sizes | None] | None,
        about("For each window, null or its segments' bytes for each tile and quality."),
    ] = None
    fov: Annotated[tuple[Degrees, Degrees], about("Horizontal and vertical degrees.")] = (100, 90)
    learn: Annotated[bool, about("Whether these poses count toward the audience.")] = True
    seq: Annotated[int | float | None, about("Echoed by the reply or the error.")] = None
    axes: Annotated[Axes, about("The convention of the quaternions.")] = "webxr"
    yaw_offset: Annotated[
        float, Meta(ge=-360, le=360), about("The yaw, in degrees, that the identity pose faces.")
    ] = 0.0

    @property
    def layout(self) -> Layout:
        return rectangles(self.srd) if self.srd else "cube" if self.cube else self.grid

    @property
    def window_count(self) -> int:
        return len(DEFAULT_WINDOWS_W2 if self.windows is None else self.windows)

    @property
    def frame(self) -> Frame:
        return _frame(self.projection, self.stereo)

    @property
    def upright_fov(self) -> tuple[float, float]:
        """`fov` along the horizon and across it, by the newest pose's nearest quarter turn."""
        first, last = self.poses[0], self.poses[-1]
        pose = last if last.t >= first.t else first
        return (
            self.fov[::-1] if is_sideways(pose.x, pose.y, pose.z, pose.w, self.axes) else self.fov
        )

    def __post_init__(self) -> None:
        if math.isnan(self.position):
            if self.video or self.windows:
                raise ApiError(Cause.invalid, "required with `video` or `windows`", "position")
            self.position = 0.0
        if self.windows or self.srd or self.grid != _DEFAULT_GRID:
            self._check_reply()
        if self.fov[0] <= math.pi and self.fov[1] <= math.pi:
            raise ApiError(Cause.invalid, "must be in degrees, but looks like radians", "fov[0]")
        if self.projection != "equirectangular" or self.stereo != "mono":
            self._check_frame()
        if self.ladder or self.budget is not None or self.target is not None or self.sizes:
            self._check_plan()

    def _check_reply(self) -> None:
        for index, (start, end) in enumerate(self.windows or ()):
            if end < start:
                raise ApiError(Cause.invalid, "ends before it starts", f"windows[{index}]")
        if bool(self.srd) + self.cube + (self.grid != _DEFAULT_GRID) > 1:
            raise ApiError(Cause.invalid, "give only one of `grid`, `srd` and `cube`", "grid")
        values = max(self.window_count, 1) * tile_count(self.layout)
        if values > limits.REPLY_VALUES:
            raise ApiError(
                Cause.invalid,
                f"these tiles and windows make {values:,} values, "
                f"over the limit of {limits.REPLY_VALUES:,} a reply",
                "grid",
            )

    def _check_frame(self) -> None:
        if self.cube:
            message = "has no frame: use `grid` or `srd` with `projection` and `stereo`"
            raise ApiError(Cause.invalid, message, "cube")
        if tile_count(self.layout) > MAX_RECTANGLES:
            message = f"with `projection` or `stereo`, the limit is {MAX_RECTANGLES} tiles"
            raise ApiError(Cause.invalid, message, "grid")

    def _check_plan(self) -> None:
        if self.ladder is None or (self.budget is None and self.target is None):
            message = "a quality plan needs both a `ladder`, and a `target` or a `budget`"
            raise ApiError(Cause.invalid, message, "budget" if self.ladder else "ladder")
        ladders, tiles = per_tile(self.ladder), tile_count(self.layout)
        self.ladder = ladders  # shared by the posts that send it, so they compare at a glance
        if len(ladders) not in (1, tiles):
            message = f"there are {len(ladders)} ladders for {tiles} tiles"
            raise ApiError(Cause.invalid, message, "ladder")
        if self.sizes:
            lengths = [*map(len, ladders)] * (tiles // len(ladders))
            _check_sizes(self.sizes, self.windows or [], lengths)


def _check_sizes(sizes: list[Sizes | None], windows: Windows, lengths: list[int]) -> None:
    if len(sizes) != len(windows):
        raise ApiError(Cause.invalid, "needs `windows`, and one entry for each", "sizes")
    for index, (segments, (start, end)) in enumerate(zip(sizes, windows, strict=True)):
        if segments is None:
            continue
        if end - start < _SHORTEST_SEGMENT_S:
            raise ApiError(Cause.invalid, "is of an instant, not a segment", f"sizes[{index}]")
        if [*map(len, segments)] != lengths:
            message = "needs a list for each tile, with a size for each place on its ladder"
            raise ApiError(Cause.invalid, message, f"sizes[{index}]")


@lru_cache(maxsize=64)
def per_tile(ladder: Ladder) -> tuple[Rates, ...]:
    """Each tile's bitrates, or the one list that serves them all."""
    if len({type(entry) for entry in ladder}) > 1:
        raise ApiError(Cause.invalid, "mixes bitrates with lists of bitrates", "ladder")
    ladders = cast(tuple[Rates, ...], ladder if isinstance(ladder[0], tuple) else (ladder,))
    if len(ladders[0]) > limits.QUALITIES:
        raise ApiError(Cause.invalid, f"has over {limits.QUALITIES} qualities", "ladder")
    if any(low >= high for rates in ladders for low, high in pairwise(rates)):
        raise ApiError(Cause.invalid, "bitrates must rise from the lowest quality", "ladder")
    if any(0 < rate < 1 for rates in ladders for rate in rates[:2]):
        raise ApiError(Cause.invalid, "a bitrate is 0, or at least 1 bit a second", "ladder")
    return ladders


def json_schemas(*others: type) -> dict[str, Any]:
    """`Post`, these other types and their parts, as components of the OpenAPI document."""
    _, schemas = json.schema_components([Post, *others], ref_template="#/components/schemas/{name}")
    for field in [field for schema in schemas.values() for field in schema["properties"].values()]:
        # Generators such as openapi-typescript make a field with a `default` a required one.
        if (default := json.encode(field.pop("default", None)).decode()) != "null":
            field["description"] += f" Default: `{default}`."
    schemas["Post"]["examples"] = [EXAMPLE]
    return schemas
