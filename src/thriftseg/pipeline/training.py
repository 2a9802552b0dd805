"""What the two training stages share."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from thriftseg.formats.card import WEIGHTS_FILE
from thriftseg.formats.scores import HISTORY_FILE
from thriftseg.models.storage import save_tensors
from thriftseg.pipeline.job import Job
from thriftseg.runtime.hardware import default_device, describe
from thriftseg.studies.plans import FinetunePlan, PretrainPlan
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.checkpoints import Checkpoints, resumable
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks, joined_ranks
from thriftseg.training.task import Task, recompute_activations

AnyTask = TypeVar("AnyTask", bound=Task)


@contextmanager
def training_ranks(job: Job) -> Iterator[tuple[Ranks, Checkpoints | None]]:
    """The first rank has the checkpoints, which are kept until the block has ended well."""
    with (
        nullcontext(Ranks(default_device())) if job.alone else joined_ranks() as ranks,
        resumable(f"{job.context.study}-{job.stage}", job.fingerprint)
        if ranks.is_first
        else nullcontext() as checkpoints,
    ):
        yield ranks, checkpoints


def trained(
    plan: PretrainPlan | FinetunePlan,
    job: Job,
    build: Callable[[], AnyTask],
    ranks: Ranks,
    checkpoints: Checkpoints | None,
) -> tuple[AnyTask, Trainer]:
    """The task at the checkpoint that is kept, on every rank."""
    torch.manual_seed(plan.seed)
    task = build()
    if job.recompute:
        recompute_activations(task)
    trainer = Trainer(task, plan.recipe, plan.seed, ranks)
    job.log.tags({"device": describe(ranks.device), "ranks": ranks.count})
    history = trainer.fit(job.stage, job.log, checkpoints)
    job.log.metrics({"best_step": history.best_step})
    job.log.tags({"training_seconds": round(trainer.position.seconds)})
    if ranks.is_first:
        history.write(plan.out / HISTORY_FILE, indent=None)
    return task, trainer


def train_aside(
    plan: PretrainPlan | FinetunePlan,
    job: Job,
    name: str,
    build: Callable[[], AnyTask],
    kept_of: Callable[[AnyTask], dict[str, Tensor]],
    target: Path,
    ranks: Ranks,
    checkpoints: Checkpoints | None,
) -> None:
    """A fold or a repeat. Its tensors lie with the checkpoints until the stage ends, so that a kill loses none."""
    checkpoints = checkpoints and Checkpoints(checkpoints.folder / name)
    kept = checkpoints and checkpoints.folder / WEIGHTS_FILE
    if not ranks.gather(kept and kept.exists())[0]:
        task, _ = trained(plan, replace(job, stage=f"{job.stage}, {name}", log=EventLog()), build, ranks, checkpoints)
        if kept:
            save_tensors(kept, kept_of(task))
    if kept:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(kept, target)
