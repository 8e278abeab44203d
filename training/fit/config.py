"""What a training run is made of. A TOML file may set any of it."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from model.cmmst import Preset
from model.cmmst.realtime import Realtime
from model.errors import ForeviewError

_FINE_TUNING = {
    "steps": 2000,
    "learning_rate": 2e-4,
    "validate_every": 100,
    "validation_samples": 8192,
}


class Config(BaseModel, frozen=True, extra="forbid"):
    """A run's network, data and schedule."""

    seed: int = Field(default=0, ge=0)
    network: Preset = Realtime()

    # Videos are named as `set/video` patterns. The protocol's test videos are always left out,
    # unless an experiment says otherwise.
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    train_on_test_videos: bool = False
    hold_out: Literal["auto", "videos", "viewers"] = "auto"
    validation_part: float = Field(default=0.1, gt=0, lt=1)
    # How much more often to draw from a set than its hours would give.
    set_weights: dict[str, PositiveFloat] = {}
    # Sets whose poses are means over time. They would teach a false first second, so it is skipped.
    smoothed_sets: tuple[str, ...] = ()

    steps: PositiveInt = 20_000
    batch_size: PositiveInt = 512
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    schedule: Literal["falling", "constant"] = "falling"
    weight_decay: float = Field(default=0.05, ge=0)
    # Quicker where the hardware has bfloat16, and far slower where it has not.
    bfloat16: bool = False

    validate_every: PositiveInt = 1000
    validation_samples: PositiveInt = 16_384
    # Stop after this many validations in a row without a better loss.
    patience: PositiveInt = 8

    def for_fine_tuning(self, network: Preset) -> "Config":
        """A short, gentle run on a trained model's network, wherever this config is silent."""
        if "network" in self.model_fields_set and self.network != network:
            raise ForeviewError("the config's network is not that of the model to fine-tune")
        gentle = {k: v for k, v in _FINE_TUNING.items() if k not in self.model_fields_set}
        return self.model_copy(update=gentle | {"network": network})


def read_config(source: str) -> Config:
    """From a TOML file, or by the name of one that ships with Foreview."""
    try:
        return Config.model_validate(read_toml(source))
    except ValidationError as error:
        raise ForeviewError.invalid(source, error) from None


def read_toml(source: str) -> dict[str, Any]:
    shipped = {path.stem: path for path in (Path(__file__).parents[1] / "configs").glob("*.toml")}
    if not (path := shipped.get(source, Path(source))).is_file():
        raise ForeviewError(f"{source} is neither a file nor one of {', '.join(sorted(shipped))}")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ForeviewError(f"{path} is not valid TOML: {error}") from None
