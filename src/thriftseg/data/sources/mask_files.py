"""Gives samples their masks: what the files' values mean, which files are bad, and how several merge."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Catalog, Pixels, Problem
from thriftseg.data.checking.problems import blocker_from, problem_from
from thriftseg.data.images import turn_upright
from thriftseg.data.masks import describe_code, read_stored_mask, runs_of
from thriftseg.data.sources import undrawn
from thriftseg.data.sources.annotations import Turns, note_empty, number_classes
from thriftseg.data.sources.class_lists import ClassList, clean_name, find_class_list
from thriftseg.data.sources.mask_classes import Meaning, interpret
from thriftseg.data.sources.mask_values import SOLID_SHARE, Evidence, MaskFacts, examine_mask
from thriftseg.data.sources.patterns import Match
from thriftseg.data.sources.sparse_masks import sparse_files, with_blank_as_void
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import some_of
from thriftseg.runtime.threads import map_in_threads

_LAYOUT_NAMES = {"labelmap.txt": "CVAT segmentation masks", "_classes.csv": "Roboflow PNG masks"}
_MOST_IGNORED = 0.1
"""The share of a mask that strays may cover before it counts as a bad file."""


def add_masks(tree: Tree, masks: dict[Path, list[Match]], catalog: Catalog) -> None:
    pairs = [(image, mask.path) for image, own in masks.items() for mask in own]
    facts, turns = _examine_all(pairs, catalog)
    labels = sorted({clean_name(mask.label) for own in masks.values() for mask in own if mask.label})
    meaning, numbers, sparse = None, {}, dict[Path, int]()
    try:
        listed = find_class_list(tree)
        catalog.layout = _LAYOUT_NAMES.get(listed.file.name if listed else "", catalog.layout)
        if sparse := {} if labels else sparse_files(facts, listed, tree):
            listed = listed and with_blank_as_void(listed)
            facts |= {file: facts[file].without_blank(first) for file, first in sparse.items()}
            catalog.notes.append(undrawn.NOTE)
        evidence, contents = Evidence(), {file: each for file, each in facts.items() if len(each.values)}
        for each in contents.values():
            evidence.add(each)
        if contents:
            meaning = interpret(evidence, None if labels else listed, tree.settings, tree.root)
            catalog.classes, catalog.has_class_names = meaning.classes, bool(listed or labels)
            catalog.notes += meaning.notes * (not labels)
            _judge(tree, masks, contents, meaning, None if labels else listed, catalog)
        if labels:
            order = [entry.name for entry in listed.entries if entry.name in labels] if listed else []
            numbers = number_classes(catalog, [*order, *labels], tree.root)
    except ThriftsegError as error:
        catalog.problems.append(blocker_from(error, tree.root))
    if merged := sum(len(own) > 1 for own in masks.values()) * (not labels):
        catalog.notes.append(f"Images whose several masks are merged into one: {merged}.")
    orientations, samples = turns.decide(catalog), []
    bad = {problem.file for problem in catalog.problems if problem.stops_run}
    for sample in catalog.samples:
        if not (own := masks.get(sample.image)):
            samples.append(sample)
        elif bad.isdisjoint((str(sample.image), *(str(mask.path) for mask in own))):
            layers = {mask.path: numbers.get(clean_name(mask.label or "")) for mask in own}
            read = partial(_read_mask, meaning, orientations.get(sample.image, 1), sparse)
            reader, (first, *more) = partial(_read_masks, layers, read), layers
            samples.append(replace(sample, mask=reader, mask_file=first, more_mask_files=tuple(more)))
    catalog.samples = samples


def _examine_all(pairs: list[tuple[Path, Path]], catalog: Catalog) -> tuple[dict[Path, MaskFacts], Turns]:
    facts, turns = {}, Turns()
    found = map_in_threads(_examine, [mask for _, mask in pairs], "Reading masks")
    for (image, mask), each in zip(pairs, found, strict=True):
        if isinstance(each, Problem):
            catalog.problems.append(each)
            continue
        facts[mask] = each
        if not each.turned:
            turns.see(image, each.shape)
    return facts, turns


def _examine(mask: Path) -> MaskFacts | Problem:
    try:
        return examine_mask(mask)
    except ThriftsegError as error:
        return problem_from(error, mask)


def _judge(
    tree: Tree,
    masks: dict[Path, list[Match]],
    contents: dict[Path, MaskFacts],
    meaning: Meaning,
    listed: ClassList | None,
    catalog: Catalog,
) -> None:
    blank = set()
    for mask, held in contents.items():
        codes = held.values[:, 0 if meaning.by_index and held.kind == "palette" else 1]
        if problem := _stray_values(mask, codes, held, meaning, listed):
            catalog.problems.append(problem)
        elif len(codes) == 1 and meaning.translate(codes)[0] == 0:
            blank.add(mask)
    empty = [tree.name(image) for image, own in masks.items() if all(mask.path in blank for mask in own)]
    note_empty(catalog, empty, "have a blank mask")


def _stray_values(
    mask: Path, codes: NDArray, held: MaskFacts, meaning: Meaning, listed: ClassList | None
) -> Problem | None:
    if meaning.objects:
        return None
    if held.lossy and (meaning.numbered or max(meaning.numbers) < 32 or len(meaning.numbers) < 2):
        return Problem(str(mask), "JPEG compression garbles class numbers; export the masks as PNG")
    stray = np.array([code not in meaning.numbers for code in codes.tolist()])
    if not stray.any():
        return None
    pixels, inner = held.values[:, 2], held.values[:, 3]
    lost = stray & (meaning.translate(codes) == VOID)
    shown = some_of([describe_code(code) for code in codes[stray].tolist()])
    if listed and (lost & (codes > 0) & (meaning.numbered | (inner >= SOLID_SHARE * pixels))).any():
        return Problem(str(mask), f"has stray values that {listed.file.name} doesn't list: {shown}")
    cause = "JPEG compression" if held.lossy else "anti-aliasing or resizing"
    message = f"has stray values, as from {cause}: {shown}"
    if pixels[lost].sum() > _MOST_IGNORED * pixels.sum():
        return Problem(str(mask), f"{message}; they cover too much of it to be ignored")
    fate = f"{pixels[stray & ~lost].sum():,} pixels count as the nearest class and {pixels[lost].sum():,} are ignored"
    return Problem(str(mask), f"{message}; {fate}", stops_run=False)


def _read_masks(layers: dict[Path, int | None], reader: Callable[[Path], Pixels]) -> Pixels:
    """Each file may stand for one class. Small regions cover large ones, and any class covers what is ignored."""
    read = {path: reader(path) for path in layers}
    if list(layers.values()) == [None]:
        return next(iter(read.values()))
    if len({mask.shape for mask in read.values()}) > 1:
        raise ThriftsegError(f"{next(iter(read))}: another mask of the same image has another size")
    merged = np.where(np.any([mask == VOID for mask in read.values()], 0), np.uint8(VOID), np.uint8(0))
    for path in sorted(read, key=lambda path: -np.count_nonzero(read[path])):
        mask, number = read[path], layers[path]
        np.copyto(merged, mask if number is None else np.uint8(number), where=(mask != 0) & (mask != VOID))
    return merged


def _read_mask(meaning: Meaning | None, orientation: int, sparse: dict[Path, int], path: Path) -> Pixels:
    """Without a meaning, nothing is labelled: the run is stopped, but the files' other faults are still found."""
    mask = read_stored_mask(path)
    if meaning is None:
        return turn_upright(np.full(mask.pixels.shape, VOID, np.uint8), orientation)
    values, lengths = runs_of(mask.pixels)
    stored, which = np.unique(values, return_inverse=True)
    by_index = meaning.by_index and mask.kind == "palette"
    if path in sparse:
        codes = stored.astype(int) if by_index else mask.paint_codes(stored)
        numbers = meaning.translate(codes - sparse[path] * (codes < VOID) * (by_index or mask.kind != "palette"))
        numbers[mask.blank(stored, np.bincount(which, lengths))] = VOID
    else:
        numbers = meaning.translate(stored if by_index else mask.codes(stored))
    return turn_upright(np.repeat(numbers[which], lengths).reshape(mask.pixels.shape), orientation)
