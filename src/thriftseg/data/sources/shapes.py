"""What the formats of shapes share: each reader says what is drawn, and this finds the images and the classes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from thriftseg.data.catalog import Catalog, LeftOut, Pixels, Problem, Sample
from thriftseg.data.checking.problems import problem_from
from thriftseg.data.images import IMAGE_SUFFIXES, MAX_PIXELS, image_size, turn_upright
from thriftseg.data.sources.annotations import Turns, note_empty, number_classes
from thriftseg.data.sources.class_lists import find_class_list, is_ignored
from thriftseg.data.sources.names import shared_length, split_named
from thriftseg.data.sources.roles import BY_PRODUCT, is_named_as_mask
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.formats.splits import Split
from thriftseg.runtime.phrases import fold, some_of

Numbers = Callable[[str], int]
Painter = Callable[[Pixels, Numbers], None]
"""Draws on a blank, column-major canvas, and raises ValueError for what can't be drawn."""


@dataclass(frozen=True, slots=True)
class Drawing:
    file: Path
    image: Path
    labels: set[str]
    paint: Painter
    size: tuple[int | None, int | None] = None, None
    """The height and width that it was drawn at."""
    split: Split | None = None


@dataclass
class Export:
    layout: str
    drawings: list[Drawing] = field(default_factory=list)
    declared: list[str] | None = None
    """The classes, if the format lists them."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    claimed: set[Path] = field(default_factory=set)
    """Images that are not unlabelled, even if their labels can't be read."""
    file_each: bool = False
    shows_upright: bool = True


class ImageFinder:
    """Finds the image that an annotation file names, although the path may be from another machine."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._by_stem = tree, defaultdict(list)
        for path in tree.pictures:
            self._by_stem[fold(path.stem)].append(path)

    def find(self, written: str, file: Path) -> Path | None:
        wanted, tree = PurePosixPath(fold(written).replace("\\", "/")), self._tree

        def closeness(path: Path) -> tuple[object, ...]:
            parts = [fold(part) for part in path.parts]
            return (
                not (is_named_as_mask(tree, path) or BY_PRODUCT.search(tree.name(path))),
                parts[-1] == wanted.name,
                shared_length(parts[-2::-1], wanted.parts[-2::-1]),
                shared_length(path.parts, file.parts),
                tree.split_of(path) == split_named(file.stem),
                wanted.suffix in IMAGE_SUFFIXES or path.suffix.lower() != ".png",
            )

        ranked = self._by_stem.get(wanted.name) or self._by_stem.get(wanted.stem, [])
        if len(ranked) > 1 and closeness((ranked := sorted(ranked, key=closeness))[-1]) == closeness(ranked[-2]):
            raise ThriftsegError(f"{file}: {written} could be {ranked[-1]} or {ranked[-2]}")
        return ranked[-1] if ranked else None

    def listed(self, names: list[str], file: Path, export: Export) -> Path | None:
        """The first that is there of the names that an image may have; or a problem of the export."""
        try:
            if image := next(filter(None, (self.find(name, file) for name in names)), None):
                return image
            export.problems.append(Problem(str(file.parent / names[-1]), f"is listed in {file.name}, but missing"))
        except ThriftsegError as error:
            export.problems.append(problem_from(error, file))
        return None


def shapes_catalog(tree: Tree, exports: list[Export]) -> Catalog:
    """Where two formats label one image, the later one counts. Their classes are joined by name."""
    catalog = Catalog(", and ".join(export.layout for export in exports), [], [])
    names: dict[str, str] = {}
    for export in exports:
        known = {fold(name): name for name in names.values()}
        names |= {name: known.get(fold(name), name) for name in _class_names(tree, export)}
    numbers = number_classes(catalog, names.values(), tree.root)
    numbers |= {name: numbers[joined] for name, joined in names.items()}
    last = {drawing.image: export for export in exports for drawing in export.drawings}
    for export in exports:
        for drawing in (each for each in export.drawings if last[each.image] is not export):
            reason = f"its {export.layout} labels give way to those from {last[drawing.image].layout}"
            catalog.left_out.append(LeftOut(str(drawing.file if export.file_each else drawing.image), reason))
        _add_samples(catalog, tree, export, [each for each in export.drawings if last[each.image] is export], numbers)
        catalog.problems += export.problems
        catalog.notes += export.notes
    return catalog


def _add_samples(
    catalog: Catalog, tree: Tree, export: Export, drawings: list[Drawing], numbers: dict[str, int]
) -> None:
    turns, found = Turns(), dict[tuple[Path, Split | None], Drawing]()
    for drawing in drawings:
        file, image = drawing.file, drawing.image
        if unknown := sorted(label for label in drawing.labels - set(numbers) if not is_ignored(label)):
            catalog.problems.append(Problem(str(file), f"has labels that the class list lacks: {some_of(unknown)}"))
        elif (other := found.setdefault((image, drawing.split or tree.split_of(image)), drawing)) is not drawing:
            catalog.problems.append(Problem(str(image), f"is labelled twice, in {other.file} and {file}"))
        turns.see(image, tuple(side or 0 for side in drawing.size))
    orientations = turns.decide(catalog, tool_shows_upright=export.shows_upright)
    for (image, split), drawing in found.items():
        own_file = drawing.file if export.file_each else None
        reader = partial(_drawn, drawing, own_file or image, numbers, orientations.get(image, 1))
        catalog.samples.append(Sample(tree.name(image), image, reader, own_file, split))
        tree.annotation_files.add(drawing.file)
    empty = [tree.name(each.image) for each in found.values() if not each.labels and not tree.excludes(each.image)]
    note_empty(catalog, empty, f"have no annotation and no shapes in {export.layout}")


def _class_names(tree: Tree, export: Export) -> Iterable[str]:
    if export.declared is not None:
        return export.declared
    if listed := find_class_list(tree):
        return [entry.name for entry in listed.entries]
    return sorted({label for each in export.drawings if not tree.excludes(each.image) for label in each.labels})


def _drawn(drawing: Drawing, named: Path, numbers: dict[str, int], orientation: int) -> Pixels:
    height, width = drawing.size
    height, width = (height, width) if height and width else image_size(drawing.image)
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ThriftsegError(f"{named}: is given a size of {width} x {height}; the limit is {MAX_PIXELS:,} pixels")
    canvas = np.zeros((height, width), np.uint8, order="F")
    try:
        drawing.paint(canvas, lambda label: numbers.get(label, VOID))
    except ValueError as error:
        raise ThriftsegError(f"{named}: its labels in {drawing.file.name} can't be drawn: {error}") from error
    return turn_upright(canvas, orientation)
