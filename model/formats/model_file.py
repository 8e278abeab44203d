"""What a model file says about itself, and the tensors that every preset takes and gives.

B predictions · H history samples · T saliency instants · F future instants · K components

    in   trajectory  [B, H, 3]      yaw, pitch and gap (see `history.resample`)
         content     [B, T, cells]  see `saliency.Maps`
         audience    [B, T, cells]
         crowd       [B, T, 2]
         memory      [B, 4, 20]     the means of `memory.MEMORY`; only if the contract says so
    out  mixture     [B, F, 5, K]   weight, yaw, pitch, yaw scale, pitch scale (see `mixture`)
         direction   [B, F, 2]      the single best yaw and pitch

Angles are degrees in the video's frame. What the weights leave short of 1 goes to the prior.
"""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, JsonValue

from model.arrays import Floats
from model.features import memory
from model.features.audience import CELLS, COLUMNS, ROWS
from model.features.saliency import Maps

# Version 1 is the same, but that no model has the memory.
FORMAT_VERSION = 2
METADATA_KEY = "foreview"
OUTPUTS = ("mixture", "direction")


class Contract(BaseModel, frozen=True, extra="forbid"):
    """The sizes of a model's tensors, and the instants that they stand for."""

    history_samples: int = Field(ge=2)
    map_shape: tuple[int, int] = (ROWS, COLUMNS)
    saliency_instants_s: tuple[float, ...] = Field(min_length=1)
    future_instants_s: tuple[float, ...] = Field(min_length=2)
    memory: bool = False

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("trajectory", "content", "audience", "crowd") + ("memory",) * self.memory

    def inputs(self, trajectory_BH3: Floats, maps: Maps, memory_BDX: Floats) -> tuple[Floats, ...]:
        """The tensors that `input_names` names."""
        always = trajectory_BH3, maps.content_BTC, maps.audience_BTC, maps.crowd_BT2
        return always + (memory_BDX,) * self.memory

    def blank_inputs(self, count: int) -> tuple[Floats, ...]:
        """New sessions with heads at rest, on videos of which nothing is known."""
        instants = len(self.saliency_instants_s)
        return (
            np.zeros((count, self.history_samples, 3), np.float32),
            np.ones((count, instants, CELLS), np.float32),
            np.ones((count, instants, CELLS), np.float32),
            np.zeros((count, instants, 2), np.float32),
        ) + (np.zeros((count, *memory.SHAPE), np.float32),) * self.memory

    def probe_inputs(self, count: int) -> tuple[Floats, ...]:
        """Varied inputs that are the same on every machine, for checking a model file."""
        trajectory, *maps = (
            np.sin(np.arange(blank.size).reshape(blank.shape) ** 2 % 1009).astype(np.float32)
            for blank in self.blank_inputs(count)
        )
        trajectory[..., :2] = trajectory[..., :2].cumsum(axis=1)
        trajectory[..., 0] += 160 * np.cos(np.arange(1, count + 1))[:, None]
        if self.memory:
            # As in a real memory, the other means are small beside the first.
            maps[-1][..., 1:] = maps[-1][..., 1:] / 50 - 1
            maps[-1][..., 0] /= 4
        return trajectory, *(1 + wave for wave in maps)


class ModelInfo(BaseModel, frozen=True, extra="forbid"):
    """The metadata of a model file."""

    format_version: int = FORMAT_VERSION
    name: str
    preset: str
    contract: Contract
    # Where the training viewers looked, all in all: the answer when nothing else is known.
    general_prior: Annotated[tuple[float, ...], Field(min_length=CELLS, max_length=CELLS)]
    # The `fingerprint` of its answer to one probe, by which damaged weights are noticed.
    fingerprint: tuple[float, ...]
    # Enough to rebuild the network, so that a model file can be fine-tuned.
    network: dict[str, JsonValue]
    training: dict[str, JsonValue]
    scores: dict[str, JsonValue]


def fingerprint(mixture_BF5K: Floats) -> Floats:
    sizes: Floats = np.sqrt(np.square(mixture_BF5K, dtype=np.float64).mean(axis=-1))
    return sizes.ravel()
