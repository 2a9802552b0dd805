"""The best model so far labels the pool, leaving void the pixels that it is unsure of."""

from collections.abc import Iterator

import numpy as np

from thriftseg import workspace
from thriftseg.console import Progress
from thriftseg.data.catalog import Pixels
from thriftseg.data.packs import write_pack
from thriftseg.data.sampling.pool import LESSON_FILE, MASKS_PACK, Lesson, whole_pool
from thriftseg.inference.segmenter import Segmenter
from thriftseg.labels import VOID
from thriftseg.models.card import Scale
from thriftseg.pipeline.job import Job
from thriftseg.plan.stages import TeachPlan
from thriftseg.scores import MODEL_FOLDER, SCORES_FOLDER, Score

NOTICEABLE_SHARE = 0.01


def run(plan: TeachPlan, job: Job) -> None:
    best = max(plan.candidates, key=lambda run: Score.read(run / SCORES_FOLDER / "plain.json").val.miou())
    teacher = Segmenter.load(best / MODEL_FOLDER)
    if plan.scale:  # the pool is stored at that scale already
        teacher.card = teacher.card.model_copy(update={"scale": Scale(factor=1)})
    pool = whole_pool(workspace.PACKS)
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

    write_pack(plan.out / MASKS_PACK, list(map(str, numbers)), masks(), compressed=True)
    Lesson(teacher=best.name, numbers=numbers, classes=classes).write(plan.out / LESSON_FILE, indent=None)
    job.journal.tags({"teacher": best.name})
    job.journal.metrics({"images": len(numbers), "confident_share": float(np.mean(kept))})
