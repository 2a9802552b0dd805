"""Images with mask files: sibling folders, side by side, and the exports of CVAT, Roboflow and labelme2voc."""

from collections.abc import Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Catalog, LeftOut, Pixels, Problem, Sample
from thriftseg.data.checking.problems import Blocker, blocker_from, problem_from
from thriftseg.data.images import turn_upright
from thriftseg.data.masks import describe_code, read_stored_mask, runs_of
from thriftseg.data.sources.annotations import Turns, complete, note_empty
from thriftseg.data.sources.class_lists import ClassList, find_class_list
from thriftseg.data.sources.mask_classes import Meaning, interpret
from thriftseg.data.sources.mask_values import SOLID_SHARE, Evidence, MaskFacts, examine_mask
from thriftseg.data.sources.pairing import find_masks_by_content, pair, sort_pictures
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import some_of
from thriftseg.runtime.threads import map_in_threads

_LAYOUT_NAMES = {"labelmap.txt": "CVAT segmentation masks", "_classes.csv": "Roboflow PNG masks"}
_MOST_IGNORED = 0.1
"""The share of a mask that strays may cover before it counts as a bad file."""


@dataclass(frozen=True, slots=True)
class _Contents:
    """The little that is kept of each mask until the classes are known."""

    kind: str
    lossy: bool
    values: NDArray


def read_folders(tree: Tree, drawn: Set[Path] = frozenset()) -> Catalog | None:
    """The `drawn` images have shapes in an annotation file, which are used rather than any mask of theirs."""
    pictures = sort_pictures(tree)
    if not pictures:
        return None
    if not any(picture.is_mask for picture in pictures):
        find_masks_by_content(pictures)
    for picture in pictures:
        picture.is_mask &= picture.path not in drawn
    images = [picture for picture in pictures if not picture.is_mask]
    paired, problems = pair(tree, images, [picture for picture in pictures if picture.is_mask])
    catalog = Catalog("images and masks", [], [], problems)
    catalog.left_out = [
        LeftOut(str(mask), f"{tree.name(image)} also has shapes in an annotation file, which are used")
        for image in sorted(paired.keys() & drawn)
        for mask in paired.pop(image)
    ]
    if drawn and not paired:
        return Catalog("", [], [], left_out=catalog.left_out)
    if not images:
        catalog.problems = [Blocker(str(tree.root), "holds masks but no images; give the folder that holds both")]
        return catalog
    masks = _one_mask_each(tree, paired, catalog)
    evidence, turns, contents = _examine_all(masks, catalog)
    meaning = None
    try:
        listed = find_class_list(tree)
        catalog.layout = _LAYOUT_NAMES.get(listed.file.name if listed else "", catalog.layout)
        if contents:
            meaning = interpret(evidence, listed, tree.settings.value_255, tree.root)
            catalog.classes = meaning.classes
            catalog.notes += meaning.notes
            _judge(tree, masks, contents, meaning, listed, catalog)
    except ThriftsegError as error:
        catalog.problems.append(blocker_from(error, tree.root))
    orientations = turns.decide(catalog)
    bad = {problem.file for problem in catalog.problems if problem.stops_run}
    for image in images:
        if (mask := masks.get(image.path)) and bad.isdisjoint((str(image.path), str(mask))):
            reader = partial(_read_mask, mask, meaning, orientations.get(image.path, 1))
            catalog.samples.append(Sample(tree.name(image.path), image.path, reader, mask, image.folder.split))
    return complete(catalog, tree, images, set(paired))


def _one_mask_each(tree: Tree, paired: dict[Path, list[Path]], catalog: Catalog) -> dict[Path, Path]:
    masks = {}
    for image, candidates in paired.items():
        left = [mask for mask in candidates if not tree.excludes(mask)]
        if tree.excludes(image) or not left:
            continue
        if len(left) > 1:
            names = some_of([tree.name(mask) for mask in left])
            catalog.problems.append(Problem(str(image), f"has several masks: {names}; exclude all but one"))
        else:
            masks[image] = left[0]
    return masks


def _examine_all(masks: dict[Path, Path], catalog: Catalog) -> tuple[Evidence, Turns, dict[Path, _Contents]]:
    evidence, turns, contents = Evidence(), Turns(), {}
    found = map_in_threads(_examine, list(masks.values()), "Reading masks")
    for (image, mask), facts in zip(masks.items(), found, strict=True):
        if isinstance(facts, Problem):
            catalog.problems.append(facts)
            continue
        evidence.add(facts)
        if not facts.turned:
            turns.see(image, facts.shape)
        contents[mask] = _Contents(facts.kind, facts.lossy, facts.values.astype(np.uint32))
    return evidence, turns, contents


def _examine(mask: Path) -> MaskFacts | Problem:
    try:
        return examine_mask(mask)
    except ThriftsegError as error:
        return problem_from(error, mask)


def _judge(
    tree: Tree,
    masks: dict[Path, Path],
    contents: dict[Path, _Contents],
    meaning: Meaning,
    listed: ClassList | None,
    catalog: Catalog,
) -> None:
    empty = []
    for image, mask in masks.items():
        if held := contents.get(mask):
            codes = held.values[:, 0 if meaning.by_index and held.kind == "palette" else 1]
            if problem := _stray_values(mask, codes, held, meaning, listed):
                catalog.problems.append(problem)
            elif len(codes) == 1 and meaning.numbers[int(codes[0])] == 0:
                empty.append(tree.name(image))
    note_empty(catalog, empty, "have a blank mask")


def _stray_values(
    mask: Path, codes: NDArray, held: _Contents, meaning: Meaning, listed: ClassList | None
) -> Problem | None:
    if held.lossy and (meaning.numbered or max(meaning.numbers) < 32 or len(meaning.numbers) < 2):
        return Problem(str(mask), "JPEG compression garbles class numbers; export the masks as PNG")
    stray = np.array([code not in meaning.numbers for code in codes.tolist()])
    if not stray.any():
        return None
    pixels, inner = held.values[:, 2], held.values[:, 3]
    lost = stray & (meaning.translate(codes) == VOID)
    shown = some_of([describe_code(code) for code in codes[stray].tolist()])
    if listed and (lost & (meaning.numbered | (inner >= SOLID_SHARE * pixels))).any():
        return Problem(str(mask), f"has stray values that {listed.file.name} doesn't list: {shown}")
    cause = "JPEG compression" if held.lossy else "anti-aliasing or resizing"
    message = f"has stray values, as from {cause}: {shown}"
    if pixels[lost].sum() > _MOST_IGNORED * pixels.sum():
        return Problem(str(mask), f"{message}; they cover too much of it to be ignored")
    fate = f"{pixels[stray & ~lost].sum():,} pixels count as the nearest class and {pixels[lost].sum():,} are ignored"
    return Problem(str(mask), f"{message}; {fate}", stops_run=False)


def _read_mask(path: Path, meaning: Meaning | None, orientation: int) -> Pixels:
    """Without a meaning, nothing is labelled: the run is stopped, but the files' other faults are still found."""
    mask = read_stored_mask(path)
    if meaning is None:
        return turn_upright(np.full(mask.pixels.shape, VOID, np.uint8), orientation)
    values, lengths = runs_of(mask.pixels)
    stored, which = np.unique(values, return_inverse=True)
    numbers = meaning.translate(stored if meaning.by_index and mask.kind == "palette" else mask.codes(stored))
    return turn_upright(np.repeat(numbers[which], lengths).reshape(mask.pixels.shape), orientation)
