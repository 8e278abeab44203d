"""Where training runs: one process, or several under `torchrun`; on the CPU or on CUDA."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from model.errors import ForeviewError
from service.process import reuse_freed_memory


@dataclass(frozen=True)
class Process:
    """This process's device, and its place among those that train together."""

    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and speaks."""
        return self.rank == 0

    def share(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the processes."""
        return nn.parallel.DistributedDataParallel(network) if self.count > 1 else network

    def total(self, value: float) -> float:
        tensor = torch.tensor(value, dtype=torch.float64, device=self.device)
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor.item()


@contextmanager
def this_process(wanted: str) -> Iterator[Process]:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise ForeviewError("CUDA is not available: it needs an NVIDIA GPU and torch's CUDA build")
    # The tails of the likelihood are full of denormal numbers, which are slow.
    torch.set_flush_denormal(True)
    reuse_freed_memory(1024)
    device = torch.device("cpu")
    if wanted != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    with ExitStack() as stack:
        stack.callback(torch.set_flush_denormal, False)
        if distributed.is_torchelastic_launched():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
            yield Process(device, distributed.get_rank(), distributed.get_world_size())
        else:
            yield Process(device)
