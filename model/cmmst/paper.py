"""The `paper` preset: CMMST as published, on head maps and saliency maps of the whole frame.

B batch · H history samples · T saliency instants · C cells · F frames · Y, X map rows and columns
L tokens · D width
"""

from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn

from model.cmmst.blocks import Block, CrossModalTransformer, PooledAttention, product
from model.features.audience import CELLS, COLUMNS, ROWS
from model.formats.model_file import Contract
from model.sphere import tile_centres
from model.tiles.mixture import blend

_OUTPUT_FPS = 30
# For each size: the maps' rows and columns, and the tokens', before the second block halves them.
_SIZES = {"full": ((144, 256), (18, 32)), "small": ((36, 64), (6, 16))}
# The σ of a 9×9 Gaussian kernel, on maps 256 wide.
_BLUR_DEG = 1.7 * 360 / 256
# As a mixture component, a tile keeps 99% of its probability inside itself.
_TILE_SCALE_DEG = 1.8


class Paper(BaseModel, frozen=True, extra="forbid"):
    """The published network, at its full size or a small one."""

    preset: Literal["paper"] = "paper"
    size: Literal["full", "small"] = "full"
    # A cube lasts ten frames.
    frames_a_second: Literal[10, 20, 30] = 30
    width: int = Field(default=72, ge=2, multiple_of=2)
    cross_blocks: PositiveInt = 4
    fusion_blocks: PositiveInt = 4
    scales: Literal["both", "fine", "coarse"] = "both"
    saliency: bool = True
    window_s: int = Field(default=1, ge=1, le=5)

    def build(self) -> "PaperCMMST":
        return PaperCMMST(self)


class GridPool(nn.Module):
    """A 3×3 convolution over each time slice of tokens. It wraps at the seam."""

    def __init__(self, width: int, grid: tuple[int, int], stride: int, learned: bool = True):
        super().__init__()
        self.grid = grid
        self.pool: nn.Module = nn.MaxPool2d(3, stride, (1, 0))
        if learned:
            self.pool = nn.Conv2d(width, width, 3, stride, (1, 0), groups=width, bias=False)

    def forward(self, tokens_BLD: Tensor) -> Tensor:
        batch, _, width = tokens_BLD.shape
        slices = tokens_BLD.reshape(-1, *self.grid, width)
        slices = torch.cat([slices[:, :, -1:], slices, slices[:, :, :1]], dim=2)
        pooled: Tensor = self.pool(slices.permute(0, 3, 1, 2))
        return pooled.permute(0, 2, 3, 1).reshape(batch, -1, width).contiguous()


