"""The processes that train one model together."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from thriftseg.runtime.hardware import default_device
from thriftseg.training.launch import STORE_VARIABLE

LOST_RANK_TIMEOUT = timedelta(minutes=10)
LONGEST_WAIT = timedelta(days=7)
Item = TypeVar("Item")


class _Sum(torch.autograd.Function):
    """`dist.all_reduce` with a gradient. Every rank computes the same loss, and DDP's averaging undoes the summing."""

    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def total(self, tensor: Tensor) -> Tensor:
        return tensor if self.count == 1 else _Sum.apply(tensor)

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def own(self, items: Sequence[Item]) -> Sequence[Item]:
        """This rank's share of independent work."""
        return items[self.rank :: self.count]

    def share_buffers(self, module: nn.Module) -> None:
        """Batch norm can be synchronised only on GPUs; elsewhere each rank's running statistics drift apart."""
        if self.count > 1 and self.device.type != "cuda":
            for buffer in module.buffers():
                dist.broadcast(buffer, 0)

    def parallel(self, module: nn.Module) -> nn.Module:
        if self.count == 1:
            return module
        if self.device.type == "cuda":
            convert_sync_batchnorm(module)  # torch's own drops the activation that timm fuses into a batch norm
        return DistributedDataParallel(module, broadcast_buffers=False, gradient_as_bucket_view=True)


@contextmanager
def joined_ranks(*, independent: bool = False) -> Iterator[Ranks]:
    """The ranks that torchrun started, or this process alone. `independent` ones only exchange notes, at long gaps."""
    if default_device().type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    ranks = Ranks(default_device(), int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
    if ranks.count == 1:
        yield ranks
        return
    dist.init_process_group(
        "nccl" if ranks.device.type == "cuda" and not independent else "gloo",
        init_method=os.environ.get(STORE_VARIABLE, "env://"),
        rank=ranks.rank,
        world_size=ranks.count,
        timeout=LONGEST_WAIT if independent else LOST_RANK_TIMEOUT,
    )
    yield ranks
    if independent:
        dist.barrier()  # torchrun would give up on a node that ends long after the first
    dist.destroy_process_group()
