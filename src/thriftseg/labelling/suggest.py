"""`thriftseg suggest`: the next images to label, with drafts of their masks."""

import csv
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from thriftseg.data.bands import visible
from thriftseg.data.catalog import Pixels
from thriftseg.data.checking.contact_sheet import sheet_tile, write_sheet
from thriftseg.data.checking.problems import mention, stop_on
from thriftseg.data.checking.survey import NO_LABELS, Survey, Surveyed, survey
from thriftseg.data.images import read_image
from thriftseg.data.sampling.samples import Key
from thriftseg.data.sources.detect import read_catalog
from thriftseg.data.sources.shapes import PREVIEW
from thriftseg.data.splitting.groups import Kinship
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.picked import read_picked, write_picked
from thriftseg.formats.spreadsheet import as_text
from thriftseg.inference.segmenter import Segmenter
from thriftseg.labelling.drafts import PICTURES, WRITERS, Draft
from thriftseg.labelling.herding import Rows, herd, similarities
from thriftseg.methods.distill.teacher import Teacher
from thriftseg.models.pretrained import fetch_pretrained
from thriftseg.runtime import workspace
from thriftseg.runtime.console import Progress, say
from thriftseg.runtime.files import replacing_folder
from thriftseg.runtime.phrases import counted
from thriftseg.settings.data import DataSettings
from thriftseg.settings.parsing import data_settings
from thriftseg.studies.params import PARAMS_FILE, read_params

ENCODER, ENCODER_SIDE = "vit_small_patch14_dinov2", 224
MOST_CANDIDATES, SHORTLIST_TIMES = 3000, 4
SHOWN_SUFFIXES = ".jpg", ".jpeg", ".png", ".bmp"
"""Of the files that every labelling tool shows."""


@dataclass
class _Images:
    found: Survey
    items: list[Surveyed]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        return {
            "image": visible(read_image(self.items[key[0]].sample.image, self.found.value_ranges, self.found.bands))
        }


def suggest(study: Path, count: int, out: Path, tool: str, assignments: list[str]) -> None:
    """`study` may also be a plain folder of images, before there is a label to make a study of."""
    study, out = study.resolve(), out.resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ThriftsegError(f"{out}: is not an empty folder, and may hold corrections; choose another")
    with _entered(study, assignments) as (data, weights):
        found = survey(read_catalog(workspace.resolve(data.source), data), data)
        problems = [problem for problem in found.problems if problem.message != NO_LABELS]
        stop_on(problems)
        mention(problems)
        pool = _candidates(found, data)
        model = Segmenter.load(workspace.BEST) if (workspace.BEST / CARD_FILE).exists() else None
        chosen, doubts = _choose(found, pool, count, model, weights)
        with replacing_folder(out) as folder:
            advice = _write(folder, found, chosen, doubts, model, tool).replace(str(folder), str(out))
        if model:
            earlier = read_picked(workspace.PICKED)
            write_picked(workspace.PICKED, earlier | {item.short_digest: item.sample.name for item in chosen})
    say(f"Wrote {counted(len(chosen), 'image')} to label, and contact-sheet.png, to {out}.\n{advice}")


@contextmanager
def _entered(study: Path, assignments: list[str]) -> Iterator[tuple[DataSettings, Path | None]]:
    """Gives the data's settings, and the study's own copy of the encoder's weights."""
    if not (study / PARAMS_FILE).exists():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            yield data_settings(study, assignments), None
        return
    with chdir(study):
        settings = read_params(PARAMS_FILE)
        if assignments or not settings.own_paths().get("data.source"):
            raise ThriftsegError(f"{study / PARAMS_FILE}: its settings are used, and its data.source must be a folder")
        file = settings.weights.files.get("dinov2") or settings.weights.files.get("teacher")
        yield settings.data, workspace.resolve(file) if file else None


def _candidates(found: Survey, data: DataSettings) -> list[Surveyed]:
    """Unlabelled images that could be trained on, without copies and near-duplicates of labelled ones."""
    labelled = [n for n, item in enumerate(found.items) if item.sample.mask]
    alike = Kinship.of(found.items, data.group_by).near(labelled)
    free = (item for n, item in enumerate(found.items) if not item.sample.mask and n not in alike)
    distinct = {item.digest: item for item in free if item.sample.split in (None, "train")}
    if not distinct:
        raise ThriftsegError(f"{data.source}: has no unlabelled image that is unlike the labelled ones")
    return [distinct[digest] for digest in sorted(distinct)[:MOST_CANDIDATES]]  # by their hashes, so at random


