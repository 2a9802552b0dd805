"""One catalog from a folder that holds several kinds of label, as when labelling goes on in another tool."""

from dataclasses import replace
from functools import partial

import numpy as np

from thriftseg.data.catalog import Catalog, LeftOut, MaskReader, Pixels
from thriftseg.data.checking.problems import Blocker
from thriftseg.data.sources.class_lists import Entry, find_class_list, is_background, label_classes
from thriftseg.data.sources.tree import Tree
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import fold, some_of


def with_shapes(base: Catalog, shapes: Catalog, tree: Tree, *, base_is_named: bool) -> Catalog:
    """Classes are joined by name, and keep the numbers that they have in `base`."""
    merged = Catalog(f"{base.layout}, and {shapes.layout}", base.classes, [], base.problems + shapes.problems)
    merged.notes, merged.left_out = base.notes + shapes.notes, base.left_out + shapes.left_out
    if not base.classes:  # it has a problem that says why
        return replace(merged, classes=shapes.classes, samples=shapes.samples)
    numbers = _join_classes(merged, shapes, tree, base_is_named or find_class_list(tree) is not None)
    drawn = {sample.image for sample in shapes.samples if sample.mask}
    unlabelled = {sample.image for sample in shapes.samples} - drawn
    for sample in base.samples:
        if sample.mask and sample.image in drawn:
            reason = f"its {base.layout} labels give way to those from {shapes.layout}"
            merged.left_out.append(LeftOut(str(sample.image), reason))
        elif sample.mask or sample.image in unlabelled:
            merged.samples.append(sample)
    merged.samples += [
        replace(sample, mask=partial(_renumbered, sample.mask, numbers)) for sample in shapes.samples if sample.mask
    ]
    return merged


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
