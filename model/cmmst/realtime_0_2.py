"""The `realtime` network of Foreview 0.2.0, which its model files and checkpoints need to train.

B batch · H history samples · T saliency instants · C cells · L tokens · D width
"""

import math
from typing import Literal, Self

import torch
from pydantic import BaseModel, PositiveInt, model_validator
from torch import Tensor, nn

from model.cmmst import layers
from model.cmmst.blocks import Block, CrossModalTransformer, PairPool, PooledAttention, mlp, product
from model.cmmst.layers import MixtureHead, Motion, Turn
from model.features.audience import CELLS

CONTRACT = layers.CONTRACT.model_copy(update={"memory": False})
_PAST_INSTANTS = 2  # of saliency. The trajectory is cut into as many cubes as these make.


class Realtime02(BaseModel, frozen=True, extra="forbid"):
    """The sizes of that network."""

    preset: Literal["realtime-0.2"] = "realtime-0.2"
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

    def build(self) -> "Realtime02Network":
        return Realtime02Network(self)


class Realtime02Network(nn.Module):
    """A small transformer beside an MLP that reads the motion directly. It has no memory."""

    contract = CONTRACT

    def __init__(self, preset: Realtime02) -> None:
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
        motion, turn = self.motion(trajectory_BH3), self.turn.matrix(waves)

        cubes = motion.reshape(-1, len(self.trajectory_time), self.embed_trajectory.in_features)
        trajectory_BLD = self.embed_trajectory(cubes) + self.embed_stance(stance)[:, None]
        # A flat map embeds as zero, so it is the same as no map.
        instants_BTD = (
            self.embed_content(self.turn(content_BTC.sqrt() - 1, turn))
            + self.embed_audience(self.turn(audience_BTC.sqrt() - 1, turn))
            + self.embed_crowd(crowd_BT2.clamp(-1.0, 12.0))
        )
        instants_BTD = nn.functional.pad(instants_BTD, (0, 0, 0, self.blank_instants))
        saliency_BLD = instants_BTD.reshape(-1, *self.saliency_time.shape) + self.saliency_time
        trajectory_BLD = trajectory_BLD + self.trajectory_time
        tokens_BLD = self.transformer(trajectory_BLD, product(trajectory_BLD, saliency_BLD))

        state_BD = self.read_tokens(tokens_BLD.reshape(-1, self.read_tokens.in_features))
        state_BD = (state_BD + self.read_motion(torch.cat([motion, stance], dim=-1))).relu()
        for block in self.head_blocks:
            state_BD = state_BD + block(state_BD)
        mixture_and_direction: tuple[Tensor, Tensor] = self.head(state_BD, now_B2)
        return mixture_and_direction
