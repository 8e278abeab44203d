"""CMMST in torch. Only training imports this package; the service runs its ONNX export."""

from typing import Annotated, TypeAlias

from pydantic import Field

from model.network.paper import Paper, PaperNetwork
from model.network.realtime import Realtime, RealtimeNetwork

Preset: TypeAlias = Annotated[Realtime | Paper, Field(discriminator="preset")]
Network: TypeAlias = RealtimeNetwork | PaperNetwork
