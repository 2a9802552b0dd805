"""Which mask files hold only scribbles or clicks, and how their classes are numbered."""

from dataclasses import replace
from pathlib import Path

from thriftseg.data.masks import code_of
from thriftseg.data.sources.class_lists import ClassList, Entry, is_background, is_ignored
from thriftseg.data.sources.mask_values import MaskFacts
from thriftseg.data.sources.tree import Tree
from thriftseg.data.sources.undrawn import Marks, where_unlabelled
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import fold

_BLANK_NAMES = "unlabelled", "unlabeled", "undrawn", "void", "ignore"
_MOST_NUMBERED = 32
"""Higher values are grey levels or colours, not class numbers."""
_LEAST_SHARE = 0.01
"""Of a file's commonest paint. Less of a value is anti-aliasing."""


def sparse_files(facts: dict[Path, MaskFacts], listed: ClassList | None, tree: Tree) -> dict[Path, int]:
    """Those whose blank pixels are unlabelled, each with the number that stands for class 0 in it."""
    entries = [entry for entry in (listed.entries if listed else ()) if not is_ignored(entry.name)]
    drawn = {file: _drawn_values(each) for file, each in facts.items()}
    highest = max((value for values in drawn.values() for value in values if value < VOID), default=0)
    backgrounds = _background_values(entries, highest)
    marks = {file: _marks(facts[file], values, backgrounds) for file, values in drawn.items() if values}
    where = where_unlabelled(list(marks.values()), tree.settings.undrawn, tree.root)
    has_void_field = any(each.values[each.values[:, 2].argmax(), 1] == VOID for each in facts.values())
    if where == "nowhere" or (where == "everywhere" and has_void_field):
        return {}
    files = [file for file in facts if where == "everywhere" or file not in marks or marks[file].are_strokes]
    lists_values = any(entry.value is not None for entry in entries) or (listed and _is_blank(listed.entries[0]))
    counts_from_1 = not lists_values and not any(0 in drawn[file] for file in files) and highest < _MOST_NUMBERED
    return dict.fromkeys(files, int(counts_from_1))


def with_blank_as_void(listed: ClassList) -> ClassList:
    return replace(listed, entries=[replace(each, name="void") if _is_blank(each) else each for each in listed.entries])


def _is_blank(entry: Entry) -> bool:
    return fold(entry.name) in _BLANK_NAMES


def _drawn_values(facts: MaskFacts) -> set[int]:
    pixels = facts.painted[:, 2]
    common = facts.painted[pixels >= _LEAST_SHARE * pixels.max(initial=0)]
    return set(common[:, int(facts.kind != "palette")].tolist())


def _background_values(entries: list[Entry], highest: int) -> set[int | None]:
    values = {each.value or (each.colour and code_of(each.colour)) for each in entries if is_background(each.name)}
    # With a value for each listed class and 0 besides, 0 is none of them.
    return values | {1} if highest == len(entries) and None in values else values


def _marks(facts: MaskFacts, drawn: set[int], backgrounds: set[int | None]) -> Marks:
    has_background = len(drawn) > 1 and bool(drawn & backgrounds or (0 in drawn and facts.is_even))
    return Marks(facts.are_strokes, facts.is_even, len(drawn), has_background)
