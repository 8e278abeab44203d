"""The `realtime` preset: CMMST on exact motion and coarse maps, turned to the viewer's yaw.

    trajectory   2 fine cubes of the last second, 2 coarse ones of the session so far
    saliency     4 cubes of two seconds each, multiplied by the trajectory's
                 → pooled cross-attention → fusion of 4 tokens → fusion of 2 → mixture

B batch · H history samples · T saliency instants · C cells · L tokens · D width · X memory features
"""

from typing import Literal

import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn

from model.cmmst.blocks import Block, CrossModalTransformer, PairPool, PooledAttention, mlp
from model.cmmst.layers import CONTRACT, Dwell, MixtureHead, Motion, Turn
from model.features.audience import CELLS
from model.features.memory import TIME_SCALES_S

_CUBES = 4  # of each stream
_FINE_CUBES = _COARSE_CUBES = _CUBES // 2
_STANCE = 5  # numbers that say where the head points now


class Realtime(BaseModel, frozen=True, extra="forbid"):
    """The sizes of a `CMMST`, and the parts that an experiment may take out."""

    preset: Literal["realtime"] = "realtime"
    # Of a cube's token. Tokens are twice as wide at the second scale, and three times at the third.
    width: int = Field(default=48, ge=2, multiple_of=2)
    cross_blocks: PositiveInt = 1
    fusion_blocks: PositiveInt = 1  # at each of the two coarser scales
    components: PositiveInt = 4

    # Without the transformer, an MLP with about as many weights reads the same tokens.
    transformer: bool = True
    # With one scale, every block works on the cubes as they are, or on one token for each stream.
    scales: Literal["all", "fine", "coarse"] = "all"
    product: bool = True
    memory: bool = True
    saliency: bool = True

    def build(self) -> "CMMST":
        return CMMST(self)


