"""Trains one arm with one seed, and saves its best checkpoint."""

import math
from functools import partial

import numpy as np

from thriftseg.data.index import LABELLED_INDEX, PIXELS, SCALED_MASKS, WEAK_MASKS, LabelledIndex
from thriftseg.data.packs import Pack
from thriftseg.data.sampling.samples import Subset, Whole
from thriftseg.data.splitting.budgets import covering_order
from thriftseg.formats.card import CARD_FILE, ENCODER_FILE, ModelCard, Origin, PretrainedCard, Scale, StudyImages
from thriftseg.formats.scores import MODEL_FOLDER, SECONDS_FILE, measure_key, measure_name
from thriftseg.methods.supervised.task import FinetuningSetup, SupervisedTask
from thriftseg.models.networks import build_network
from thriftseg.models.storage import save_weights
from thriftseg.models.transfer import transfer
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.training import trained
from thriftseg.runtime.console import duration, say
from thriftseg.studies.plans import FinetunePlan


def run(plan: FinetunePlan, job: Job) -> None:
    if parent := PretrainedCard.read(plan.start / CARD_FILE).origin.fingerprint:
        job.log.descends_from(parent)
    with trained(plan, job, partial(build_task, plan, job)) as (task, trainer):
        if not trainer.ranks.is_first:
            return
        card, position = task.card.model_copy(update={"scale": plan.scale}), trainer.position
        save_weights(
            plan.out / MODEL_FOLDER, card, task.network.state_dict(), encoder_apart=bool(plan.method.cached_views)
        )
        (plan.out / SECONDS_FILE).write_text(str(position.seconds))
        job.log.artifact(plan.out / MODEL_FOLDER, "checkpoint", leave_out=ENCODER_FILE)
        measure = measure_name(LabelledIndex.read(LABELLED_INDEX).is_sparse("val"))
        say(f"{job.stage}: validation {measure} {position.best_score:.4f} after {duration(position.seconds)}")


def build_task(plan: FinetunePlan, job: Job) -> SupervisedTask:
    start, index = PretrainedCard.read(plan.start / CARD_FILE), LabelledIndex.read(LABELLED_INDEX)
    numbers = {"train": training_numbers(plan, index), "val": index.numbers("val"), "test": index.numbers("test")}
    images = Pack(PIXELS)
    card = ModelCard(
        architecture=plan.architecture.model_copy(update={"bands": images.index.shapes[0][2]}),
        classes=index.classes,
        normalisation=start.normalisation,
        scale=Scale(factor=1) if plan.scale.factor else plan.scale,  # the packs are already at `data.scale`
        origin=Origin(arm=plan.arm, seed=plan.seed, fingerprint=job.fingerprint, notes=start.origin.notes),
        value_ranges=index.value_ranges,
        images=StudyImages(**{split: [index.images[n].digest for n in numbers[split]] for split in numbers}),
    )
    network = build_network(card.architecture, len(card.classes))
    job.log.metrics({"transferred_tensors": len(transfer(plan.start, network)), "labels": len(numbers["train"])})
    train = Subset(Whole(images, Pack(WEAK_MASKS if plan.labels.weak else SCALED_MASKS)), numbers["train"])
    val, measure = index.held_out("val"), measure_key(index.is_sparse("val"))
    setup = FinetuningSetup(card, network, plan.recipe, plan.labels.crf_loss, plan.overhead, train, val, measure)
    return plan.method.task(setup)


def training_numbers(plan: FinetunePlan, index: LabelledIndex) -> list[int]:
    """Each seed draws its own budget, so the intervals cover the luck of which images get labelled."""
    numbers = index.numbers("train")
    order = covering_order(np.array([index.images[number].class_pixels for number in numbers]), plan.seed)
    return sorted(numbers[place] for place in order[: math.ceil(len(numbers) * (plan.labels.budget or 100) / 100)])
