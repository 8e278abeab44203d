"""A network of the user's own, under the same contract as CMMST."""

import pkgutil
import sys
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, Field, JsonValue

from model.cmmst.layers import CONTRACT
from model.errors import ForeviewError


class Custom(BaseModel, frozen=True, extra="forbid"):
    """Names a torch module as `file:Class`, to be imported from the working folder or the path."""

    preset: Literal["custom"] = "custom"
    module: str = Field(pattern=r"^\w+(\.\w+)*:\w+$")
    options: dict[str, JsonValue] = {}  # the class's keyword arguments

    def build(self) -> Any:
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            kind = pkgutil.resolve_name(self.module.replace(".py:", ":"))
        except (ImportError, AttributeError) as error:
            raise ForeviewError(f"cannot import {self.module} from {here}: {error}") from None
        if not (isinstance(kind, type) and issubclass(kind, torch.nn.Module)):
            raise ForeviewError(f"{self.module} is not a subclass of torch.nn.Module")
        network: Any = kind(**self.options)
        network.contract = CONTRACT
        self._check(network)
        return network

    def _check(self, network: torch.nn.Module) -> None:
        with torch.no_grad():
            outputs = network.eval()(*map(torch.as_tensor, CONTRACT.probe_inputs(2)))
        network.train()
        rows = (2, len(CONTRACT.future_instants_s))
        shapes = [tuple(output.shape) for output in outputs] if isinstance(outputs, tuple) else []
        if len(shapes) != 2 or (shapes[0][:-1], shapes[1]) != ((*rows, 5), (*rows, 2)):
            raise ForeviewError(
                f"{self.module} must return a mixture of [batch, {rows[1]}, 5, components] and a "
                f"direction of [batch, {rows[1]}, 2], but gave {shapes or 'no such pair'}"
            )
        weights, scales = outputs[0][:, :, 0], outputs[0][:, :, 3:]
        if not ((weights >= 0).all() and (weights.sum(-1) <= 1.001).all() and (scales > 0).all()):
            raise ForeviewError(
                f"{self.module} must give weights that sum to at most 1, and scales above 0"
            )
