"""How trainings share a CPU. With one thread each they do more in all, and none waits on a thread without a core."""

import math
from collections import Counter
from collections.abc import Callable

from thriftseg.pipeline.memory import bytes_needed
from thriftseg.runtime.host import usable_memory
from thriftseg.runtime.workspace import PSEUDO_LABELS
from thriftseg.studies.plans import FinetunePlan, PretrainPlan

MOST_PROCESSES = 16
MEMORY_SHARE = 0.8
SCORING_BYTES = 2.5e9
Training = PretrainPlan | FinetunePlan


def share_out(
    pending: dict[str, Training], lengths: dict[str, float], cores: int, needs: Callable[[Training], float]
) -> dict[str, int]:
    """Each gets threads for its share of the work that can run beside it, or of the memory if that is more."""
    phases = {name: (plan.kind, PSEUDO_LABELS in plan.inputs) for name, plan in pending.items()}
    totals = Counter[tuple[str, bool]]()
    for name, phase in phases.items():
        totals[phase] += math.ceil(lengths[name])
    return {
        name: max(round(cores * lengths[name] / totals[phases[name]]), least_threads(cores, needs(plan)))
        for name, plan in pending.items()
    }


def least_threads(cores: int, needed_bytes: float) -> int:
    """So that as many processes as fill the cores also fit the memory."""
    return min(cores, math.ceil(cores * max(needed_bytes / (MEMORY_SHARE * usable_memory()), 1 / MOST_PROCESSES)))


def training_bytes(plan: Training, classes: int, *, half: bool) -> float:
    return bytes_needed(plan, plan.recipe.batch_size, classes, half=half, recompute=False)


def side_by_side(threads: list[int], cores: int) -> int:
    """How many of these, from the first on, run at once."""
    return max(1, sum(sum(threads[: place + 1]) <= cores for place in range(len(threads))))
