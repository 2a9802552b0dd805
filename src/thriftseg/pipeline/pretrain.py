"""Self-supervised pre-training on the unlabelled pool."""

import math

import numpy as np

from thriftseg import workspace
from thriftseg.console import duration, say
from thriftseg.data.packs import Pack
from thriftseg.data.sampling.samples import Samples, Subset, Whole
from thriftseg.models.card import CARD_FILE, Normalisation, Origin, PretrainedCard
from thriftseg.models.storage import save_weights
from thriftseg.models.transfer import transfer
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.training import trained
from thriftseg.plan.recipes import BarlowTwins, Reconstruction
from thriftseg.plan.stages import PretrainPlan
from thriftseg.tasks.barlow import BarlowTask
from thriftseg.tasks.pretraining import PretrainingTask
from thriftseg.tasks.reconstruction import ReconstructionTask

TASKS = {Reconstruction: ReconstructionTask, BarlowTwins: BarlowTask}


def run(plan: PretrainPlan, job: Job) -> None:
    with trained(plan, job, lambda: build_task(plan)) as (task, trainer):
        test = Whole(Pack(workspace.PACKS / "pool/test"))
        if len(test) > 1:
            metrics = trainer.evaluate(trainer.held_out(task.for_validation(test)))
            job.journal.metrics({f"test/{name}": value for name, value in metrics.items()})
        if not trainer.ranks.is_first:
            return
        origin = Origin(arm=plan.arm, seed=plan.seed, fingerprint=job.fingerprint)
        card = PretrainedCard(
            encoder=plan.encoder, parts=list(task.parts), normalisation=_normalisation(plan), origin=origin
        )
        save_weights(plan.out, card, task.handed_on())
        job.journal.artifact(plan.out, "checkpoint")
        job.journal.picture(trainer.picture(), "samples.png")
        position = trainer.position
        say(f"{job.stage}: validation loss {-position.best_merit:.4f} after {duration(position.seconds)}")


def build_task(plan: PretrainPlan) -> PretrainingTask:
    task = TASKS[type(plan.recipe)](plan, _normalisation(plan), Normalisation.read(workspace.NORMALISATION))
    if plan.start:
        transfer(plan.start, task.network)
    train, val = _pool(plan)
    task.training_samples, task.validation_samples = task.for_training(train), task.for_validation(val)
    return task


def _normalisation(plan: PretrainPlan) -> Normalisation:
    if plan.start:
        return PretrainedCard.read(plan.start / CARD_FILE).normalisation
    return Normalisation.read(workspace.NORMALISATION)


def _pool(plan: PretrainPlan) -> tuple[Samples, Samples]:
    train = Whole(Pack(workspace.PACKS / "pool/train"))
    val: Samples = Whole(Pack(workspace.PACKS / "pool/val"))
    order = np.random.default_rng(plan.seed).permutation(len(train)).tolist()
    if len(val) < 2:  # a small pool has no val of its own, and Barlow Twins' loss needs two images
        held_out = max(2, len(order) * 15 // 100)
        val, order = Subset(train, (order * 2)[:held_out]), order[held_out:] or order
    return Subset(train, sorted(order[: math.ceil(plan.pool_fraction * len(order))])), val
