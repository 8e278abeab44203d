"""The `realtime` preset: CMMST on exact motion and coarse maps, turned to the viewer's yaw.

B batch · H history samples · T saliency instants · C cells · F future instants · K components
L tokens · D width
"""

import math
from typing import Literal, Self

import torch
from pydantic import BaseModel, PositiveInt, model_validator
from torch import Tensor, nn

from model.cmmst.blocks import Block, CrossModalTransformer, PooledAttention, mlp
from model.features.audience import CELLS, COLUMNS, ROWS
from model.formats.model_file import Contract

CONTRACT = Contract(
    history_samples=31,
    saliency_instants_s=(-1, 0, 1, 2, 3, 4, 5),
    future_instants_s=(0, 0.07, 0.17, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5),
)
_PAST_INSTANTS = 2  # of saliency. The trajectory is cut into as many cubes as these make.
# Finer detail changes no tile, and would take the network's effort from what does.
_MIN_SCALE_DEG = 0.2


class Realtime(BaseModel, frozen=True, extra="forbid"):
    preset: Literal["realtime"] = "realtime"
    width: PositiveInt = 32
    # How many saliency instants a token holds, side by side. Two make five tokens in place of nine.
    cube_instants: Literal[1, 2] = 1
    cross_blocks: PositiveInt = 1
    fusion_blocks: PositiveInt = 1
    head_width: PositiveInt = 192
    head_blocks: PositiveInt = 2
    components: PositiveInt = 4

    @model_validator(mode="after")
    def _cubes_fit(self) -> Self:
        if self.width % self.cube_instants:
            raise ValueError("width must be a multiple of cube_instants")
        return self

    def build(self) -> "RealtimeNetwork":
        return RealtimeNetwork(self)


class Motion(nn.Module):
    """A trajectory as H - 1 steps of five numbers: offsets from now, velocities, and the gap."""

    steps: Tensor
    rooted: Tensor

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

    def forward(self, maps_BTC: Tensor, waves: Tensor) -> Tensor:
        turn = (waves @ self.basis).reshape(-1, COLUMNS, COLUMNS)
        instants = maps_BTC.shape[1]
        return (maps_BTC.reshape(-1, instants * ROWS, COLUMNS) @ turn).reshape(-1, instants, CELLS)


class PairPool(nn.Module):
    """Halves a stream of this length in time, by a learned blend of its tokens. Others pass."""

    def __init__(self, *lengths: int) -> None:
        super().__init__()
        self.blends = nn.ParameterDict()
        for length in lengths:
            pairs = (torch.arange(length) // 2 == torch.arange((length + 1) // 2)[:, None]).float()
            self.blends[str(length)] = nn.Parameter(pairs / pairs.sum(1, keepdim=True))

    def forward(self, tokens_BLD: Tensor) -> Tensor:
        length = str(tokens_BLD.shape[1])
        return self.blends[length] @ tokens_BLD if length in self.blends else tokens_BLD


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


class RealtimeNetwork(nn.Module):
    contract = CONTRACT

    def __init__(self, preset: Realtime) -> None:
        super().__init__()
        width, depth = preset.width, preset.cube_instants
        past, cubes = _PAST_INSTANTS // depth, math.ceil(len(CONTRACT.saliency_instants_s) / depth)
        self.blank_instants = cubes * depth - len(CONTRACT.saliency_instants_s)
        motion, stance = (CONTRACT.history_samples - 1) * 5, 5
        self.motion, self.turn = Motion(), Turn()
        self.embed_trajectory = nn.Linear(motion // past, width)
        self.embed_stance = nn.Linear(stance, width)
        self.embed_content = nn.Linear(CELLS, width // depth, bias=False)
        self.embed_audience = nn.Linear(CELLS, width // depth, bias=False)
        self.embed_crowd = nn.Linear(2, width // depth, bias=False)
        self.trajectory_time = nn.Parameter(torch.randn(past, width) * 0.2)
        self.saliency_time = nn.Parameter(torch.randn(cubes, width) * 0.2)
        self.saliency_time.data[:past] += 1  # so that the product starts by passing motion on

        def block(keys: int) -> Block:
            pools = nn.Identity(), PairPool(keys), PairPool(keys)
            return Block(PooledAttention(width, 1, pools), width, 2 * width)

        self.transformer = CrossModalTransformer(
            [block(cubes) for _ in range(preset.cross_blocks)],
            [block(past + cubes) for _ in range(preset.fusion_blocks)],
        )
        state = preset.head_width
        self.read_tokens = nn.Linear((past + cubes) * width, state)
        # The first second turns on fine detail of the motion, more than narrow tokens can carry.
        self.read_motion = nn.Linear(motion + stance, state)
        self.head_blocks = nn.ModuleList(
            mlp(state, state, state) for _ in range(preset.head_blocks)
        )
        self.head = MixtureHead(state, preset.components)

    def forward(
        self, trajectory_BH3: Tensor, content_BTC: Tensor, audience_BTC: Tensor, crowd_BT2: Tensor
    ) -> tuple[Tensor, Tensor]:
        now_B2 = trajectory_BH3[:, -1, :2]
        waves = self.turn.waves(now_B2[:, :1])
        stance = torch.cat([waves[:, 2:6], now_B2[:, 1:] / 20], dim=-1)
        motion = self.motion(trajectory_BH3)

        cubes = motion.reshape(-1, len(self.trajectory_time), self.embed_trajectory.in_features)
        trajectory_BLD = self.embed_trajectory(cubes) + self.embed_stance(stance)[:, None]
        # A flat map embeds as zero, so it is the same as no map.
        instants_BTD = (
            self.embed_content(self.turn(content_BTC.sqrt() - 1, waves))
            + self.embed_audience(self.turn(audience_BTC.sqrt() - 1, waves))
            + self.embed_crowd(crowd_BT2.clamp(-1.0, 12.0))
        )
        instants_BTD = nn.functional.pad(instants_BTD, (0, 0, 0, self.blank_instants))
        saliency_BLD = instants_BTD.reshape(-1, *self.saliency_time.shape) + self.saliency_time
        tokens_BLD = self.transformer(trajectory_BLD + self.trajectory_time, saliency_BLD)

        state_BD = self.read_tokens(tokens_BLD.reshape(-1, self.read_tokens.in_features))
        state_BD = (state_BD + self.read_motion(torch.cat([motion, stance], dim=-1))).relu()
        for block in self.head_blocks:
            state_BD = state_BD + block(state_BD)
        mixture_and_direction: tuple[Tensor, Tensor] = self.head(state_BD, now_B2)
        return mixture_and_direction
