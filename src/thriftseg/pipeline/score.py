"""Scores every model. It is apart from training, so that a change in how models predict retrains none."""

import math
import shutil
from pathlib import Path
from statistics import fmean

from filelock import FileLock

from thriftseg.data.splitting.budgets import training_numbers
from thriftseg.formats import scores
from thriftseg.formats.card import CARD_FILE, ModelCard
from thriftseg.formats.splits import SPLITS
from thriftseg.pipeline.job import Job, files_hash
from thriftseg.pipeline.pictures import VALIDATION_PICTURES
from thriftseg.pipeline.scorer import Scorer, share_features
from thriftseg.runtime import workspace
from thriftseg.runtime.files import replacing_folder, text_hash
from thriftseg.studies.plans import FinetunePlan, ScorePlan
from thriftseg.training.ranks import joined_ranks


def run(plan: ScorePlan, job: Job) -> None:
    """Each model's scores are kept, so another arm or seed costs only its own, and a kill loses one model's."""
    data = files_hash([workspace.IMAGES, workspace.MASKS])
    kept, by_labels = {}, any(training.labels.budget for training in plan.trainings)
    for training in plan.trainings:
        settings = plan.code, plan.postprocess, by_labels, training.model_dump_json()
        key = text_hash(settings, files_hash([training.out]), data)
        kept[training.out] = workspace.state_folder("scores") / key
    with joined_ranks(independent=True) as ranks:
        unscored = ranks.gather([training for training in plan.trainings if not kept[training.out].exists()])[0]
        share_features(unscored, SPLITS[1:], ranks)
        for training in ranks.own(unscored):
            with FileLock(f"{kept[training.out]}.lock"):  # another experiment may be at the same model
                if not kept[training.out].exists():
                    with replacing_folder(kept[training.out]) as folder:
                        _score(training, plan.postprocess, by_labels, folder)
    for training in plan.trainings if ranks.is_first else ():
        shutil.copytree(kept[training.out], workspace.scored(training.out), dirs_exist_ok=True)
        _track(training, kept[training.out], job)


def _score(training: FinetunePlan, postprocess: bool, by_labels: bool, folder: Path) -> None:
    scorer = Scorer(training)
    folds, budget = len(scorer.index.folds), training.labels.budget
    labels = fmean(len(training_numbers(scorer.index, budget, training.seed, fold)) for fold in range(folds) or [None])
    factors = training.factors | ({"labels": round(labels)} if by_labels else {})
    for variant in ("plain", "crf") if postprocess else ("plain",):
        val = scorer.count("val", variant, folder)
        scores.Score(
            arm=training.arm + "+crf" * (variant == "crf"),
            factors=factors | ({"postprocessing": variant.replace("plain", "none")} if postprocess else {}),
            seed=training.seed,
            budget=training.labels.budget or 100,
            test_set=scorer.index.test_set,
            split_hash=scorer.index.split_hash,
            classes=[label.name for label in scorer.card.classes],
            val=val,
            test=val if folds else scorer.count("test", variant, folder),
            folds=folds,
        ).write(folder / scores.SCORES_FOLDER / f"{variant}.json", indent=None)
    seconds_per_image, device = scorer.speed()
    assert scorer.card.images
    scores.Cost(
        labels=len(scorer.card.images.train),
        parameters=scorer.parameters,
        training_seconds=float((training.out / scores.SECONDS_FILE).read_text()),
        seconds_per_image=seconds_per_image,
        device=device,
    ).write(folder / scores.COST_FILE)


def _track(training: FinetunePlan, folder: Path, job: Job) -> None:
    metrics = {}
    for file in (folder / scores.SCORES_FOLDER).iterdir():
        score, suffix = scores.Score.read(file), "_crf" * (file.stem == "crf")
        for split, counts in (("val", score.val), ("test", score.test)):
            metrics[f"{scores.measure_key(counts.sparse)}{suffix}/{split}"] = counts.miou()
        if not score.test.sparse:
            by_class = zip(score.classes, scores.class_iou(score.test.array().sum(0)).tolist(), strict=True)
            metrics |= {f"test_iou{suffix}/{name}": iou for name, iou in by_class if math.isfinite(iou)}
    fingerprint = ModelCard.read(training.out / scores.MODEL_FOLDER / CARD_FILE).origin.fingerprint
    job.log.amend(str(fingerprint), metrics, {"test_set": score.test_set}, folder / VALIDATION_PICTURES)
