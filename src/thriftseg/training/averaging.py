"""A teacher that is a moving average of its student."""

from collections.abc import Mapping

import torch
from torch import Tensor


@torch.no_grad()
def follow(teacher: Mapping[str, Tensor], student: Mapping[str, Tensor], decay: float, step: int) -> None:
    """Moves the teacher's tensors towards the student's of the same names. At first it is their plain mean."""
    names = [name for name, tensor in teacher.items() if tensor.is_floating_point()]
    ema_weight = max(1 - decay, 1 / (step + 1))
    torch._foreach_lerp_([teacher[name] for name in names], [student[name] for name in names], ema_weight)
