"""The best model so far labels the pool, leaving void the pixels that it is unsure of."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from thriftseg.data import index
from thriftseg.data.catalog import Pixels
from thriftseg.data.packs import Pack, write_pack
from thriftseg.formats.labels import VOID
from thriftseg.formats.scores import MODEL_FOLDER, fold_file
from thriftseg.inference.segmenter import Segmenter
from thriftseg.methods.student.task import PSEUDO_INDEX, PSEUDO_MASKS, PseudoLabels, pseudo_folder
from thriftseg.models.storage import load_learnt, load_model
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.scorer import Scorer
from thriftseg.runtime.console import Progress
from thriftseg.runtime.hardware import default_device
from thriftseg.studies.plans import FinetunePlan, TeachPlan
from thriftseg.training.ranks import joined_ranks

NOTICEABLE_SHARE = 0.01
PARTS = "parts"


def run(plan: TeachPlan, job: Job) -> None:
    labelled = index.LabelledIndex.read(index.LABELLED_INDEX)
    with joined_ranks(independent=True) as ranks:
        own = {training.out: Scorer(training).count("val").miou() for training in ranks.own(plan.trainings)}
        scores = {folder: score for share in ranks.gather(own) for folder, score in share.items()}
        best = max(plan.trainings, key=lambda training: scores[training.out])
        for fold in (*range(len(labelled.folds)), None):
            allowed = np.array(labelled.taught_pool(fold).numbers, int)
            numbers = sorted(np.random.default_rng(plan.seed).permutation(allowed)[: plan.images].tolist())
            mine, folder = ranks.own(numbers), pseudo_folder(fold)
            labels = _labels(best, fold, mine, plan.confidence)
            write_pack(folder / PARTS / str(ranks.rank), list(map(str, mine)), labels, compressed=True)
            ranks.gather(None)
            if ranks.is_first:
                confident_share = _merge(folder, ranks.count, numbers, best.out.name)
    if ranks.is_first:
        job.log.tags({"teacher": best.out.name})
        job.log.metrics({"images": len(numbers), "confident_share": confident_share})


def _merge(folder: Path, ranks: int, numbers: list[int], teacher: str) -> float:
    """Joins the ranks' parts, and returns the share of the pixels that have a label."""
    packs, shares = [Pack(folder / PARTS / str(rank)) for rank in range(ranks)], []

    def merged() -> Iterator[Pixels]:
        for place in range(len(numbers)):
            yield (mask := packs[place % ranks][place // ranks])
            shares.append(np.bincount(mask.ravel(), minlength=VOID + 1) / mask.size)

    write_pack(folder / PSEUDO_MASKS, list(map(str, numbers)), merged(), compressed=True)
    shutil.rmtree(folder / PARTS)
    classes = [np.flatnonzero(share[:VOID] >= NOTICEABLE_SHARE).tolist() for share in shares]
    PseudoLabels(teacher=teacher, numbers=numbers, classes=classes).write(folder / PSEUDO_INDEX, indent=None)
    return float(sum(1 - share[VOID] for share in shares) / max(len(shares), 1))


def _labels(
    training: FinetunePlan, fold: int | None, numbers: Sequence[int], least_confidence: float
) -> Iterator[Pixels]:
    trained = training.out
    (card, network), pool = load_model(trained / MODEL_FOLDER), index.pool()
    if fold is not None:
        load_learnt(network, fold_file(trained, fold))
    card = card.model_copy(update={"scale": training.stored_scale})
    teacher = Segmenter.quickest(card, network.to(device := default_device()), device)
    with Progress(f"Labelling the pool with {trained.name}", len(numbers)) as progress:
        for number in numbers:
            yield drawn_labels(teacher.probabilities(pool[number, 0]["image"]), least_confidence, number)
            progress.advance()


def drawn_labels(probabilities: Tensor, least_confidence: float, seed: int) -> Pixels:
    """Each pixel's class is drawn by lot, so that a plain mask carries soft targets: doubt shows as a mixture."""
    odds = probabilities.square().cumsum(0)  # squaring takes out what label smoothing gave to every class
    lots = torch.from_numpy(np.random.default_rng(seed).random(odds.shape[1:], np.float32)).to(odds) * odds[-1]
    labels = (odds[:-1] <= lots).sum(0, dtype=torch.uint8)
    return labels.masked_fill(probabilities.amax(0) < least_confidence, VOID).cpu().numpy()
