"""How each training uses the ranks. It is settled for the whole study before the first one starts."""

import math
import os

import torch

from thriftseg.errors import ThriftsegError
from thriftseg.formats.records import Record
from thriftseg.pipeline.memory import bytes_needed
from thriftseg.runtime.console import byte_size
from thriftseg.runtime.gpus import visible_gpus
from thriftseg.runtime.hardware import autocast_dtype
from thriftseg.studies.plans import FinetunePlan, PretrainPlan, StagePlan

LARGE_PIXELS = 2e11
"""A training of fewer, over all its steps, takes a fast GPU minutes: too little to repay the ranks' talk."""


class TooLarge(ThriftsegError):
    def __init__(self, stage: str, cause: str) -> None:
        super().__init__(f"{stage} {cause}")
        self.stage = stage


class Placement(Record):
    slices: int
    """Over how many of a machine's ranks each batch is cut; 0 to train whole, beside others."""
    recompute: bool
    pixels: float
    """A measure of its length."""


class Machine(Record):
    ranks: int
    """0 on a CPU whose cores are shared out by threads."""
    memory: float
    """Of each rank's GPU; 0 on a CPU, where it isn't checked."""
    half: bool


def place_all(
    plans: dict[str, StagePlan], machine: Machine, train: int, pool: int, classes: int
) -> dict[str, Placement]:
    return {
        stage: _place(stage, plan, machine, train if isinstance(plan, FinetunePlan) else pool, classes)
        for stage, plan in plans.items()
        if isinstance(plan, PretrainPlan | FinetunePlan)
    }


def _place(stage: str, plan: PretrainPlan | FinetunePlan, machine: Machine, samples: int, classes: int) -> Placement:
    recipe = plan.recipe
    pixels = recipe.total_steps(samples) * recipe.batch_size * recipe.size**2 * plan.method.work
    pixels *= plan.repeats if isinstance(plan, PretrainPlan) else 1
    most = min(machine.ranks, recipe.batch_size // 2)  # batch norm needs two images a rank
    is_large = machine.ranks > 0 and pixels > float(os.environ.get("THRIFTSEG_LARGE_PIXELS", LARGE_PIXELS))
    for slices in (most,) if is_large else (0, most):
        for recompute in (False, True):
            images = math.ceil(recipe.batch_size / max(slices, 1))
            needed = machine.memory and bytes_needed(plan, images, classes, half=machine.half, recompute=recompute)
            if needed <= machine.memory:
                return Placement(slices=slices, recompute=recompute, pixels=pixels)
    raise TooLarge(
        stage,
        f"would need about {byte_size(needed)} on each GPU, which has {byte_size(machine.memory)}. Nothing has been "
        f"trained yet: lower its batch_size (now {recipe.batch_size}) or size (now {recipe.size})",
    )


def this_machine(ranks: int) -> Machine:
    gpus = visible_gpus()
    half = gpus is not None and autocast_dtype(torch.device("cuda", 0)) is not None
    return Machine(ranks=ranks, memory=gpus.memory if gpus else 0, half=half)
