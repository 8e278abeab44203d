"""How gradients become steps: the optimizers, and their learning rate over a run."""

from typing import Any

import torch

from training.fit.config import Config

# Muon evens out a matrix's singular values, which says nothing of one with few rows or columns.
_MUON_SIDE = 32


class Optimizer:
    """AdamW; and where the config asks for it, Muon for the hidden layers' matrices."""

    def __init__(self, network: torch.nn.Module, config: Config) -> None:
        self._config = config
        hidden, decaying, others = [], [], []
        for name, weight in network.named_parameters():
            if not name.endswith("weight") or weight.ndim == 1:
                others.append(weight)
            elif config.optimizer == "muon" and _is_hidden_matrix(name, weight):
                hidden.append(weight)
            else:
                decaying.append(weight)
        decay = config.weight_decay
        groups: list[dict[str, Any]] = [
            {"params": decaying, "weight_decay": decay},
            {"params": others, "weight_decay": 0.0},
        ]
        self._parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
        if hidden:
            muon = torch.optim.Muon(hidden, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
            self._parts.append(muon)

    def step(self, step: int) -> None:
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = _learning_rate(self._config, step)
            part.step()
            part.zero_grad()

    def states(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def _is_hidden_matrix(name: str, weight: torch.Tensor) -> bool:
    return weight.ndim == 2 and min(weight.shape) >= _MUON_SIDE and not name.startswith("head.")


def _learning_rate(config: Config, step: int) -> float:
    if config.schedule == "constant":
        return config.learning_rate
    # A short warm-up, then a straight line to zero.
    warm_up = min(300, config.steps / 10)
    return config.learning_rate * min((step + 1) / warm_up, 1 - step / config.steps)
