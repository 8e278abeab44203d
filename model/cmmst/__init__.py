"""CMMST in torch. Only training imports this package; the service runs its ONNX export."""

from typing import Annotated, TypeAlias

from pydantic import Field

from model.cmmst.paper import Paper, PaperNetwork
from model.cmmst.realtime import Realtime, RealtimeNetwork

Preset: TypeAlias = Annotated[Realtime | Paper, Field(discriminator="preset")]
Network: TypeAlias = RealtimeNetwork | PaperNetwork