class CubeEmbedding(nn.Module):
    """Two strided 3D convolutions, and learned positions in space and time."""

    def __init__(self, preset: Paper, seconds: int, grid: tuple[int, int]) -> None:
        super().__init__()
        (rows, columns), width = _SIZES[preset.size][0], preset.width
        half_cube = (2, rows // grid[0] // 2, columns // grid[1] // 2)
        self.cubes = nn.Sequential(
            nn.Conv3d(1, width // 2, half_cube, half_cube),
            nn.ReLU(),
            nn.Conv3d(width // 2, width, (5, 2, 2), (5, 2, 2)),
        )
        self.space = nn.Parameter(torch.randn(*grid, width) * 0.02)
        self.time = nn.Parameter(
            torch.randn(seconds * preset.frames_a_second // 10, 1, 1, width) * 0.02
        )

    def forward(self, maps_BFYX: Tensor) -> Tensor:
        cubes: Tensor = self.cubes(maps_BFYX[:, None]).permute(0, 2, 3, 4, 1)
        return (cubes + self.space + self.time).flatten(1, 3)


class Maps(nn.Module):
    """The contract's inputs, drawn as the maps that the paper reads."""

    frame_of_sample: Tensor
    frame_of_instant: Tensor
    down: Tensor
    across: Tensor
    yaw_X: Tensor
    pitch_Y: Tensor

    def __init__(self, preset: Paper, contract: Contract) -> None:
        super().__init__()
        fps, (rows, columns) = preset.frames_a_second, _SIZES[preset.size][0]
        frames_F = np.arange(1, (1 + preset.window_s) * fps + 1) / fps - 1
        yaw_X, pitch_Y = tile_centres(columns, rows)
        cell_yaw, cell_pitch = tile_centres(COLUMNS, ROWS)
        across = [np.interp(yaw_X, cell_yaw, one, period=360) for one in np.eye(COLUMNS)]
        for name, value in {
            "frame_of_sample": blend(frames_F[:fps], np.linspace(-1, 0, contract.history_samples)),
            "frame_of_instant": blend(frames_F, np.array(contract.saliency_instants_s)),
            "down": blend(-pitch_Y, -cell_pitch),
            "across": np.array(across),
            "yaw_X": yaw_X,
            "pitch_Y": pitch_Y,
        }.items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)
        self.blur_deg = max(_BLUR_DEG, 0.6 * 360 / columns)

    def head(self, trajectory_BH3: Tensor) -> Tensor:
        path_BF3 = self.frame_of_sample @ trajectory_BH3
        across_BFX = _wrap(self.yaw_X - path_BF3[..., :1]) / self.blur_deg
        down_BFY = (self.pitch_Y - path_BF3[..., 1:2]) / self.blur_deg
        down_BFY, across_BFX = (
            torch.exp(-0.5 * (d * d).clamp(max=60)) for d in (down_BFY, across_BFX)
        )
        return down_BFY[..., None] * across_BFX[:, :, None]

    def saliency(self, maps_BTC: Tensor) -> Tensor:
        maps_BTC = maps_BTC - maps_BTC.amin(-1, keepdim=True)
        maps_BFC = self.frame_of_instant @ (maps_BTC / (maps_BTC.amax(-1, keepdim=True) + 1e-3))
        return self.down @ torch.unflatten(maps_BFC, -1, (ROWS, COLUMNS)) @ self.across


class PaperCMMST(nn.Module):
    """CMMST as the paper gives it."""

    tiles_4C: Tensor

    def __init__(self, preset: Paper) -> None:
        super().__init__()
        frames = preset.window_s * _OUTPUT_FPS
        self.preset = preset
        self.contract = Contract(
            history_samples=31,
            saliency_instants_s=tuple(range(-1, preset.window_s + 1)),
            future_instants_s=tuple((np.arange(1, frames + 1) / _OUTPUT_FPS).tolist()),
        )
        _, fine = _SIZES[preset.size]
        self.coarse = (fine[0] // 2, fine[1] // 2)
        grid = self.coarse if preset.scales == "coarse" else fine
        self.maps = Maps(preset, self.contract)
        self.embed_trajectory = CubeEmbedding(preset, 1, grid)
        self.embed_saliency = CubeEmbedding(preset, 1 + preset.window_s, grid)

        # Width and heads double at the second and the fourth block, and the second halves the grid.
        width, heads, cross = preset.width, 1, []
        for index in range(preset.cross_blocks):
            growth = 2 if index in (1, 3) else 1
            stride = 2 if index == 1 and preset.scales == "both" else 1
            heads *= growth
            cross.append(_block(width, heads, grid, stride, width * growth))
            width, grid = width * growth, (grid[0] // stride, grid[1] // stride)
        fusion = [_block(width, heads, grid, 1, width) for _ in range(preset.fusion_blocks)]
        self.transformer = CrossModalTransformer(cross, fusion)
        self.grid = grid
        tiles_a_token = CELLS // (self.coarse[0] * self.coarse[1])
        self.head = nn.Sequential(
            nn.LayerNorm(2 * width), nn.Linear(2 * width, frames * tiles_a_token)
        )

        yaw, pitch = np.meshgrid(*tile_centres(COLUMNS, ROWS))
        tiles = np.stack([yaw.ravel(), pitch.ravel(), *np.full((2, CELLS), _TILE_SCALE_DEG)])
        self.register_buffer("tiles_4C", torch.tensor(tiles, dtype=torch.float32), persistent=False)

    def forward(
        self, trajectory_BH3: Tensor, content_BTC: Tensor, audience_BTC: Tensor, crowd_BT2: Tensor
    ) -> tuple[Tensor, Tensor]:
        # The paper has one channel of saliency: here the audience where there is one, else content.
        maps_BTC = torch.where(crowd_BT2[..., :1] > 0, audience_BTC, content_BTC)
        trajectory_BLD = self.embed_trajectory(self.maps.head(trajectory_BH3))
        saliency_BLD = self.embed_saliency(self.maps.saliency(maps_BTC * self.preset.saliency))
        tokens_BLD = self.transformer(trajectory_BLD, product(trajectory_BLD, saliency_BLD))

        # The last time slice of each stream gives each tile's odds in every frame.
        size, past = self.grid[0] * self.grid[1], self.preset.frames_a_second // 10
        last = [tokens_BLD[:, (past - 1) * size : past * size], tokens_BLD[:, -size:]]
        odds_BFYX = torch.unflatten(self.head(torch.cat(last, dim=-1)).mT, -1, self.grid)
        odds_BFYX = nn.functional.avg_pool2d(odds_BFYX, self.grid[0] // self.coarse[0])
        # At the small size, a token speaks for several tiles.
        within = (-1, ROWS // self.coarse[0], COLUMNS // self.coarse[1])
        odds = torch.unflatten(odds_BFYX, 1, within).permute(0, 1, 4, 2, 5, 3)
        weight_BFC = odds.flatten(2).softmax(-1)

        tiles_BF4C = self.tiles_4C.expand(*weight_BFC.shape[:2], -1, -1)
        likeliest_BF2 = self.tiles_4C[:2].T[weight_BFC.argmax(-1)]
        now_B12 = trajectory_BH3[:, -1:, :2]
        direction_BF2 = now_B12 + _wrap(likeliest_BF2 - now_B12)
        return torch.cat([weight_BFC[:, :, None], tiles_BF4C], dim=2), direction_BF2


def _block(width: int, heads: int, grid: tuple[int, int], stride: int, width_out: int) -> Block:
    pools = GridPool(width, grid, stride), GridPool(width, grid, 2), GridPool(width, grid, 2)
    skip = GridPool(width, grid, stride, learned=False) if stride > 1 else None
    return Block(PooledAttention(width, heads, pools), width, 4 * width, width_out, skip)


def _wrap(angle_deg: Tensor) -> Tensor:
    return angle_deg - 360 * torch.round(angle_deg / 360)
