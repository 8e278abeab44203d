"""A run's whole state in one file: enough to resume it, or to export its best weights."""

import pickle
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from model.errors import ForeviewError
from model.formats.atomic import atomic_write
from training.fit.config import Config

# Version 2 is the same, but that its configs have fewer settings.
FORMAT_VERSION = 3
FILE_NAME = "checkpoint.pt"


@dataclass
class Checkpoint:
    """A run after some step, with its best weights so far."""

    config: Config
    # What it trains and validates on, as the model file will state it.
    data: dict[str, Any]
    checksum: int  # of those traces and cubes
    general_prior: list[float]
    step: int
    weights: dict[str, torch.Tensor]
    optimizers: list[dict[str, Any]]
    best_step: int
    best_loss: float
    best_weights: dict[str, torch.Tensor]

    def save(self, run: Path) -> None:
        state = vars(self) | {"version": FORMAT_VERSION, "config": self.config.model_dump()}
        with atomic_write(run / FILE_NAME) as file:
            torch.save(state, file)

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        """From a run's folder, or from the file itself."""
        path = run / FILE_NAME if run.is_dir() else run
        try:
            with zipfile.ZipFile(path) as archive:  # torch itself ignores the checksums
                if archive.testzip():
                    raise zipfile.BadZipFile
            state = torch.load(path, map_location="cpu", weights_only=True)
            if (version := state.pop("version")) == 1:
                state["optimizers"] = [state.pop("optimizer")]
            elif version not in (2, FORMAT_VERSION):
                raise ForeviewError(
                    f"{path} has format version {version}, "
                    f"and this Foreview reads 1 to {FORMAT_VERSION}"
                )
            return cls(**state | {"config": Config.model_validate(state["config"])})
        except FileNotFoundError:
            raise ForeviewError(f"there is no checkpoint at {path}") from None
        except (
            pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError,
            LookupError, TypeError, ValueError, AttributeError,
        ) as error:  # fmt: skip
            raise ForeviewError(f"{path} is damaged, or is not a Foreview checkpoint") from error
