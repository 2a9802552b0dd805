"""`thriftseg compare`: the paired difference of two results, on images that taught neither."""

import json
import tempfile
from pathlib import Path

import numpy as np

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, ModelCard, StudyImages
from thriftseg.formats.scores import HELD_OUT_FILE, HeldOutScores, SplitCounts
from thriftseg.report import wording
from thriftseg.report.intervals import Measurement, mean_over_seeds, measure, paired_difference
from thriftseg.runtime.phrases import counted, fold, printable
from thriftseg.runtime.workspace import BEST, BEST_FOLDER
from thriftseg.settings.parsing import data_settings


def compare(first: str, second: str, data: Path | None, assignments: list[str], *, as_json: bool) -> None:
    """The difference is the second less the first, so that a later round's gain is above zero."""
    with tempfile.TemporaryDirectory() as folder:
        models = [_model(name, Path(folder, str(n)), whole=bool(data)) for n, name in enumerate((first, second))]
        scores = _scored_on(data, assignments, models) if data else [_stored(model) for model in models]
    (before, after), images = _paired(*scores)
    if not (difference := paired_difference(after, before)):
        raise ThriftsegError(f"{first} and {second} have no seed in common; compare them on new images with --data")
    means = [mean_over_seeds([each[seed] for seed in before.keys() & after.keys()]).mean for each in (before, after)]
    notes = [
        f"The arm of {printable(name)} was chosen on these images, which flatters it a little."
        for name, each in zip((first, second), scores, strict=True)
        if each.out_of_fold
    ]
    if as_json:
        result = {"mean": difference.mean, "interval": [difference.low, difference.high], "outcome": difference.outcome}
        print(json.dumps({"miou": means, "difference": result, "images": images, "notes": notes}, indent=1))
        return
    for name, mean in zip((first, second), means, strict=True):
        print(f"{printable(name)}: mIoU {wording.score(mean)}")
    is_clear = difference.outcome != "unclear"
    finding = f"the second is {wording.reading(difference)}" if is_clear else "they can't be told apart"
    print(
        f"On {counted(images, 'image')} that taught neither, the difference is {wording.gain(difference)}: {finding}."
    )
    print(*notes, sep="\n", end="\n" * len(notes))


def _model(name: str, spare: Path, *, whole: bool) -> Path:
    """A model's, a results or a study's folder; or a DVC experiment or commit of the study in this folder."""
    if Path(name).exists():
        folders = (Path(name, inside) for inside in ("", BEST_FOLDER, BEST))
        if not (found := next((folder for folder in folders if (folder / CARD_FILE).exists()), None)):
            raise ThriftsegError(f"{name}: holds no model; give a model's folder, or a study that has been run")
        return found
    from dvc.api import DVCFileSystem
    from dvc.repo import Repo

    try:
        files = DVCFileSystem(rev=name)
        home = "/" + (Path.cwd() / BEST).relative_to(Repo.find_root()).as_posix()
        for file in files.find(home) if whole else [f"{home}/{HELD_OUT_FILE}"]:
            (target := spare / Path(file).relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
            files.get_file(file, str(target))
    except Exception as error:  # DVC's, git's and the file system's errors share no base class
        raise ThriftsegError(f"{name}: no such folder, nor a DVC experiment with results here ({error})") from error
    return spare


def _stored(model: Path) -> HeldOutScores:
    if not (model / HELD_OUT_FILE).exists():
        raise ThriftsegError(f"{model}: holds no scores of its images; give labelled images with --data")
    return HeldOutScores.read(model / HELD_OUT_FILE)


def _scored_on(data: Path, assignments: list[str], models: list[Path]) -> list[HeldOutScores]:
    from thriftseg.data.sources.detect import read_catalog
    from thriftseg.data.splitting.groups import Kinship
    from thriftseg.inference.evaluate import image_counts
    from thriftseg.inference.held_out import choose_images
    from thriftseg.inference.segmenter import Segmenter

    known = [ModelCard.read(model / CARD_FILE).images for model in models]
    if None in known:
        raise ThriftsegError(f"{models[known.index(None)]}: its card does not say which images it was trained on")
    train, val, test = ([{*getattr(each, split)} for each in known] for split in ("train", "val", "test"))
    seen = StudyImages(train=[*set.union(*train)], val=[*set.union(*val)], test=[*set.intersection(*test)])
    settings = data_settings(data, assignments)
    found = choose_images(read_catalog(data, settings), settings, None, seen)[0]
    clusters = Kinship.of(found.items, settings.group_by).clusters(range(len(found.items)))
    groups = [group for _, group in sorted((n, group) for group, members in enumerate(clusters) for n in members)]
    shared = {"names": [item.short_digest for item in found.items], "groups": groups, "sparse": found.items[0].sparse}
    scores = []
    for segmenter in map(Segmenter.load, models):
        counts = SplitCounts(counts=image_counts(segmenter, found, data, flip=False, crf=False).tolist(), **shared)
        classes = [label.name for label in segmenter.card.classes]
        scores.append(HeldOutScores(classes=classes, out_of_fold=False, seeds={0: counts}))
    return scores


def _paired(first: HeldOutScores, second: HeldOutScores) -> tuple[list[dict[int, Measurement]], int]:
    """On the images that both scored against the same mask, and how many those are."""
    classes = [list(map(fold, each.classes)) for each in (first, second)]
    if sorted(classes[0]) != sorted(classes[1]):
        raise ThriftsegError(f"the two have different classes: {', '.join(first.classes)}; {', '.join(second.classes)}")
    orders = [[own.index(name) for name in classes[0]] for own in classes]
    splits = [next(iter(each.seeds.values())) for each in (first, second)]
    if any(split.sparse for split in splits):
        raise ThriftsegError("scribbles and clicks can't show which model is better; give full masks with --data")
    one, other = (
        {(name, *true): n for n, (name, true) in enumerate(zip(split.names, split.array()[:, 1, order], strict=True))}
        for split, order in zip(splits, orders, strict=True)
    )
    if not (common := [key for key in one if key in other]):
        raise ThriftsegError("the two were scored on no image in common; give labelled images with --data")
    groups, folded = np.array([splits[1].groups[other[key]] for key in common]), first.out_of_fold or second.out_of_fold
    return [
        {
            seed: measure(split.array()[[rows[key] for key in common]][..., order], groups, folded)
            for seed, split in each.seeds.items()
        }
        for each, rows, order in zip((first, second), (one, other), orders, strict=True)
    ], len(common)