class CMMST(nn.Module):
    """The cross-modal multiscale transformer. Every input reaches the head through it alone."""

    contract = CONTRACT

    def __init__(self, preset: Realtime) -> None:
        super().__init__()
        self.preset, width = preset, preset.width
        self.motion, self.dwell, self.turn = Motion(), Dwell(), Turn()
        self.embed_fine = nn.Linear(self.motion.features // _FINE_CUBES, width)
        self.embed_coarse = nn.Linear(Dwell.features * len(TIME_SCALES_S) // _COARSE_CUBES, width)
        self.embed_stance = nn.Linear(_STANCE, _CUBES * width)
        self.embed_content = nn.Linear(CELLS, width // 2, bias=False)
        self.embed_audience = nn.Linear(CELLS, width // 2, bias=False)
        self.embed_crowd = nn.Linear(2, width // 2, bias=False)
        self.saliency_time = nn.Parameter(torch.randn(_CUBES, width) * 0.2)
        self.transformer = _transformer(preset) if preset.transformer else _PlainMLP(width)
        state = (2 * _CUBES if preset.scales == "fine" else 6) * width
        self.norm = nn.LayerNorm(state)
        self.head = MixtureHead(state, preset.components)

    def forward(
        self,
        trajectory_BH3: Tensor,
        content_BTC: Tensor,
        audience_BTC: Tensor,
        crowd_BT2: Tensor,
        memory_B4X: Tensor,
    ) -> tuple[Tensor, Tensor]:
        now_B2 = trajectory_BH3[:, -1, :2]
        waves = self.turn.waves(now_B2[:, :1])
        turn = self.turn.matrix(waves)
        stance = torch.cat([waves[:, 2:6], now_B2[:, 1:] / 20], dim=-1)

        trajectory_BLD = self._trajectory(trajectory_BH3, memory_B4X, stance, turn)
        hybrid_BLD = self._saliency(content_BTC, audience_BTC, crowd_BT2, turn)
        if self.preset.product:
            # The paper's product, added to the saliency so that a blank memory cannot erase it.
            hybrid_BLD = hybrid_BLD + hybrid_BLD * trajectory_BLD
        tokens_BLD = self.transformer(trajectory_BLD, hybrid_BLD)

        state_BD = self.norm(tokens_BLD.float().reshape(-1, *self.norm.normalized_shape))
        mixture_and_direction: tuple[Tensor, Tensor] = self.head(state_BD, now_B2)
        return mixture_and_direction

    def _trajectory(
        self, trajectory_BH3: Tensor, memory_B4X: Tensor, stance: Tensor, turn: Tensor
    ) -> Tensor:
        if not self.preset.memory:
            memory_B4X = memory_B4X * 0
        fine, coarse = self.motion(trajectory_BH3), self.dwell(memory_B4X, turn)
        cubes = [
            embed(inputs.reshape(-1, embed.in_features)).reshape(-1, count * embed.out_features)
            for embed, inputs, count in (
                (self.embed_fine, fine, _FINE_CUBES),
                (self.embed_coarse, coarse, _COARSE_CUBES),
            )
        ]
        # The stance's bias is each cube's place in time.
        tokens: Tensor = torch.cat(cubes, dim=-1) + self.embed_stance(stance)
        return tokens.reshape(-1, _CUBES, self.preset.width)

    def _saliency(
        self, content_BTC: Tensor, audience_BTC: Tensor, crowd_BT2: Tensor, turn: Tensor
    ) -> Tensor:
        # A flat map embeds as zero, so it is the same as no map.
        instants_BTD = (
            self.embed_content(self.turn(content_BTC.sqrt() - 1, turn))
            + self.embed_audience(self.turn(audience_BTC.sqrt() - 1, turn))
            + self.embed_crowd(crowd_BT2.clamp(-1.0, 12.0))
        )
        if not self.preset.saliency:
            instants_BTD = instants_BTD * 0
        blank = 2 * _CUBES - len(CONTRACT.saliency_instants_s)
        cubes_BLD = nn.functional.pad(instants_BTD, (0, 0, 0, blank))
        return cubes_BLD.reshape(-1, *self.saliency_time.shape) + self.saliency_time


class Merge(nn.Module):
    """One scale coarser: neighbouring tokens become one, of another width."""

    def __init__(self, tokens: int, width: int, width_out: int) -> None:
        super().__init__()
        self.joined, self.width_out = tokens * width, width_out
        self.project = nn.Linear(self.joined, width_out) if self.joined != width_out else None

    def forward(self, tokens_BLD: Tensor) -> Tensor:
        length = tokens_BLD.shape[1] * tokens_BLD.shape[2] // self.joined
        rows = tokens_BLD.reshape(-1, self.joined)
        rows = self.project(rows).float() if self.project else rows
        return rows.reshape(-1, length, self.width_out)


def _transformer(preset: Realtime) -> CrossModalTransformer:
    width, cross, fusion = preset.width, preset.cross_blocks, preset.fusion_blocks

    def blocks(count: int, wide: int, *pooled: int) -> list[Block]:
        """Keys and values are halved in streams of the `pooled` length."""
        pools = [(nn.Identity(), PairPool(*pooled), PairPool(*pooled)) for _ in range(count)]
        return [Block(PooledAttention(wide, 1, own, width), wide, 2 * wide) for own in pools]

    if preset.scales == "fine":
        return CrossModalTransformer(blocks(cross, width), blocks(2 * fusion, width))
    if preset.scales == "coarse":
        first = Merge(_CUBES, width, 3 * width)
        return CrossModalTransformer(blocks(cross, 3 * width), blocks(2 * fusion, 3 * width), first)
    middle = Merge(2, width, 2 * width), *blocks(fusion, 2 * width)
    coarse = Merge(2, 2 * width, 3 * width), *blocks(fusion, 3 * width)
    return CrossModalTransformer(blocks(cross, width, _CUBES), middle + coarse)


class _PlainMLP(nn.Module):
    """What the transformer is compared with: two residual layers over all the tokens at once."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = Merge(2 * _CUBES, width, 6 * width)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(6 * width), mlp(6 * width, 2 * width, 6 * width))
            for _ in range(2)
        )

    def forward(self, trajectory_BLD: Tensor, hybrid_BLD: Tensor) -> Tensor:
        state_B1D: Tensor = self.read(torch.cat([trajectory_BLD, hybrid_BLD], dim=1))
        for layer in self.layers:
            state_B1D = state_B1D + layer(state_B1D)
        return state_B1D
