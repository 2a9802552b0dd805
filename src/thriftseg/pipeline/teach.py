"""The best model so far labels the pool, leaving void the pixels that it is unsure of."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from thriftseg.data import index
from thriftseg.data.catalog import Pixels
from thriftseg.data.packs import Pack, write_pack
from thriftseg.formats.card import Scale
from thriftseg.formats.labels import VOID
from thriftseg.formats.scores import MODEL_FOLDER
from thriftseg.inference.segmenter import Segmenter
from thriftseg.methods.student.task import PSEUDO_INDEX, PSEUDO_MASKS, PseudoLabels
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.scorer import Scorer
from thriftseg.runtime.console import Progress
from thriftseg.studies.plans import TeachPlan
from thriftseg.training.ranks import joined_ranks

NOTICEABLE_SHARE = 0.01


def run(plan: TeachPlan, job: Job) -> None:
    numbers = sorted(np.random.default_rng(plan.seed).permutation(len(index.pool()))[: plan.images].tolist())
    parts = plan.out / "parts"
    with joined_ranks(independent=True) as ranks:
        own = {training.out: Scorer(training).count("val").miou() for training in ranks.own(plan.trainings)}
        scores = {folder: score for share in ranks.gather(own) for folder, score in share.items()}
        best = max((training.out for training in plan.trainings), key=scores.__getitem__)
        mine = ranks.own(numbers)
        write_pack(parts / str(ranks.rank), list(map(str, mine)), _labels(best, mine, plan.confidence), compressed=True)
    if not ranks.is_first:
        return
    packs = [Pack(parts / str(rank)) for rank in range(ranks.count)]
    shares = []

    def merged() -> Iterator[Pixels]:
        for place in range(len(numbers)):
            yield (mask := packs[place % ranks.count][place // ranks.count])
            shares.append(np.bincount(mask.ravel(), minlength=VOID + 1) / mask.size)

    write_pack(PSEUDO_MASKS, list(map(str, numbers)), merged(), compressed=True)
    shutil.rmtree(parts)
    classes = [np.flatnonzero(share[:VOID] >= NOTICEABLE_SHARE).tolist() for share in shares]
    PseudoLabels(teacher=best.name, numbers=numbers, classes=classes).write(PSEUDO_INDEX, indent=None)
    job.log.tags({"teacher": best.name})
    job.log.metrics({"images": len(numbers), "confident_share": 1 - float(np.mean(shares, axis=0)[VOID])})


def _labels(trained: Path, numbers: Sequence[int], least_confidence: float) -> Iterator[Pixels]:
    teacher, pool = Segmenter.load(trained / MODEL_FOLDER), index.pool()
    if teacher.card.scale.factor:  # the pool is stored at that scale already
        teacher.card = teacher.card.model_copy(update={"scale": Scale(factor=1)})
    with Progress(f"Labelling the pool with {trained.name}", len(numbers)) as progress:
        for number in numbers:
            confidence, labels = teacher.probabilities(pool[number, 0]["image"]).max(0)
            yield labels.masked_fill(confidence < least_confidence, VOID).byte().cpu().numpy()
            progress.advance()
