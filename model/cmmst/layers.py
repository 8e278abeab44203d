"""The `realtime` preset's way in and way out: inputs as the viewer sees them, and the mixture.

B batch · H history samples · T saliency instants · C cells · F future instants · K components
D time scales of the memory · X its features
"""

import math

import torch
from torch import Tensor, nn

from model.features import memory
from model.features.audience import CELLS, COLUMNS, ROWS
from model.formats.model_file import Contract
from model.sphere import tile_centres

CONTRACT = Contract(
    history_samples=31,
    saliency_instants_s=(-1, 0, 1, 2, 3, 4, 5),
    future_instants_s=(0, 0.07, 0.17, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5),
    memory=True,
)
# Finer detail changes no tile, and would take the network's effort from what does.
_MIN_SCALE_DEG = 0.2


class Motion(nn.Module):
    """A trajectory as H - 1 steps of five numbers: offsets from now, velocities, and the gap."""

    steps: Tensor
    rooted: Tensor
    features = (CONTRACT.history_samples - 1) * 5

    def __init__(self) -> None:
        super().__init__()
        # Steps are linear in the trajectory, so those of its unit vectors make their matrix.
        unit_BH3 = torch.eye(CONTRACT.history_samples * 3).reshape(-1, CONTRACT.history_samples, 3)
        angles_BH2 = unit_BH3[..., :2]
        offset = (angles_BH2[:, :-1] - angles_BH2[:, -1:]) / 15
        velocity = angles_BH2[:, 1:] - angles_BH2[:, :-1]
        steps = torch.cat([offset, velocity, unit_BH3[:, 1:, 2:]], dim=-1)
        rooted = torch.tensor([1.0, 1, 1, 1, 0]).repeat(steps.shape[1])
        self.register_buffer("steps", steps.flatten(1), persistent=False)
        self.register_buffer("rooted", rooted, persistent=False)

    def forward(self, trajectory_BH3: Tensor) -> Tensor:
        steps = trajectory_BH3.reshape(-1, len(self.steps)) @ self.steps
        # Heads drift by tenths of a degree and swing by tens; a root keeps both in range.
        return steps / torch.sqrt(steps.abs() * self.rooted + (1 - 0.9 * self.rooted))


class Turn(nn.Module):
    """Turns maps so that the viewer faces their centre, by a Fourier shift along each row."""

    orders: Tensor
    phases: Tensor
    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        order = torch.arange(COLUMNS // 2).repeat_interleave(2)
        phase = torch.tensor([0, math.pi / 2]).repeat(COLUMNS // 2)
        column = torch.arange(COLUMNS) * 2 * math.pi / COLUMNS
        apart = (column[:, None] - column).flatten()
        weight = torch.where(order == 0, 1, 2)[:, None] / COLUMNS
        self.register_buffer("orders", order * math.pi / 180, persistent=False)
        self.register_buffer("phases", phase, persistent=False)
        basis = weight * torch.cos(order[:, None] * apart - phase[:, None])
        self.register_buffer("basis", basis, persistent=False)

    def waves(self, yaw_B1: Tensor) -> Tensor:
        """cos(m·yaw) and sin(m·yaw), for m = 0, 1, 2 and so on."""
        return torch.cos(yaw_B1 * self.orders - self.phases)

    def matrix(self, waves: Tensor) -> Tensor:
        return (waves @ self.basis).reshape(-1, COLUMNS, COLUMNS)

    def forward(self, maps_BTC: Tensor, matrix: Tensor) -> Tensor:
        instants = maps_BTC.shape[1]
        rows = maps_BTC.reshape(-1, instants * ROWS, COLUMNS)
        return (rows @ matrix).reshape(-1, instants, CELLS)


class Dwell(nn.Module):
    """The memory at each time scale: the time spent in each column, and the other means."""

    to_columns: Tensor
    features = COLUMNS + memory.FEATURES - 2 * memory.HARMONICS

    def __init__(self) -> None:
        super().__init__()
        order = torch.arange(1, memory.HARMONICS + 1)[:, None]
        phase = order * torch.deg2rad(torch.tensor(tile_centres(COLUMNS, ROWS)[0]).float())
        # Fejér's weights, with which a sum of few harmonics is nowhere negative.
        weight = 2 * (1 - order / (memory.HARMONICS + 1))
        to_columns = torch.cat([weight * phase.cos(), weight * phase.sin()])
        self.register_buffer("to_columns", to_columns, persistent=False)

    def forward(self, memory_BDX: Tensor, turn: Tensor) -> Tensor:
        # Slices, since the export of `split` has no CUDA kernel.
        end = 1 + 2 * memory.HARMONICS
        full, waves, others = memory_BDX[..., :1], memory_BDX[..., 1:end], memory_BDX[..., end:]
        # A young session's means are short of their size by the part that is not yet full.
        size = full + 0.005
        columns = ((waves / size) @ self.to_columns) @ turn
        # As in the maps, a root tempers the peak, and an even spread is zero, as is no memory.
        return torch.cat([(columns + 1).abs().sqrt() - 1, others / size, full.abs().sqrt()], dim=-1)


class MixtureHead(nn.Module):
    """For each future instant, K logistic components and a direction, as offsets from now."""

    # These are flat, as the layers' outputs are: onnxruntime is slow to broadcast over short axes.
    mean_reach: Tensor
    scale_reach: Tensor
    from_now: Tensor

    def __init__(self, width: int, components: int) -> None:
        super().__init__()
        instants = torch.tensor(CONTRACT.future_instants_s)
        self.shape = (len(instants), components)
        self.weight = nn.Linear(width, len(instants) * (components + 1))
        self.mean = nn.Linear(width, len(instants) * 2 * (components + 1))
        self.scale = nn.Linear(width, len(instants) * 2 * components)
        # How far a head usually gets by each instant, so that the layers above work near 1.
        reach = (0.2 + 40 * instants / (instants + 1.5))[:, None] * torch.tensor([1, 0.4])
        for name, value in {
            "mean_reach": reach.repeat_interleave(components + 1),
            "scale_reach": reach.repeat_interleave(components),
            "from_now": torch.eye(2).repeat_interleave(components + 1, 1).repeat(1, len(instants)),
        }.items():
            self.register_buffer(name, value, persistent=False)
        with torch.no_grad():
            for layer in (self.weight, self.mean, self.scale):
                layer.weight *= 0.1
            self.weight.bias.view(len(instants), -1)[:, -1] = instants - 6
            self.scale.bias.view(-1, components)[:] = torch.linspace(-2.5, 0, components)

    def forward(self, state_BD: Tensor, now_B2: Tensor) -> tuple[Tensor, Tensor]:
        instants, components = self.shape
        # The last weight is the prior's; the last mean is the direction.
        weight = self.weight(state_BD).reshape(-1, instants, 1, components + 1).softmax(-1)
        mean = self.mean(state_BD) * self.mean_reach + now_B2 @ self.from_now
        mean = mean.reshape(-1, instants, 2, components + 1)
        scale = self.scale(state_BD).clamp(max=3.0).exp() * self.scale_reach + _MIN_SCALE_DEG
        scale = scale.reshape(-1, instants, 2, components)
        return torch.cat([weight[..., :-1], mean[..., :-1], scale], dim=2), mean[..., -1]
