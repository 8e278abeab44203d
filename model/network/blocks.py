"""The transformer that both presets share. Equation numbers are the paper's.

B batch · L query tokens · M key tokens · D width
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class PooledAttention(nn.Module):
    """Attention whose queries, keys and values are pooled to fewer tokens (equations 1 and 2)."""

    def __init__(self, width: int, heads: int, pools: tuple[nn.Module, nn.Module, nn.Module]):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.pool_query, self.pool_key, self.pool_value = pools

    def forward(self, tokens_BLD: Tensor, context_BMD: Tensor) -> Tensor:
        query = self._split(self.pool_query(self.query(tokens_BLD)))
        key = self._split(self.pool_key(self.key(context_BMD)))
        value = self._split(self.pool_value(self.value(context_BMD)))
        mixed = torch.softmax(query @ key.mT * query.shape[-1] ** -0.5, dim=-1) @ value
        attended: Tensor = self.out(mixed if self.heads == 1 else mixed.transpose(1, 2).flatten(2))
        return attended

    def _split(self, tokens_BLD: Tensor) -> Tensor:
        if self.heads == 1:
            return tokens_BLD
        return torch.unflatten(tokens_BLD, -1, (self.heads, -1)).transpose(1, 2)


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
        out: Tensor = self.widen(tokens_BLD) + self.mlp(self.norm_mlp(tokens_BLD))
        return out


class CrossModalTransformer(nn.Module):
    """The product, N cross-attention blocks, then K fusion blocks over both streams."""

    def __init__(self, cross: Iterable[Block], fusion: Iterable[Block]):
        super().__init__()
        self.cross = nn.ModuleList(cross)
        self.fusion = nn.Sequential(*fusion)

    def forward(self, trajectory_BLD: Tensor, saliency_BMD: Tensor) -> Tensor:
        """Saliency tokens run in time order, and the first L cover the trajectory's second."""
        past = trajectory_BLD.shape[1]
        product_BLD = trajectory_BLD * saliency_BMD[:, :past]
        hybrid_BMD = torch.cat([product_BLD, saliency_BMD[:, past:]], dim=1)
        for block in self.cross:
            trajectory_BLD, hybrid_BMD = (
                block(trajectory_BLD, hybrid_BMD),
                block(hybrid_BMD, trajectory_BLD),
            )
        fused: Tensor = self.fusion(torch.cat([trajectory_BLD, hybrid_BMD], dim=1))
        return fused


def mlp(width: int, hidden: int, width_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width_out))
