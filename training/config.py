"""What a training run is made of. A TOML file may set any of it."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from model.errors import ForeviewError
from model.network.realtime import Realtime

# The evaluation protocol's videos. No default may ever train or tune on them.
TEST_VIDEOS = (
    "corbillon2017/*",
    *(f"wu2017/{name}" for name in ("falluja", "cooking", "football", "rhinos")),
    *(f"jin2022/v{number:02}" for number in (4, 8, 14, 18, 24, 25)),
)


class Config(BaseModel, frozen=True, extra="forbid"):
    seed: int = Field(default=0, ge=0)
    network: Realtime = Realtime()

    exclude: tuple[str, ...] = TEST_VIDEOS
    validation_part: float = Field(default=0.1, gt=0, lt=1)
    # How much more often to draw from a set than its hours would give.
    set_weights: dict[str, PositiveFloat] = {}

    steps: PositiveInt = 20_000
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 2e-3
    weight_decay: float = Field(default=0.05, ge=0)

    validate_every: PositiveInt = 1000
    validation_samples: PositiveInt = 16_384
    # Stop after this many validations in a row without a better loss.
    patience: PositiveInt = 8


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ForeviewError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise ForeviewError.invalid(str(path), error) from None
