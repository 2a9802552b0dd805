"""Deals the labelled images into folds for cross-validation, and says what must not teach each fold's model."""

from collections import Counter
from typing import NamedTuple

from thriftseg.data.checking.survey import Surveyed, classes_in
from thriftseg.data.splitting.placement import Placement
from thriftseg.data.splitting.stratify import lot
from thriftseg.formats.splits import SPLITS


class FoldImages(NamedTuple):
    held_out: list[Surveyed]
    barred: set[Surveyed]
    """The held-out images, and those that are too like them, labelled or not."""


def deal_folds(placement: Placement) -> list[FoldImages]:
    items, kinship = placement.items, placement.kinship
    members, pool = placement.members(placement.labelled, "train"), placement.members(placement.pool, *SPLITS)
    groups = kinship.groups(members)
    fair = [group for group in groups if not all(items[n].picked for n in group)]
    groups, only_fair = (fair, True) if len(fair) >= len(SPLITS) else (groups, False)
    full = [group for group in groups if not all(items[n].sparse for n in group)]
    only_full = len(full) > 1  # only full masks give an mIoU, so scribbles are for training
    folds = []
    for fold in _dealt(placement, full if only_full else groups):
        near = kinship.near(fold).keys()
        alike = near & set(members)
        if 2 * len(alike) > len(members) - len(fold):  # a fixed camera: no gap helps, and the likeness is reported
            alike = set()
        names = {kinship.group_names[n] for n in fold} - {None}
        barred = {*fold, *alike, *(n for n in pool if n in near or kinship.group_names[n] in names)}
        held_out = [items[n] for n in sorted(fold) if not (only_full and items[n].sparse)]
        held_out = [item for item in held_out if not (only_fair and item.picked)] or held_out
        folds.append(FoldImages(held_out, {items[n] for n in barred}))
    return folds


def _dealt(placement: Placement, groups: list[list[int]]) -> list[list[int]]:
    """Groups with the rarest classes go first, each to the fold that has least of its rarest, so all folds learn it."""
    items, settings = placement.items, placement.settings
    classes = [classes_in(items[n] for n in group) for group in groups]
    frequency = Counter(label for present in classes for label in present)
    rarest = [min(present, key=lambda label: (frequency[label], label), default=0) for present in classes]
    folds: list[list[int]] = [[] for _ in range(min(settings.folds or 0, len(groups)))]
    holding = [Counter[int]() for _ in folds]

    def turn(number: int) -> tuple[int, int, bytes]:
        group = groups[number]
        return frequency[rarest[number]], -len(group), lot(settings.seed, items[group[0]].sample.name)

    for number in sorted(range(len(groups)), key=turn):
        fold = min(range(len(folds)), key=lambda k: (holding[k][rarest[number]], len(folds[k])))
        folds[fold] += groups[number]
        holding[fold].update(classes[number])
    return folds
