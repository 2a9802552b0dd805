"""The best model so far labels the pool, leaving void the pixels that it is unsure of."""

from collections.abc import Iterator

import numpy as np

from thriftseg.data import index
from thriftseg.data.catalog import Pixels
from thriftseg.data.packs import write_pack
from thriftseg.formats.card import Scale
from thriftseg.formats.labels import VOID
from thriftseg.formats.scores import MODEL_FOLDER
from thriftseg.inference.segmenter import Segmenter
from thriftseg.methods.student.task import PSEUDO_INDEX, PSEUDO_MASKS, PseudoLabels
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.scorer import Scorer
from thriftseg.runtime.console import Progress
from thriftseg.studies.plans import TeachPlan

NOTICEABLE_SHARE = 0.01


def run(plan: TeachPlan, job: Job) -> None:
    best = max(plan.trainings, key=lambda training: Scorer(training).count("val").miou()).out
    teacher = Segmenter.load(best / MODEL_FOLDER)
    if teacher.card.scale.factor:  # the pool is stored at that scale already
        teacher.card = teacher.card.model_copy(update={"scale": Scale(factor=1)})
    pool = index.pool()
    numbers = sorted(np.random.default_rng(plan.seed).permutation(len(pool))[: plan.images].tolist())
    classes: list[list[int]] = []
    kept: list[float] = []

    def masks() -> Iterator[Pixels]:
        with Progress(f"Labelling the pool with {best.name}", len(numbers)) as progress:
            for number in numbers:
                confidence, labels = teacher.probabilities(pool[number, 0]["image"]).max(0)
                mask = labels.masked_fill(confidence < plan.confidence, VOID).byte().cpu().numpy()
                shares = np.bincount(mask.ravel(), minlength=VOID + 1) / mask.size
                classes.append(np.flatnonzero(shares[:VOID] >= NOTICEABLE_SHARE).tolist())
                kept.append(1 - shares[VOID])
                yield mask
                progress.advance()

    write_pack(PSEUDO_MASKS, list(map(str, numbers)), masks(), compressed=True)
    PseudoLabels(teacher=best.name, numbers=numbers, classes=classes).write(PSEUDO_INDEX, indent=None)
    job.log.tags({"teacher": best.name})
    job.log.metrics({"images": len(numbers), "confident_share": float(np.mean(kept))})
