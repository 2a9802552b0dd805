"""One catalog from a folder that holds several kinds of label, as when labelling goes on in another tool."""

from dataclasses import replace
from functools import partial

import numpy as np

from thriftseg.data.catalog import Catalog, MaskReader, Pixels
from thriftseg.data.checking.problems import Blocker
from thriftseg.data.sources.class_lists import Entry, is_background, label_classes
from thriftseg.data.sources.tree import Tree
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import fold, some_of


def with_shapes(masks: Catalog, shapes: Catalog, tree: Tree) -> Catalog:
    """Classes are joined by name, and keep the numbers that they have in the mask files."""
    merged = replace(masks, problems=masks.problems + shapes.problems, left_out=masks.left_out + shapes.left_out)
    merged.notes, merged.has_class_names = masks.notes + shapes.notes, True
    if not masks.classes:  # there are none, or a problem says why they can't be read
        pool = [sample for sample in masks.samples if not sample.mask]
        return replace(merged, layout=shapes.layout, classes=shapes.classes, samples=pool + shapes.samples)
    numbers = _join_classes(merged, shapes, tree, masks.has_class_names)
    drawn = [replace(each, mask=partial(_renumbered, each.mask, numbers)) for each in shapes.samples if each.mask]
    return replace(merged, layout=f"{masks.layout}, and {shapes.layout}", samples=masks.samples + drawn)


def _join_classes(merged: Catalog, shapes: Catalog, tree: Tree, named: bool) -> Pixels:
    """Adds the shapes' classes to `merged`, and returns the number there of each of theirs."""
    entries = [Entry(label.name, colour=label.colour) for label in merged.classes]
    known = {fold(entry.name) for entry in entries}
    new = [label.name for label in shapes.classes[1:] if fold(label.name) not in known]
    if new and not named and len(entries) == len(shapes.classes) == 2:
        entries[1] = replace(entries[1], name=new.pop())
        merged.notes.append(f"The masks' one class is taken to be the shapes' one class, {entries[1].name}.")
    elif new and not named:
        message = (
            f"has both mask files and {shapes.layout} shapes, and nothing says which of the masks' values is "
            f"{some_of(new)}. Name the masks' classes in a file classes.txt, or leave one kind out with data.exclude."
        )
        merged.problems.append(Blocker(str(tree.root), message))
    merged.classes = label_classes([*entries, *map(Entry, new)], tree.root)
    names = [label.name for label in merged.classes]
    numbers = np.full(256, VOID, np.uint8)
    numbers[0] = next((number for number, name in enumerate(names) if is_background(name)), 0)
    if not is_background(names[numbers[0]]):
        merged.notes.append(f"What no shape covers counts as {names[0]}, except in images that have shapes of it.")
    for own, label in enumerate(shapes.classes[1:], 1):
        numbers[own] = names.index(label.name) if label.name in names else [*map(fold, names)].index(fold(label.name))
    return numbers


def _renumbered(read: MaskReader, numbers: Pixels) -> Pixels:
    own = read()
    mask = numbers[own]
    # Whoever outlines the first class doesn't mean it by what they leave blank.
    return np.where(own == 0, np.uint8(VOID), mask) if ((mask == numbers[0]) & (own != 0)).any() else mask
