"""Trains one arm with one seed: on each fold if there are folds, and then on all of its labels."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from thriftseg.data.index import LABELLED_INDEX, PIXELS, SCALED_MASKS, WEAK_MASKS, LabelledIndex
from thriftseg.data.packs import Pack
from thriftseg.data.sampling.samples import Subset, Whole
from thriftseg.data.splitting.budgets import training_numbers
from thriftseg.formats.card import (
    CARD_FILE,
    ENCODER_FILE,
    ModelCard,
    Origin,
    PretrainedCard,
    Scale,
    StudyImages,
    repeat_folder,
)
from thriftseg.formats.scores import MODEL_FOLDER, SECONDS_FILE, fold_file, measure_key, measure_name
from thriftseg.formats.splits import SPLITS
from thriftseg.methods.supervised.task import FinetuningSetup, SupervisedTask
from thriftseg.models.networks import build_network
from thriftseg.models.storage import is_encoders, save_weights
from thriftseg.models.transfer import transfer
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.training import train_aside, trained, training_ranks
from thriftseg.runtime.console import duration, say
from thriftseg.studies.plans import FinetunePlan


def run(plan: FinetunePlan, job: Job) -> None:
    if parent := PretrainedCard.read(plan.start / CARD_FILE).origin.fingerprint:
        job.log.descends_from(parent)
    tasks = Tasks(plan, job)
    if plan.labels.budget and plan.recipe.epochs:  # a smaller budget trains for as many steps as all labels do
        steps = plan.recipe.total_steps(len(tasks.index.numbers("train")))
        plan = plan.model_copy(update={"recipe": plan.recipe.model_copy(update={"epochs": None, "steps": steps})})
    with training_ranks(job) as (ranks, checkpoints):
        for fold in range(len(tasks.index.folds)):
            build, file = partial(tasks.build, fold), fold_file(plan.out, fold)
            train_aside(plan, job, f"fold {fold + 1}", build, tasks.learnt, file, ranks, checkpoints)
        task, trainer = trained(plan, job, tasks.build, ranks, checkpoints)
        if not ranks.is_first:
            return
        card, position = task.card.model_copy(update={"scale": _final_scale(plan, tasks.index)}), trainer.position
        save_weights(plan.out / MODEL_FOLDER, card, task.network.state_dict(), encoder_apart=tasks.frozen)
        (plan.out / SECONDS_FILE).write_text(str(position.seconds))
        job.log.metrics({"transferred_tensors": tasks.transferred, "labels": len(task.setup.train)})
        job.log.artifact(plan.out / MODEL_FOLDER, "checkpoint", leave_out=ENCODER_FILE)
        if folds := len(tasks.index.folds):
            say(f"{job.stage}: trained {folds} folds, and then on every label in {duration(position.seconds)}")
        else:
            measure = measure_name(tasks.index.is_sparse("val"))
            say(f"{job.stage}: validation {measure} {position.best_score:.4f} after {duration(position.seconds)}")


def _final_scale(plan: FinetunePlan, index: LabelledIndex) -> Scale:
    """A model of a map's tiles must see a larger map at their scale, not shrunk to their size."""
    side = plan.scale.short_side
    return Scale(factor=side / index.tile_side) if side and index.tile_side else plan.scale


class Tasks:
    """A stage's trainings, which all start from the same network."""

    def __init__(self, plan: FinetunePlan, job: Job) -> None:
        self.plan, self.job, self.index = plan, job, LabelledIndex.read(LABELLED_INDEX)
        self.frozen, self._images, self._shared = bool(plan.method.cached_views), Pack(PIXELS), dict[object, Any]()
        self._architecture = plan.architecture.model_copy(update={"bands": self._images.index.shapes[0][2]})
        torch.manual_seed(plan.seed)
        self._start = build_network(self._architecture, len(self.index.classes))
        self.transferred = len(transfer(repeat_folder(plan.start, plan.start_repeat), self._start))

    def learnt(self, task: SupervisedTask) -> dict[str, torch.Tensor]:
        tensors = task.network.state_dict()
        return {name: tensors[name] for name in tensors if not (self.frozen and is_encoders(name))}

    def build(self, fold: int | None = None) -> SupervisedTask:
        """Without a fold, for the model that is handed over."""
        plan, index, start = self.plan, self.index, PretrainedCard.read(self.plan.start / CARD_FILE)
        numbers = {split: [] if index.folds else index.numbers(split) for split in SPLITS}
        numbers["train"] = training_numbers(index, plan.labels.budget, plan.seed, fold)
        card = ModelCard(
            architecture=self._architecture,
            classes=index.classes,
            normalisation=start.normalisation.for_bands(self._architecture.bands),
            bands=index.bands,
            scale=plan.stored_scale,
            origin=Origin(arm=plan.arm, seed=plan.seed, fingerprint=self.job.fingerprint, notes=start.origin.notes),
            value_ranges=index.value_ranges,
            images=StudyImages(**{split: [index.images[n].digest for n in numbers[split]] for split in numbers}),
        )
        kept = {id(self._start.encoder): self._start.encoder} if self.frozen else {}
        setup = FinetuningSetup(
            card=card,
            network=copy.deepcopy(self._start, kept) if index.folds else self._start,
            recipe=plan.recipe,
            crf_loss=plan.labels.crf_loss,
            overhead=plan.overhead,
            train=Subset(Whole(self._images, Pack(WEAK_MASKS if plan.labels.weak else SCALED_MASKS)), numbers["train"]),
            val=replace(index.held_out("val"), numbers=numbers["val"]),
            measure=measure_key(index.is_sparse("val")),
            pool=partial(index.taught_pool, fold),
            fold=fold,
            shared=self._shared,
        )
        return plan.method.task(setup)
