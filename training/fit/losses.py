"""What training minimises.

B samples · F future instants that the network gives · S instants scored · K components
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from model.arrays import Floats
from model.features.audience import CELLS, COLUMNS, ROWS
from model.formats.model_file import Contract
from model.sphere import tile_index
from model.tiles.mixture import blend
from training.data.samples import Batch

# The first second decides accuracy, so it gets as many instants as all the rest.
_INSTANTS_A_PART = 6


class Objective(NamedTuple):
    """A preset's loss, and the instants that it is taken at."""

    # Which instants of a batch to score.
    instants: Callable[[np.random.Generator, Contract], Floats]
    loss: Callable[[tuple[Tensor, Tensor], Batch, Contract], Tensor]


def spread_instants(rng: np.random.Generator, contract: Contract) -> Floats:
    """Instants over the whole horizon. They fall between the network's own, as players' do."""
    spread = (np.arange(_INSTANTS_A_PART) + rng.random((2, _INSTANTS_A_PART))) / _INSTANTS_A_PART
    return np.concatenate([spread[0], 1 + spread[1] * (contract.future_instants_s[-1] - 1)])


def every_frame(rng: np.random.Generator, contract: Contract) -> Floats:
    return np.array(contract.future_instants_s)


def squared_error(outputs: tuple[Tensor, Tensor], batch: Batch, contract: Contract) -> Tensor:
    """The paper's equation 5: each frame's tile probabilities against the true tile."""
    tiles_BSC = outputs[0][:, :, 0]
    tile_BS = tile_index(batch.truth_BS2[..., 0], batch.truth_BS2[..., 1], COLUMNS, ROWS)
    true_BSC = one_hot(torch.as_tensor(tile_BS, device=tiles_BSC.device), CELLS)
    known_BS = torch.as_tensor(batch.known_BS, device=tiles_BSC.device)
    return ((tiles_BSC - true_BSC).square().sum(-1) * known_BS).sum() / known_BS.sum()


def likelihood_loss(outputs: tuple[Tensor, Tensor], batch: Batch, contract: Contract) -> Tensor:
    """Negative log likelihood of where the head went, plus the direction's error."""
    mixture_BF5K, direction_BF2 = outputs
    ahead_S, truth_BS2, known_BS, prior_BS = (
        torch.as_tensor(array, device=mixture_BF5K.device) for array in batch[1:]
    )
    blend_SF = torch.as_tensor(
        blend(batch.ahead_S, np.array(contract.future_instants_s)), device=ahead_S.device
    )

    # Samples go last, where torch's kernels are quickest.
    weight_SKB, yaw_SKB, pitch_SKB, yaw_scale_SKB, pitch_scale_SKB = torch.einsum(
        "sf,bfpk->pskb", blend_SF, mixture_BF5K
    ).contiguous()
    true_yaw_S1B, true_pitch_S1B = truth_BS2.permute(2, 1, 0)[:, :, None].contiguous()
    turn_SKB = torch.remainder(true_yaw_S1B - yaw_SKB + 180, 360) - 180
    pitch_SKB = pitch_SKB.clamp(-90, 90)
    # The densities of `model.tiles.mixture`: logistic, cut off at the far side and at the poles.
    on_sphere_SKB = torch.tanh(90 / yaw_scale_SKB) * (
        torch.sigmoid((90 - pitch_SKB) / pitch_scale_SKB)
        - torch.sigmoid((-90 - pitch_SKB) / pitch_scale_SKB)
    )
    density_SKB = (
        _logistic(turn_SKB, yaw_scale_SKB)
        * _logistic(true_pitch_S1B - pitch_SKB, pitch_scale_SKB)
        / on_sphere_SKB
    )
    prior_SB = (1 - weight_SKB.sum(1)).clamp(min=1e-6) * prior_BS.T * CELLS / (360 * 180)
    surprise_SB = -torch.log((weight_SKB * density_SKB).sum(1) + prior_SB)

    miss_BS = _chord(blend_SF @ direction_BF2, truth_BS2) / (0.03 + 0.5 * ahead_S / (ahead_S + 1))
    return ((surprise_SB.T + 0.5 * miss_BS) * known_BS).sum() / known_BS.sum()


def _logistic(offset: Tensor, scale: Tensor) -> Tensor:
    # The clamp keeps far tails clear of denormal numbers, which are slow.
    tail = torch.exp(-(offset / scale).abs().clamp(max=30))
    return tail / (scale * (1 + tail) ** 2)


def _chord(a_BS2: Tensor, b_BS2: Tensor) -> Tensor:
    a_BS2, b_BS2 = torch.deg2rad(a_BS2), torch.deg2rad(b_BS2)
    yaw_part, pitch_part = (torch.sin((a_BS2 - b_BS2) / 2) ** 2).unbind(-1)
    level = (torch.cos(a_BS2[..., 1]) * torch.cos(b_BS2[..., 1])).abs()
    return 2 * torch.sqrt(pitch_part + level * yaw_part + 1e-6)


OBJECTIVES = {
    "realtime": Objective(spread_instants, likelihood_loss),
    "realtime-0.2": Objective(spread_instants, likelihood_loss),
    "custom": Objective(spread_instants, likelihood_loss),
    "paper": Objective(every_frame, squared_error),
}
