"""CMMST in torch. Only training imports this package; the service runs its ONNX export."""

from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field

from model.cmmst.custom import Custom
from model.cmmst.paper import Paper
from model.cmmst.realtime import Realtime
from model.cmmst.realtime_0_2 import Realtime02

_SIZES_OF_0_2 = Realtime02.model_fields.keys() - Realtime.model_fields.keys()


def _with_preset(network: Any) -> Any:
    """The preset is `realtime` unless named. Files from 0.2.0 are known by their sizes' names."""
    if isinstance(network, dict) and "module" in network:
        return {"preset": "custom"} | network
    if not isinstance(network, dict) or network.get("preset", "realtime") != "realtime":
        return network
    return network | {"preset": "realtime-0.2" if network.keys() & _SIZES_OF_0_2 else "realtime"}


Preset: TypeAlias = Annotated[
    Realtime | Realtime02 | Paper | Custom,
    Field(discriminator="preset"),
    BeforeValidator(_with_preset),
]
