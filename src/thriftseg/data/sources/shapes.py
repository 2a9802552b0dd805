"""What the formats of shapes share: each reader says what is drawn, and this finds the images and the classes."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from thriftseg.data.catalog import Catalog, LeftOut, Pixels, Problem, Sample
from thriftseg.data.checking.problems import problem_from
from thriftseg.data.images import IMAGE_SUFFIXES, MAX_PIXELS, image_size, turn_upright
from thriftseg.data.sources import undrawn
from thriftseg.data.sources.annotations import Turns, note_empty, number_classes
from thriftseg.data.sources.class_lists import find_class_list, is_background, is_ignored
from thriftseg.data.sources.names import shared_length, split_named
from thriftseg.data.sources.roles import BY_PRODUCT, is_named_as_mask
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.formats.splits import Split
from thriftseg.runtime.files import text_hash
from thriftseg.runtime.phrases import fold, some_of

_UNDRAWN, _ASKED = 254, 12
PREVIEW = ".preview"
"""Ends the stem of an 8-bit picture that stands for an image which labelling tools can't show."""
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
    may_be_strokes: bool = False
    """It has no outline, but only lines, points or brush strokes."""
    draft: str | None = None
    """The `labels_hash` of the draft that it was made from, unless someone has marked it as checked."""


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
            self._by_stem[fold(path.stem).removesuffix(PREVIEW)].append(path)

    def find(self, written: str, file: Path) -> Path | None:
        wanted, tree = PurePosixPath(fold(written).replace("\\", "/").replace(f"{PREVIEW}.", ".")), self._tree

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


def shapes_catalog(tree: Tree, exports: list[Export], *, beside_masks: bool) -> Catalog:
    """Where two formats label one image, the later one counts. Their classes are joined by name."""
    catalog = Catalog(", and ".join(export.layout for export in exports), [], [])
    names: dict[str, str] = {}
    for export in exports:
        known = {fold(name): name for name in names.values()}
        names |= {name: known.get(fold(name), name) for name in _class_names(tree, export)}
    numbers = number_classes(catalog, names.values(), tree.root)
    numbers |= {name: numbers[joined] for name, joined in names.items()}
    where = _where_unlabelled(tree, drawings := [each for export in exports for each in export.drawings])
    catalog.notes += [undrawn.NOTE] * (where != "nowhere")
    is_all_drawn = where == "everywhere" or (where != "nowhere" and all(each.may_be_strokes for each in drawings))
    if is_all_drawn and not beside_masks and not any(map(is_background, names)):  # then there is no background
        catalog.classes = catalog.classes[1:]
        numbers = {name: number - 1 if 0 < number < VOID else VOID for name, number in numbers.items()}
    last = {drawing.image: export for export in exports for drawing in export.drawings}
    for export in exports:
        for drawing in (each for each in export.drawings if last[each.image] is not export):
            reason = f"its {export.layout} labels give way to those from {last[drawing.image].layout}"
            catalog.left_out.append(LeftOut(str(drawing.file if export.file_each else drawing.image), reason))
        own = [each for each in export.drawings if last[each.image] is export]
        _add_samples(
            catalog, tree, export, own, numbers, "everywhere" if is_all_drawn and numbers["background"] else where
        )
        catalog.problems += export.problems
        catalog.notes += export.notes
    return catalog


def _add_samples(
    catalog: Catalog,
    tree: Tree,
    export: Export,
    drawings: list[Drawing],
    numbers: dict[str, int],
    where: undrawn.Unlabelled,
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
        reader = partial(_mask, drawing, own_file or image, numbers, where, orientations.get(image, 1))
        catalog.samples.append(Sample(tree.name(image), image, reader, own_file, split))
        tree.annotation_files.add(drawing.file)
    empty = [tree.name(each.image) for each in found.values() if not each.labels and not tree.excludes(each.image)]
    note_empty(catalog, empty, f"have no annotation and no shapes in {export.layout}")


def _where_unlabelled(tree: Tree, drawings: list[Drawing]) -> undrawn.Unlabelled:
    """Some of those that may be strokes stand for the rest."""
    marked = [each for each in drawings if each.labels]
    doubtful = [each for each in marked if each.may_be_strokes]
    asked, marks = doubtful[:: len(doubtful) // _ASKED + 1], []
    for each in asked:
        with suppress(ThriftsegError):  # the survey reports it
            strokes = undrawn.are_strokes(drawn := _drawn(each, each.file, lambda _: 0) == 0)
            has_background = any(map(is_background, each.labels))
            marks.append(undrawn.Marks(strokes, strokes and undrawn.is_even(drawn), len(each.labels), has_background))
    outlined = (len(marked) - len(doubtful)) * len(asked) // max(len(doubtful), 1)
    return undrawn.where_unlabelled(
        marks + [undrawn.Marks(False, False, 1, False)] * outlined, tree.settings.undrawn, tree.root
    )


def without_drafts(export: Export) -> Export:
    """A draft that nobody has changed or marked as checked is no label, so its image stays unlabelled."""
    drafts = [each for each in export.drawings if each.draft and each.draft == labels_hash(each)]
    if drafts:
        names = some_of([each.image.name for each in drafts], 3)
        export.notes.append(
            f"Drafts that are unchanged and not marked as checked are no labels: {len(drafts)} ({names})."
        )
    unlabelled = {each.image for each in drafts}
    kept = [each for each in export.drawings if not (each.draft and each.image in unlabelled)]
    return replace(export, drawings=kept, claimed=export.claimed - unlabelled)


def labels_hash(drawing: Drawing) -> str:
    """Of the pixels, since a tool may save the same shapes in another order or notation."""
    names = sorted(drawing.labels)
    canvas = _drawn(drawing, drawing.file, lambda label: min(names.index(label), _UNDRAWN - 1))
    return text_hash(names, hashlib.sha256(canvas.T.data).hexdigest())


def _class_names(tree: Tree, export: Export) -> Iterable[str]:
    if export.declared is not None:
        return export.declared
    if listed := find_class_list(tree):
        return [entry.name for entry in listed.entries]
    return sorted({label for each in export.drawings if not tree.excludes(each.image) for label in each.labels})


def _mask(
    drawing: Drawing, named: Path, numbers: dict[str, int], where: undrawn.Unlabelled, orientation: int
) -> Pixels:
    canvas = _drawn(drawing, named, lambda label: numbers.get(label, VOID))
    blank = canvas == _UNDRAWN
    is_sparse = where == "around strokes" and drawing.may_be_strokes and (blank.all() or undrawn.are_strokes(~blank))
    canvas[blank] = VOID if is_sparse or where == "everywhere" else 0
    return turn_upright(canvas, orientation)


def _drawn(drawing: Drawing, named: Path, numbers: Numbers) -> Pixels:
    height, width = drawing.size
    height, width = (height, width) if height and width else image_size(drawing.image)
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ThriftsegError(f"{named}: is given a size of {width} x {height}; the limit is {MAX_PIXELS:,} pixels")
    canvas = np.full((height, width), _UNDRAWN, np.uint8, order="F")
    try:
        drawing.paint(canvas, numbers)
    except ValueError as error:
        raise ThriftsegError(f"{named}: its labels in {drawing.file.name} can't be drawn: {error}") from error
    return canvas
