"""What the benchmarks share: real images, packed once, and our side of each comparison."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import torch

from benchmarks.gpu.simulated import is_simulated, simulate_if_asked
from thriftseg.pipeline import finetune, pretrain
from thriftseg.pipeline.in_process import run_study
from thriftseg.pipeline.job import Job
from thriftseg.runtime.hardware import autocast, autocast_dtype, default_device
from thriftseg.runtime.host import tune_allocator
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.params import settings_from
from thriftseg.studies.plans import FinetunePlan
from thriftseg.studies.study import Study
from thriftseg.tracking.event_log import EventLog, FileEventLog
from thriftseg.tracking.run_tags import Context
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks

simulate_if_asked()
DEVICE, SIMULATED = default_device(), is_simulated()
ON_GPU = DEVICE.type == "cuda"
WARMUP_STEPS, TIMED_STEPS = (1, 1) if SIMULATED else (10, 40) if ON_GPU else (4, 4)
BATCH_DIVISOR = 32 if SIMULATED else 1 if ON_GPU else 8
ROUNDS = 1 if SIMULATED else 2
Sides = dict[str, Callable[[], float]]
CONTEXT = Context(study="benchmark", profile="paper", experiment="benchmark", source="voc", stages={})


@dataclass
class Bench:
    """Used in an empty folder, which becomes the root of its studies."""

    voc: Path
    model: Path | None
    imagenet_weights: Path | None = None
    dinov2: Path | None = None
    lightly_train: Path | None = None
    """The Python of an environment that has it."""
    _prepared: str = field(default="", init=False)

    def study(self, name: str, *assignments: str) -> Study:
        """At the published settings, on VOC 2007, and prepared up to its first training."""
        data = {"source": str(self.voc), "voc_protocol": "2007"}
        typed = {"study": name, "profile": "paper", "data": data, "finetune": {"seeds": [0]}}
        study = settings_from(overlay(typed, assigned(list(assignments))))
        if self._prepared != name:
            run_study(study, until=[stage for stage, plan in study.stages().items() if plan.kind == "weights"][-1])
            self._prepared = name
        return study

    def plan(self, stage: str):
        """With the published batch on a GPU, and an eighth of it on a CPU."""
        plan = self.study("pretraining", "skip=[imagenet]").stages()[stage]
        batch_size = plan.recipe.batch_size // BATCH_DIVISOR
        changes = {"batch_size": batch_size, "epochs": None, "steps": WARMUP_STEPS + TIMED_STEPS, "validations": 1}
        return plan.model_copy(update={"recipe": plan.recipe.model_copy(update=changes)})

    def train_model(self, until: str = "finetune@imagenet-0") -> None:
        """The CRF's speed depends on how sure the network is, so it needs a trained one."""
        short = "profile=quick", "skip=[none, barlow, orig, cc, has]", "finetune.size=256", "finetune.epochs=15"
        short += ("finetune.size=64", "finetune.epochs=1") * SIMULATED
        short += (f"weights.files.imagenet={self.imagenet_weights}",) * bool(self.imagenet_weights)
        run_study(self.study("pretraining", *short), until)
        self.model, self._prepared = Path("data/generated/runs/imagenet-0/model").resolve(), ""

    def listed(self, split: str) -> list[str]:
        return (self.voc / "ImageSets/Segmentation" / f"{split}.txt").read_text().split()

    def photos(self) -> list[Path]:
        """Those with masks, which every copy of VOC has at their original size."""
        return [self.voc / "JPEGImages" / f"{name}.jpg" for name in self.listed("trainval")]


def task_of(plan):
    torch.manual_seed(0)
    if isinstance(plan, FinetunePlan):
        return finetune.Tasks(plan, Job("benchmark", "", CONTEXT, EventLog())).build()
    return pretrain.build_task(plan)


def our_speed(plan) -> float:
    """Images a second in the real loop: loader, augmentation, step and log."""
    task, ends = task_of(plan), []
    task.validation_samples = _FirstFew(task.validation_samples)
    task.after_step = lambda step: ends.append(now()) if step.number + 1 in (WARMUP_STEPS, plan.recipe.steps) else None
    Trainer(task, plan.recipe, 0, Ranks(DEVICE)).fit("benchmark", FileEventLog(Path(f"log-{time.time_ns()}")), None)
    return TIMED_STEPS * plan.recipe.batch_size / (ends[1] - ends[0])


@dataclass
class _FirstFew:
    samples: object

    def __len__(self) -> int:
        return 2

    def __getitem__(self, key):
        return self.samples[key]


def now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def in_turn(ours: Sides, peers: Sides) -> dict[str, float]:
    """Each side's mean over rounds in which they take turns, so that a drifting machine favours none.

    Each has a process of its own, with the allocator tuned as our commands tune it.
    """
    sides, spawn = ours | peers, multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn, tune_allocator)) for name in sides}
        rounds = [{name: processes[name].submit(_run, sides[name]).result() for name in sides} for _ in range(ROUNDS)]
    return {name: statistics.mean(figures[name] for figures in rounds) for name in sides}


def _run(side: Callable[[], float]) -> float:
    multiprocessing.set_start_method(None, force=True)  # loaders start their workers as they would in a script
    return side()


def compared(ours: float, peer: float, **more: object) -> dict:
    return {"ours": ours, "peer": peer, "unit": "images/s", "speedup": ours / peer, **more}


def mixed_precision() -> torch.autocast:
    return autocast(DEVICE, autocast_dtype(DEVICE))


@cache
def matrix_product_rate() -> float:
    """FLOP a second, in the precision that training uses."""
    side = 8192 if ON_GPU and not SIMULATED else 2048
    matrix = torch.randn(side, side, device=DEVICE, dtype=autocast_dtype(DEVICE))
    times = []
    for _ in range(8):
        started = now()
        matrix @ matrix
        times.append(now() - started)
    return 2 * side**3 / min(times)
