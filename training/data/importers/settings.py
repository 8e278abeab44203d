"""What the user says about their logs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

_ANY_LAYOUT = {"encoding", "where", "rewinds", "gaps", "skip_bad_rows", "allow_tilt", "exact_names"}


@dataclass(frozen=True)
class Settings:
    """The options of `traces import`. None leaves it to the file, if the file is clear."""

    column: Mapping[str, str] = field(default_factory=dict)
    header: str | None = None
    decimal: Literal["point", "comma"] | None = None
    video: str | None = None
    viewer: str | None = None
    names: str | None = None
    time_unit: str | None = None
    fps: float | None = None
    time_origin: Literal["zero", "first"] | None = None
    axes: str | None = None
    yaw_offset: float | None = None
    angle_unit: Literal["degrees", "radians", "fraction"] | None = None
    yaw_direction: Literal["right", "left"] | None = None
    pitch_direction: Literal["up", "down", "from-top"] | None = None
    encoding: str = "utf-8"
    where: str | None = None
    rewinds: Literal["sort", "split"] | None = None
    gaps: Literal["hold", "split"] | None = None
    skip_bad_rows: bool = False
    allow_tilt: bool = False
    exact_names: bool = False

    def conventions(self) -> list[str]:
        """The options given that describe a layout, as the command line spells them."""
        given = (name for name, value in vars(self).items() if value not in (None, {}))
        return [f"--{name.replace('_', '-')}" for name in given if name not in _ANY_LAYOUT]
