"""Trains one arm with one seed, and scores its best checkpoint."""

import math

import numpy as np

from thriftseg.console import duration, say
from thriftseg.data.packs import LABEL_SET_FILE, LabelSet, Pack
from thriftseg.data.sampling.pool import whole_pool, with_pseudo_labels
from thriftseg.data.sampling.samples import Samples, Subset, Whole
from thriftseg.data.splitting.budgets import covering_order
from thriftseg.hardware import describe
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.card import CARD_FILE, ModelCard, Origin, PretrainedCard, Scale
from thriftseg.models.networks import build_network
from thriftseg.models.storage import save_weights
from thriftseg.models.transfer import transfer
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.scoring import Scorer
from thriftseg.pipeline.training import trained
from thriftseg.plan.stages import FinetunePlan
from thriftseg.scores import COST_FILE, MODEL_FOLDER, Cost, measure_key, measure_name
from thriftseg.tasks.consistency import ConsistencyTask
from thriftseg.tasks.frozen import FrozenTask
from thriftseg.tasks.segmentation import SegmentationTask
from thriftseg.workspace import PACKS, TAUGHT


def run(plan: FinetunePlan, job: Job) -> None:
    if parent := PretrainedCard.read(plan.start / CARD_FILE).origin.fingerprint:
        job.journal.descends_from(parent)
    with trained(plan, job, lambda: build_task(plan, job)) as (task, trainer):
        if not trainer.ranks.is_first:
            return
        device = trainer.ranks.device
        card = task.card.model_copy(update={"scale": Scale(factor=plan.scale)}) if plan.scale else task.card
        save_weights(plan.out / MODEL_FOLDER, card, task.network.state_dict())
        job.journal.artifact(plan.out / MODEL_FOLDER, "checkpoint")
        labels = {"labels": len(training_numbers(plan))} if plan.budget else {}
        job.journal.metrics(dict(labels))
        scorer = Scorer(plan, plan.factors | labels, Segmenter(card, task.segmenter().network, device), job.journal)
        score = scorer.score()
        Cost(
            parameters=sum(parameter.numel() for parameter in task.network.parameters()),
            training_seconds=trainer.position.seconds,
            seconds_per_image=scorer.seconds_per_image(Segmenter(card, task.network, device)),
            device=describe(device),
        ).write(plan.out / COST_FILE)
        result = f"{measure_name(score.val.sparse)} {score.val.miou():.4f}"
        say(f"{job.stage}: validation {result} after {duration(trainer.position.seconds)}")


def build_task(plan: FinetunePlan, job: Job) -> SegmentationTask:
    start = PretrainedCard.read(plan.start / CARD_FILE)
    labels, numbers = LabelSet.read(PACKS / "masks" / LABEL_SET_FILE), training_numbers(plan)
    card = ModelCard(
        architecture=plan.architecture,
        classes=labels.classes,
        normalisation=start.normalisation,
        # The packs are already at `data.scale`.
        scale=Scale(factor=1) if plan.scale else Scale(short_side=plan.recipe.short_side or plan.recipe.size),
        origin=Origin(arm=plan.arm, seed=plan.seed, fingerprint=job.fingerprint, notes=start.origin.notes),
        value_ranges=labels.value_ranges,
        images=labels.images.model_copy(update={"train": [labels.images.train[number] for number in numbers]}),
    )
    network = build_network(card.architecture, len(card.classes))
    job.journal.metrics({"transferred_tensors": len(transfer(plan.start, network))})
    labelled = Whole(Pack(PACKS / "images/train"), Pack(PACKS / ("weak" if plan.weak else "masks") / "train"))
    train: Samples = Subset(labelled, numbers)
    val = Whole(Pack(PACKS / "images/val"), Pack(PACKS / "masks/val"))
    if plan.teaching:
        train = with_pseudo_labels(train, whole_pool(PACKS), TAUGHT, plan.teaching.labelled_share)
    if plan.consistency:
        task: SegmentationTask = ConsistencyTask(plan, card, network, train, val, whole_pool(PACKS))
    else:
        task = (FrozenTask if plan.frozen_views else SegmentationTask)(plan, card, network, train, val)
    task.measure = measure_key(labels.sparse["val"])
    return task


def training_numbers(plan: FinetunePlan) -> list[int]:
    """Each seed draws its own budget, so the intervals cover the luck of which images get labelled."""
    pixels = np.array(LabelSet.read(PACKS / "masks" / LABEL_SET_FILE).train_pixels)
    return sorted(covering_order(pixels, plan.seed)[: math.ceil(len(pixels) * (plan.budget or 100) / 100)])