def _choose(
    found: Survey, pool: list[Surveyed], count: int, model: Segmenter | None, weights: Path | None
) -> tuple[list[Surveyed], list[float | None]]:
    """The model is asked only about a shortlist that covers the pool; other images take their likest one's doubt."""
    items = pool + found.labelled
    similar, known = similarities(_descriptors(_Images(found, items), weights)), list(range(len(pool), len(items)))
    if model is None:
        chosen = herd(similar, known, list(range(len(pool))), count)
        return [items[number] for number in chosen], [None] * len(chosen)
    shortlist, doubts = herd(similar, known, list(range(len(pool))), SHORTLIST_TIMES * count), {}
    with Progress("Asking the model", len(shortlist)) as progress:
        images = (_seen_by(model, items[number]) for number in shortlist)
        for number, result in zip(shortlist, model.segment_many(images), strict=True):
            doubts[number] = 1 - result.confidence
            progress.advance()
    weighted = np.array(list(doubts.values()), np.float32)
    weighted = (weighted - weighted.min() + weighted.std() + 1e-9)[similar[shortlist].argmax(0)]  # all share some doubt
    chosen = herd(similar, known, shortlist, count, weighted)
    return [items[number] for number in chosen], [doubts[number] for number in chosen]


def _descriptors(images: _Images, weights: Path | None) -> Rows:
    """The mean and the deviation of each image's patches; a small object shows only in the second."""
    with tempfile.TemporaryDirectory() as folder:
        fetch_pretrained(ENCODER, weights, workspace.state_folder("weights"), Path(folder), "dinov2")
        files = Teacher(Path(folder), ENCODER_SIDE, 3).files(images)
    patches = (np.load(file).astype(np.float32) for file in files)
    return np.stack([np.concatenate([each.mean((0, 1)), each.std((0, 1))]) for each in patches])


def _seen_by(model: Segmenter, item: Surveyed) -> Pixels:
    return read_image(item.sample.image, model.card.value_ranges, model.card.bands)


def _write(
    folder: Path, found: Survey, chosen: list[Surveyed], doubts: list[float | None], model: Segmenter | None, tool: str
) -> str:
    """Returns what to do next."""
    classes: list[LabelClass] = model.card.classes if model else []
    drafts, tiles, images = [], [], _Images(found, chosen)
    home = folder if all(item.sample.name.startswith(f"{PICTURES}/") for item in chosen) else folder / PICTURES
    for number, item in enumerate(chosen):
        image, file = images[number, 0]["image"], home / item.sample.name
        file.parent.mkdir(parents=True, exist_ok=True)
        if item.sample.image.suffix.lower() in SHOWN_SUFFIXES and item.span is None and found.bands.stored == 3:
            shutil.copyfile(item.sample.image, file := file.with_name(item.sample.image.name))
        else:
            Image.fromarray(image).save(file := file.with_name(f"{item.sample.image.stem}{PREVIEW}.png"))
        mask = model.predict(_seen_by(model, item)) if model else np.zeros(image.shape[:2], np.uint8)
        drafts.append(Draft(file.relative_to(folder).as_posix(), mask))
        tiles.append(sheet_tile(image, mask, classes))
    write_sheet([item.sample.name for item in chosen], tiles, classes, folder / "contact-sheet.png")
    with (folder / "suggestions.csv").open("w", encoding="utf-8", newline="") as table:
        rows = (
            [as_text(item.sample.name), as_text(draft.name), "" if doubt is None else f"{doubt:.4f}"]
            for item, draft, doubt in zip(chosen, drafts, doubts, strict=True)
        )
        csv.writer(table).writerows([["image", "picture", "doubt"], *rows])
    if not model:
        return "There is no model yet, so there are no drafts. Label these images, and put the labels into your data."
    return (
        f"{WRITERS[tool](folder, drafts, classes)}\nThen put the label files into your data, and run the study again."
    )
