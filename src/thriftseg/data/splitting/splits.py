"""Honest train, val and test splits of the labelled images and of the unlabelled pool."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from thriftseg.data.catalog import LeftOut, Problem
from thriftseg.data.checking.problems import Blocker, stop_on
from thriftseg.data.checking.survey import Survey, Surveyed, classes_in
from thriftseg.data.splitting.folds import FoldImages, deal_folds
from thriftseg.data.splitting.groups import folder_of
from thriftseg.data.splitting.placement import HELD_OUT, HELD_OUT_PERCENT, Placement
from thriftseg.data.splitting.splits_file import SplitsFile, row_for
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.splits import SPLITS, Row, Split
from thriftseg.runtime.phrases import some_of
from thriftseg.settings.data import DataSettings


@dataclass(frozen=True)
class Splits:
    labelled: dict[Split, list[Surveyed]]
    pool: dict[Split, list[Surveyed]]
    """Empty if every image has a mask. With fewer than seven images, its val and test are empty."""
    notes: list[str]
    problems: list[Problem]
    left_out: list[LeftOut]
    groups: dict[Surveyed, int]
    """A number for each labelled image, which those of a split that are not independent share."""
    folds: list[FoldImages]
    """Of the training images, if they are cross-validated; val and test are then empty."""

    def scored(self, split: Split) -> list[Surveyed]:
        """The images that serve as val or test."""
        return self.labelled[split] or [item for fold in self.folds for item in fold.held_out]

    def counts(self) -> str:
        if self.folds:
            return f"{len(self.labelled['train']):,} in {len(self.folds)} folds"
        return ", ".join(f"{len(self.labelled[split]):,} {split}" for split in SPLITS)


def assign_splits(survey: Survey, settings: DataSettings, kept: Path | None) -> Splits:
    """Reads and updates the splits.csv at `kept`. Raises if a labelled split would be empty."""
    idle = None if survey.catalog.has_protocols else settings.voc_protocol or ""
    file = SplitsFile(kept, survey.items, settings.source, _settings_cell(survey, settings), idle)
    placement = Placement(survey.items, file.rows, settings)
    splits = _describe(placement, survey.catalog.classes)
    stop_on(splits.problems)
    rows = [_row(placement, n) for n in range(len(survey.items))] if kept else []
    file.write(rows)
    splits.problems.extend(file.problems)
    for n, row in enumerate(rows):
        if row.split != (place := placement.places[n]):
            reason = "it has a copy, near-duplicate or group in another split"
            message = f"{row.image} counts as {place}, not {row.split} as edited: {reason}"
            splits.problems.append(Problem(str(kept), message, stops_run=False))
    return splits


def preview_splits(survey: Survey, settings: DataSettings) -> Splits:
    """The splits of a first run, with whatever stops it among their problems."""
    return _describe(Placement(survey.items, {}, settings), survey.catalog.classes)


def _settings_cell(survey: Survey, settings: DataSettings) -> str:
    """Whatever calls for a new draw when it changes."""
    given = {item.sample.split for item in survey.labelled}
    parts = {
        "seed": str(settings.seed),
        "given": "+".join(split for split in SPLITS if split in given),
        "voc": survey.catalog.has_protocols and settings.voc_protocol,
        "group_by": settings.group_by or "{group}" * any(item.sample.group for item in survey.items),
    }
    return " ".join(f"{name}={value}" for name, value in parts.items() if value).strip()


def _row(placement: Placement, n: int) -> Row:
    """A hand edit stays in the file even if it is refused."""
    place, old = placement.places[n], placement.rows.get(n)
    if old is None or old.split in (old.drawn, None, "overlap"):
        return row_for(placement.items[n], place, place)
    return row_for(placement.items[n], old.split, old.drawn if old.drawn and n in placement.edited else place)


def _describe(placement: Placement, classes: list[LabelClass]) -> Splits:
    items = placement.items
    numbers = {split: placement.members(placement.labelled, split) for split in SPLITS}
    unused = placement.members(range(len(items)), "none", "overlap")
    kept_out = "splits.csv leaves it out; clear its split there to have it dealt again"
    reasons = {n: placement.reasons.get(n, kept_out) for n in unused}
    for split in HELD_OUT:
        if full := [n for n in numbers[split] if not items[n].sparse]:
            reason = f"its labels are sparse, so it can't be scored beside the full masks of {split}"
            reasons |= {n: reason for n in numbers[split] if items[n].sparse}
            numbers[split] = full
    labelled = {split: [items[n] for n in numbers[split]] for split in SPLITS}
    pool = {split: [items[n] for n in placement.members(placement.pool, split)] for split in SPLITS}
    left_out = [LeftOut(str(items[n].sample.image), reason) for n, reason in sorted(reasons.items())]
    clusters = (enumerate(placement.kinship.clusters(members)) for members in numbers.values())
    groups = {items[n]: number for part in clusters for number, group in part for n in group}
    splits = Splits(labelled, pool, [], [], left_out, groups, deal_folds(placement) if placement.is_folded else [])
    _report_copies(placement, splits)
    _report_near_duplicates(placement, splits)
    _report_groups(placement, splits)
    (_report_folds if splits.folds else _report_coverage)(placement, splits, classes)
    if any(item.sample.split for item in labelled["train"]):
        splits.notes.extend(
            f"The source gives no {split} split, so {len(labelled[split])} training images are held out for it."
            for split in placement.carved
        )
    if count := len(reasons) - len(unused):
        splits.notes.append(f"Images of val and test that are not scored, as their labels are sparse: {count}.")
    scored = {*splits.scored("val"), *splits.scored("test")}
    if count := sum(item.picked and item not in scored for item in labelled["train"]):
        splits.notes.append(f"Images that were picked for being hard are trained on, and not scored: {count}.")
    total, tested = sum(map(len, labelled.values())), len(labelled["test"])
    if placement.test_is_kept and "test" in placement.carved and 200 * tested < HELD_OUT_PERCENT * min(total, 1000):
        splits.notes.append(
            f"The test split has kept its {tested} of {total} labelled images, so that scores compare with earlier "
            "ones. With data.grow_test, the next labels that you add enlarge it, which narrows the intervals."
        )
    if count := len(placement.members(placement.labelled, "none")):
        splits.notes.append(f"Labelled images left out, by hand or as too close to another split's: {count}.")
    if count := len(placement.members(placement.pool, "overlap")):
        splits.notes.append(f"Unlabelled images left out as copies, or as too close to val or test images: {count}.")
    return splits


def _report_copies(placement: Placement, splits: Splits) -> None:
    for n, stays in placement.copy_of.items():
        sample, other = placement.items[n].sample, placement.items[stays].sample
        split, left = placement.places[stays], sample.split or "its split"
        copy = f"listed in both {left} and {split}" if other.name == sample.name else f"same as {other.name} in {split}"
        message = f"duplicate across splits: {copy}; it stays in {split} and leaves {left}"
        splits.problems.append(Problem(str(sample.image), message, stops_run=False))
    if placement.copy_of:
        splits.notes.append(f"Duplicates of val or test images that left train or val: {len(placement.copy_of)}.")
    tested = {item.digest for item in splits.labelled["test"]}
    if count := sum(item.digest in tested for item in splits.labelled["train"] + splits.labelled["val"]):
        splits.notes.append(f"The scores are inflated: data.keep_overlap leaves {count} test images in train or val.")


def _report_near_duplicates(placement: Placement, splits: Splits) -> None:
    reported: set[int] = set()
    for split in HELD_OUT:
        near = placement.kinship.near(placement.members(placement.labelled, split))
        for n in placement.members(placement.labelled, *SPLITS[: SPLITS.index(split)]):
            if n in near and n not in reported and placement.items[n].digest != placement.items[near[n]].digest:
                reported.add(n)
                other = placement.items[near[n]].sample.name
                message = f"near-duplicate across splits: it is in {placement.places[n]}, and {other} is in {split}"
                splits.problems.append(Problem(str(placement.items[n].sample.image), message, stops_run=False))
    if reported:
        splits.notes.append(f"Scores may flatter: images with a near-duplicate in val or test: {len(reported)}.")


def _report_groups(placement: Placement, splits: Splits) -> None:
    if placement.settings.group_by is None and not any(item.sample.group for item in placement.items):
        return _report_folders(placement, splits)
    homes = defaultdict(set)
    for n in placement.members(placement.labelled, *SPLITS):
        homes[placement.kinship.group_names[n]].add(placement.places[n])
    messages = []
    if divided := sorted(name for name, places in homes.items() if name and len(places) > 1):
        messages.append(f"the given splits divide these groups: {some_of(divided)}")
        splits.notes.append(f"Scores may flatter: groups that the given splits divide: {len(divided)}.")
    pairs = zip(placement.items, placement.kinship.group_names, strict=True)
    if loose := [item.sample.name for item, name in pairs if name is None]:
        messages.append(f"data.group_by finds no group for {some_of(loose)}")
    splits.problems.extend(Problem(placement.settings.source, message, stops_run=False) for message in messages)


def _report_folders(placement: Placement, splits: Splits) -> None:
    """Several folders that are each in several of the splits that were dealt here may be scenes or patients."""
    parts = [fold.held_out for fold in splits.folds] or [
        splits.labelled[split] for split in ("train", *placement.carved)
    ]
    homes = Counter(folder for part in parts for folder in {folder_of(item) for item in part} if folder)
    if len(homes) > 1 and (divided := sorted(folder for folder, count in homes.items() if count > 1)):
        message = (
            f"images of one folder are both trained and scored on: {some_of(divided)}. "
            "If a folder is one scene, patient or video, set data.group_by to folder"
        )
        splits.problems.append(Problem(placement.settings.source, message, stops_run=False))
        splits.notes.append("Scores may flatter if each folder is one scene or patient (see data.group_by).")


def _report_folds(placement: Placement, splits: Splits, classes: list[LabelClass]) -> None:
    train, numbers = splits.labelled["train"], {item: n for n, item in enumerate(placement.items)}
    unlearnt, flattering = set(), set()
    for held_out, barred in splits.folds:
        taught = [item for item in train if item not in barred]
        unlearnt |= classes_in(held_out) - classes_in(taught)
        flattering |= placement.kinship.near(numbers[item] for item in held_out).keys() & map(numbers.get, taught)
    if unlearnt:
        names = some_of([classes[label].name for label in sorted(unlearnt)], 20)
        splits.notes.append(f"Classes that lie in one fold only score 0, though the final model learns them: {names}.")
    if flattering:
        splits.notes.append(f"Scores may flatter: images with a near-duplicate in another fold: {len(flattering)}.")


def _report_coverage(placement: Placement, splits: Splits, classes: list[LabelClass]) -> None:
    source = placement.settings.source
    if empty := [split for split in SPLITS if not splits.labelled[split]]:
        units = "groups (see data.group_by)" if placement.settings.group_by else "labelled images"
        message = f"nothing is left for {' and '.join(empty)}: each split needs different {units} of its own"
        hint = "; add some, or move some there in splits.csv" if placement.rows else ""
        splits.problems.append(Blocker(source, message + hint))
        return
    present = {split: classes_in(items) for split, items in splits.labelled.items()}
    for split in SPLITS:
        if missing := [classes[label].name for label in sorted(set().union(*present.values()) - present[split])]:
            message = f"classes missing from {split}: {some_of(missing, 20)}"
            splits.problems.append(Problem(source, message, stops_run=False))
