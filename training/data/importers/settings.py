"""What the user says about their logs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from model.sphere import Axes


@dataclass(frozen=True)
class Conventions:
    """How a player writes its logs. None leaves it to the file, if the file is clear."""

    column: Mapping[str, str] = field(default_factory=dict)
    header: str | None = None
    decimal: Literal["point", "comma"] | None = None
    video: str | None = None
    viewer: str | None = None
    names: str | None = None
    time_unit: str | None = None
    fps: float | None = None
    time_origin: Literal["zero", "first"] | None = None
    axes: Axes | None = None
    yaw_offset: float | None = None
    angle_unit: str | None = None
    yaw_direction: Literal["right", "left"] | None = None
    pitch_direction: Literal["up", "down", "from-top"] | None = None

    def options(self) -> list[str]:
        """Those that were given, as the command line spells them."""
        given = (name for name, value in vars(self).items() if value not in (None, {}))
        return [f"--{name.replace('_', '-')}" for name in given]


@dataclass(frozen=True)
class Settings:
    conventions: Conventions = field(default_factory=Conventions)
    encoding: str = "utf-8"
    skip_bad_rows: bool = False
    rewinds: Literal["sort", "split"] | None = None
    exact_names: bool = False
