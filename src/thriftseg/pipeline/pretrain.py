"""Self-supervised pre-training on the unlabelled pool."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from thriftseg.data.index import pool
from thriftseg.data.sampling.samples import Samples, Subset
from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE, Normalisation, Origin, PretrainedCard, repeat_folder
from thriftseg.methods.pretraining import PretrainingSetup, PretrainingTask
from thriftseg.models.storage import save_weights
from thriftseg.models.transfer import transfer
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.training import train_aside, trained, training_ranks
from thriftseg.pipeline.weights import write_start
from thriftseg.runtime import workspace
from thriftseg.runtime.console import duration, say
from thriftseg.studies.plans import PretrainPlan


def run(plan: PretrainPlan, job: Job) -> None:
    with training_ranks(job) as (ranks, checkpoints), fetched(plan) as folders:
        for repeat in range(1, plan.repeats):
            again, file = plan.model_copy(update={"seed": plan.seed + repeat}), repeat_folder(plan.out, repeat)
            build, name = partial(build_task, again, **folders), f"repeat {repeat + 1}"
            train_aside(again, job, name, build, PretrainingTask.handed_on, file / WEIGHTS_FILE, ranks, checkpoints)
        task, trainer = trained(plan, job, partial(build_task, plan, **folders), ranks, checkpoints)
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
        for repeat in range(1, plan.repeats):
            own = origin.model_copy(update={"seed": plan.seed + repeat})
            card.model_copy(update={"origin": own}).write(repeat_folder(plan.out, repeat) / CARD_FILE)
        job.log.artifact(plan.out, "checkpoint")
        if (picture := trainer.picture()) is not None:
            job.log.picture(picture, "samples.png")
        position = trainer.position
        say(f"{job.stage}: validation loss {-position.best_score:.4f} after {duration(position.seconds)}")


@contextmanager
def fetched(plan: PretrainPlan) -> Iterator[dict[str, Path]]:
    with tempfile.TemporaryDirectory(dir=workspace.state_folder("weights")) as home:
        for role, weights in plan.fetched.items():
            write_start(weights.model_copy(update={"out": Path(home, role)}))
        yield {role: Path(home, role) for role in plan.fetched}


def build_task(plan: PretrainPlan, start: Path | None = None, teacher: Path | None = None) -> PretrainingTask:
    normalisation = PretrainedCard.read((start := start or plan.start) / CARD_FILE).normalisation
    colours = Normalisation.read(workspace.NORMALISATION)
    architecture = plan.architecture.model_copy(update={"bands": len(colours.mean)})
    normalisation = normalisation.for_bands(architecture.bands)
    setup = PretrainingSetup(architecture, plan.recipe.size, plan.overhead, normalisation, colours, teacher)
    task = plan.method.task(setup)
    transfer(start, task.network)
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
