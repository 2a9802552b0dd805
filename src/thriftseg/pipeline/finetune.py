"""Trains one arm with one seed, and scores its best checkpoint."""

from thriftseg import workspace
from thriftseg.console import duration, say
from thriftseg.data.packs import LABEL_SET_FILE, LabelSet, Pack
from thriftseg.data.samples import Whole
from thriftseg.hardware import describe
from thriftseg.models.card import CARD_FILE, ModelCard, Origin, PretrainedCard, Scale
from thriftseg.models.storage import save_weights
from thriftseg.models.transfer import transfer
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.scoring import Scorer
from thriftseg.pipeline.training import trained
from thriftseg.plan.stages import FinetunePlan
from thriftseg.scores import COST_FILE, MODEL_FOLDER, Cost
from thriftseg.tasks.segmentation import SegmentationTask


def run(plan: FinetunePlan, job: Job) -> None:
    if parent := PretrainedCard.read(plan.start / CARD_FILE).origin.fingerprint:
        job.journal.descends_from(parent)
    with trained(plan, job, lambda: build_task(plan, job)) as (task, trainer):
        if not trainer.ranks.is_first:
            return
        card = task.card.model_copy(update={"scale": Scale(factor=plan.scale)}) if plan.scale else task.card
        save_weights(plan.out / MODEL_FOLDER, card, task.network.state_dict())
        job.journal.artifact(plan.out / MODEL_FOLDER, "checkpoint")
        scorer = Scorer(plan, task, job.journal)
        score = scorer.score()
        Cost(
            parameters=sum(parameter.numel() for parameter in task.network.parameters()),
            training_seconds=trainer.position.seconds,
            seconds_per_image=scorer.seconds_per_image,
            device=describe(trainer.ranks.device),
        ).write(plan.out / COST_FILE)
        say(f"{job.stage}: validation mIoU {score.val.miou():.4f} after {duration(trainer.position.seconds)}")


def build_task(plan: FinetunePlan, job: Job) -> SegmentationTask:
    start = PretrainedCard.read(plan.start / CARD_FILE)
    card = ModelCard(
        architecture=plan.architecture,
        classes=LabelSet.read(workspace.PACKS / "masks" / LABEL_SET_FILE).classes,
        normalisation=start.normalisation,
        # The packs are already at `data.scale`.
        scale=Scale(factor=1) if plan.scale else Scale(short_side=plan.recipe.short_side or plan.recipe.size),
        origin=Origin(arm=plan.arm, seed=plan.seed, fingerprint=job.fingerprint, notes=start.origin.notes),
    )
    train = Whole(
        Pack(workspace.PACKS / "images/train"), Pack(workspace.PACKS / ("weak" if plan.weak else "masks") / "train")
    )
    val = Whole(Pack(workspace.PACKS / "images/val"), Pack(workspace.PACKS / "masks/val"))
    task = SegmentationTask(plan, card, train, val)
    job.journal.metrics({"transferred_tensors": len(transfer(plan.start, task.network))})
    return task
