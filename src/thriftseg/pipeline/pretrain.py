"""Self-supervised pre-training on the unlabelled pool."""

import math

import numpy as np

from thriftseg.data.index import pool
from thriftseg.data.sampling.samples import Samples, Subset
from thriftseg.formats.card import CARD_FILE, Normalisation, Origin, PretrainedCard
from thriftseg.methods.pretraining import PretrainingSetup, PretrainingTask
from thriftseg.models.storage import save_weights
from thriftseg.models.transfer import transfer
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.training import trained, training_ranks
from thriftseg.runtime import workspace
from thriftseg.runtime.console import duration, say
from thriftseg.studies.plans import PretrainPlan


def run(plan: PretrainPlan, job: Job) -> None:
    with training_ranks(job) as (ranks, checkpoints):
        task, trainer = trained(plan, job, lambda: build_task(plan), ranks, checkpoints)
        test = pool("test")
        if len(test) > 1:
            metrics = trainer.evaluate(trainer.held_out(task.for_validation(test)))
            job.log.metrics({f"test/{name}": value for name, value in metrics.items()})
        if not ranks.is_first:
            return
        origin = Origin(arm=plan.arm, seed=plan.seed, fingerprint=job.fingerprint)
        colours, encoder = task.setup.normalisation, plan.architecture.encoder
        card = PretrainedCard(encoder=encoder, parts=list(task.parts), normalisation=colours, origin=origin)
        save_weights(plan.out, card, task.handed_on())
        job.log.artifact(plan.out, "checkpoint")
        if (picture := trainer.picture()) is not None:
            job.log.picture(picture, "samples.png")
        position = trainer.position
        say(f"{job.stage}: validation loss {-position.best_score:.4f} after {duration(position.seconds)}")


def build_task(plan: PretrainPlan) -> PretrainingTask:
    normalisation = PretrainedCard.read(plan.start / CARD_FILE).normalisation
    colours = Normalisation.read(workspace.NORMALISATION)
    architecture = plan.architecture.model_copy(update={"bands": len(colours.mean)})
    task = plan.method.task(PretrainingSetup(architecture, plan.recipe.size, plan.overhead, normalisation, colours))
    transfer(plan.start, task.network)
    train, val = _train_and_val(plan)
    task.training_samples, task.validation_samples = task.for_training(train), task.for_validation(val)
    return task


def _train_and_val(plan: PretrainPlan) -> tuple[Samples, Samples]:
    train, val = pool("train"), pool("val")
    order = np.random.default_rng(plan.seed).permutation(len(train)).tolist()
    if len(val) < 2:  # a small pool has no val of its own, and Barlow Twins' loss needs two images
        held_out = max(2, len(order) * 15 // 100)
        val, order = Subset(train, (order * 2)[:held_out]), order[held_out:] or order
    return Subset(train, sorted(order[: math.ceil(plan.pool_fraction * len(order))])), val
