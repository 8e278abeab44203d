"""The transformer that the presets share. Equation numbers are the paper's.

B batch · L query tokens · M key tokens · D width
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

# Below this, attention written out makes a smaller, quicker graph than the fused kernel's export.
_MANY_TOKENS = 32


class PooledAttention(nn.Module):
    """Attention whose queries, keys and values are pooled to fewer tokens (equations 1 and 2)."""

    def __init__(
        self,
        width: int,
        heads: int,
        pools: tuple[nn.Module, nn.Module, nn.Module],
        inner: int | None = None,
    ):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(width, inner or width) for _ in range(3))
        self.out = nn.Linear(inner or width, width)
        self.pool_query, self.pool_key, self.pool_value = pools

    def forward(self, tokens_BLD: Tensor, context_BMD: Tensor) -> Tensor:
        query_BLD = self.pool_query(_each(self.query, tokens_BLD))
        key_BMD = self.pool_key(_each(self.key, context_BMD))
        value_BMD = self.pool_value(_each(self.value, context_BMD))
        if self.heads == 1 and query_BLD.shape[1] < _MANY_TOKENS:
            odds_BLM = query_BLD @ key_BMD.mT * query_BLD.shape[-1] ** -0.5
            mixed_BLD = odds_BLM.softmax(-1) @ value_BMD
        else:
            query, key, value = (
                torch.unflatten(part, -1, (self.heads, -1)).transpose(1, 2)
                for part in (query_BLD, key_BMD, value_BMD)
            )
            mixed_BLD = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        attended: Tensor = _each(self.out, mixed_BLD)
        return attended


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


class Block(nn.Module):
    """Attention, then an MLP that may widen the tokens (equations 3 and 4)."""

    def __init__(
        self,
        attention: PooledAttention,
        width: int,
        hidden: int,
        width_out: int | None = None,
        pool_skip: nn.Module | None = None,
    ):
        super().__init__()
        self.attention = attention
        self.pool_skip = pool_skip or nn.Identity()
        self.norm_attention, self.norm_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mlp = mlp(width, hidden, width_out or width)
        self.widen = (
            nn.Linear(width, width_out) if width_out not in (None, width) else nn.Identity()
        )

    def forward(self, tokens_BLD: Tensor, context_BMD: Tensor | None = None) -> Tensor:
        normed_BLD = self.norm_attention(tokens_BLD)
        context_BMD = normed_BLD if context_BMD is None else self.norm_attention(context_BMD)
        tokens_BLD = self.pool_skip(tokens_BLD) + self.attention(normed_BLD, context_BMD)
        out: Tensor = self.widen(tokens_BLD) + _each(self.mlp, self.norm_mlp(tokens_BLD))
        return out


class CrossModalTransformer(nn.Module):
    """N cross-attention blocks, then K fusion blocks over both streams."""

    def __init__(
        self, cross: Iterable[Block], fusion: Iterable[nn.Module], pool: nn.Module | None = None
    ):
        super().__init__()
        self.pool = pool or nn.Identity()
        self.cross = nn.ModuleList(cross)
        self.fusion = nn.Sequential(*fusion)

    def forward(self, trajectory_BLD: Tensor, hybrid_BMD: Tensor) -> Tensor:
        trajectory_BLD, hybrid_BMD = self.pool(trajectory_BLD), self.pool(hybrid_BMD)
        for block in self.cross:
            trajectory_BLD, hybrid_BMD = (
                block(trajectory_BLD, hybrid_BMD),
                block(hybrid_BMD, trajectory_BLD),
            )
        fused: Tensor = self.fusion(torch.cat([trajectory_BLD, hybrid_BMD], dim=1))
        return fused


def product(trajectory_BLD: Tensor, saliency_BMD: Tensor) -> Tensor:
    """The hybrid stream: saliency, its first L tokens multiplied by the trajectory's."""
    past = trajectory_BLD.shape[1]
    return torch.cat([trajectory_BLD * saliency_BMD[:, :past], saliency_BMD[:, past:]], dim=1)


def mlp(width: int, hidden: int, width_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width_out))


def _each(layer: nn.Module, tokens_BLD: Tensor) -> Tensor:
    """Over tokens as the rows of one matrix, where onnxruntime fuses a layer's bias and ReLU."""
    _, length, width = tokens_BLD.shape
    rows: Tensor = layer(tokens_BLD.reshape(-1, width))
    return rows.reshape(-1, length, rows.shape[1])
