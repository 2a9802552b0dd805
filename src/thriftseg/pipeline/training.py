"""What the two training stages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch

from thriftseg.hardware import describe
from thriftseg.pipeline.job import Job
from thriftseg.plan.stages import FinetunePlan, PretrainPlan
from thriftseg.scores import HISTORY_FILE
from thriftseg.tasks.task import Task
from thriftseg.training.checkpoints import resumable
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import joined_ranks

AnyTask = TypeVar("AnyTask", bound=Task)


@contextmanager
def trained(
    plan: PretrainPlan | FinetunePlan, job: Job, build: Callable[[], AnyTask]
) -> Iterator[tuple[AnyTask, Trainer]]:
    """Yields the task at its best checkpoint, on every rank. Resume state is kept until the block has ended well."""
    with (
        joined_ranks() as ranks,
        resumable(f"{job.context.study}-{job.stage}", job.fingerprint)
        if ranks.is_first
        else nullcontext() as checkpoints,
    ):
        torch.manual_seed(plan.seed)
        task = build()
        trainer = Trainer(task, plan.recipe, plan.seed, ranks)
        job.journal.tags({"device": describe(ranks.device), "ranks": ranks.count})
        history = trainer.fit(job.stage, job.journal, checkpoints)
        job.journal.metrics({"best_step": history.best_step})
        job.journal.tags({"training_seconds": round(trainer.position.seconds)})
        if ranks.is_first:
            history.write(plan.out / HISTORY_FILE, indent=None)
        yield task, trainer
