"""A model file, read back into torch to be fine-tuned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from pydantic import TypeAdapter, ValidationError

from model.cmmst import Preset
from model.errors import ForeviewError
from model.runner import Runner
from training.fit.checkpoint import Checkpoint


@dataclass(frozen=True)
class BaseModelFile:
    """What a run that fine-tunes a model takes from it."""

    preset: Preset
    weights: dict[str, torch.Tensor]
    general_prior: tuple[float, ...]
    # Its name, and every video that has shaped it.
    lineage: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "BaseModelFile":
        runner = Runner(path, "cpu")
        stored = {tensor.name: tensor for tensor in onnx.load(path).graph.initializer}
        try:
            preset: Preset = TypeAdapter(Preset).validate_python(runner.info.network)
            weights = {
                name: torch.tensor(onnx.numpy_helper.to_array(stored[name]))
                for name in preset.build().state_dict()
            }
        except (ValidationError, KeyError):
            raise ForeviewError(
                f"{path} has been rewritten since its export: its weights cannot be read"
            ) from None
        parts: Any = runner.info.training["data"]
        videos = sorted({video for part in parts.values() for video in part["videos"]})
        return cls(
            preset, weights, runner.info.general_prior, {"model": runner.name, "videos": videos}
        )

    @classmethod
    def behind(cls, state: Checkpoint) -> "BaseModelFile | None":
        """As much of the model that a run was fine-tuning, if any, as resuming it needs."""
        if "inherited" not in state.data:
            return None
        prior = tuple(state.general_prior)
        return cls(state.config.network, state.weights, prior, state.data["inherited"])
