"""Files that name the classes: a name a line, with or without its mask value or colour."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from thriftseg.data.sources.class_mappings import structured_classes
from thriftseg.data.sources.names import words
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import MAX_CLASSES, VOID, Colour, LabelClass, default_colour
from thriftseg.formats.tables import read_rows, read_text
from thriftseg.runtime.phrases import fold

_FILE_NAMES = (
    *("labelmap.txt", "_classes.csv", "class_names.txt", "classes.txt", "classes.csv", "class_dict.csv"),
    *("label_colors.txt", "labels.txt"),
)
_HEADINGS = {
    "name": r"(class |label )?names?|class|classes|labels",
    "value": r"(pixel |class |label )?(value|id|index)",
    "red": "r|red",
    "green": "g|green",
    "blue": "b|blue",
}
_NUMBER = re.compile(r"\d{1,9}(\.0+)?|\d(\.\d+)?[eE]\+0\d")
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_NUMBERS_FIRST = re.compile(r"(?P<numbers>\d+(?:\s+\d+)*)[\s:=.]+(?P<name>\D.*)")
_NUMBERS_LAST = re.compile(r"(?P<name>.*?[^\d\s:=])[\s:=]+(?P<numbers>\d+(?:\s+\d+)*|#[0-9a-fA-F]{6})")
_LONGEST_LINE, _MOST_SEARCHED = 500, 20


@dataclass(frozen=True)
class Entry:
    name: str
    value: int | None = None
    colour: Colour | None = None


@dataclass(frozen=True)
class ClassList:
    file: Path
    entries: list[Entry]


def is_background(name: str) -> bool:
    return fold(name).strip("_ ") in ("background", "bg")


def is_ignored(name: str) -> bool:
    return fold(name).strip("_ ") in ("ignore", "ignored", "void")


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def label_classes(entries: Sequence[Entry], where: Path) -> list[LabelClass]:
    if len(entries) > MAX_CLASSES:
        raise ThriftsegError(f"{where}: {len(entries)} classes, and the limit is {MAX_CLASSES}")
    return [
        # A colour too dark to see in an overlay is only a number in disguise.
        LabelClass(
            name=entry.name, colour=entry.colour if entry.colour and max(entry.colour) > 40 else default_colour(n)
        )
        for n, entry in enumerate(entries)
    ]


def find_class_list(tree: Tree) -> ClassList | None:
    """Tools that write a list into each split's folder must have written the same one."""
    candidates = tree.with_suffix(".txt", ".csv")
    for name in _FILE_NAMES:
        if lists := [read_class_list(file) for file in candidates if fold(file.name) == name]:
            for other in lists[1:]:
                if other.entries != lists[0].entries:
                    raise ThriftsegError(f"{other.file}: lists other classes than {lists[0].file}")
            tree.annotation_files.update(each.file for each in lists)
            return lists[0]
    stems = {picture.stem for picture in tree.pictures}  # a file of one image may have `labels` too
    others = [file for file in tree.with_suffix(".json", ".yaml", ".yml", ".txt") if file.stem not in stems]
    for file in sorted(others, key=lambda file: len(file.parts))[:_MOST_SEARCHED]:
        if entries := structured_classes(file):
            tree.annotation_files.add(file)
            return ClassList(
                file, [_entry(name, cells, str(file)) if cells else Entry(name) for name, cells in entries]
            )
    return None


def read_class_list(file: Path) -> ClassList:
    lines = [(n, line.strip()) for n, line in enumerate(read_text(file).splitlines(), 1) if line.strip()]
    if len(lines) > 1 and any(len(line) > _LONGEST_LINE for _, line in lines):
        raise ThriftsegError(f"{file}: its lines are too long for a list of classes")
    lines = [(n, line) for n, line in lines if not line.startswith("#") or _HEX_COLOUR.match(line)]
    if any(re.search(r":\s*\d+\s*,\s*\d+\s*,\s*\d+\s*(:|$)", line) for _, line in lines):
        entries = [_from_labelmap(line, f"{file}, line {n}") for n, line in lines]
    else:
        entries = _from_table(file)
    if not entries:
        raise ThriftsegError(f"{file}: lists no classes")
    entries = list(dict.fromkeys(entries))
    for what in ("name", "value", "colour"):
        seen = set()
        for detail in (getattr(entry, what) for entry in entries):
            if detail is not None and detail in seen:
                raise ThriftsegError(f"{file}: two classes have the {what} {detail}")
            seen.add(detail)
    if entries[0] == Entry("__ignore__"):  # LabelMe's labels.txt starts counting after it
        entries = [*entries[1:], replace(entries[0], value=VOID)]
    return ClassList(file, entries)


def _from_labelmap(line: str, where: str) -> Entry:
    match = re.fullmatch(r"(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?", line)
    if not match:
        raise ThriftsegError(f"{where}: should be `name:red,green,blue::`, not {line}")
    return _entry(match[1], list(match.groups()[1:4]), where)


def _from_table(file: Path) -> list[Entry]:
    rows = [(n, cells) for n, cells in read_rows(file) if not cells[0].startswith("#") or _HEX_COLOUR.match(cells[0])]
    header = next((cells for _, cells in rows if not cells[0] and not any(map(_is_number, cells))), None)
    if header and len([cell for cell in header if cell]) > 1:  # an unnamed first column is a data frame's index
        rows = [(n, cells[1:]) for n, cells in rows]
    rows = [(n, filled) for n, cells in rows if (filled := [part for cell in cells for part in _unpacked(cell)])]
    if all(len(cells) == 1 for _, cells in rows):
        rows = _parted_at_spaces(rows) or rows
    if numbered := [n for n, cells in rows if len(cells) > 1 and any(map(_is_number, cells))]:
        above = [cells for n, cells in rows if n < numbered[0]]
        entries = [
            _from_cells(_in_order(cells, above), f"{file}, line {n}")
            for n, cells in rows
            if n >= numbered[0] and cells not in above and fold(cells[0]) != "total"
        ]
        if len({(entry.value is None, entry.colour is None) for entry in entries}) > 1:
            raise ThriftsegError(f"{file}: give every class a value, or every class a colour")
        return entries
    if rows and any(_role(cell) == "value" for cell in rows[0][1]):
        raise ThriftsegError(f"{file}: each row under the header should give a class's name and its value or colour")
    names = rows[0][1] if len(rows) == 1 else [", ".join(cells) for _, cells in rows]
    has_heading = len(names) > 1 and _role(names[0]) == "name"
    entries = [Entry(clean_name(name)) for name in names[has_heading:]]
    if len(set(entries)) < len(entries):
        raise ThriftsegError(f"{file}: a class is listed twice, so the lines can't be counted as class numbers")
    return entries


def _role(heading: str) -> str | None:
    return next((role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, " ".join(words(heading)))), None)


def _in_order(cells: list[str], headers: list[list[str]]) -> list[str]:
    """Name, value, red, green, blue, if a header says which column is which. Other columns are dropped."""
    for header in (header for header in headers if len(header) == len(cells)):
        by_role = dict(zip(map(_role, header), cells, strict=True))
        if {"name", "red", "green", "blue"} <= by_role.keys():
            return [by_role[role] for role in _HEADINGS if role in by_role]
    return cells


def _unpacked(cell: str) -> list[str]:
    """A colour may fill one cell, as `(0, 128, 0)` or `0 128 0`."""
    if re.fullmatch(r"[(\[]?\d+([\s,]+\d+)*[)\]]?", cell):
        return re.findall(r"\d+", cell)
    return [cell] if cell else []


def _parted_at_spaces(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]] | None:
    """`1 road` and `road 128 64 128`, if every line is so. `grade 1` and `grade 2` are names."""
    for pattern in (_NUMBERS_FIRST, _NUMBERS_LAST):
        matches = [(n, match) for n, cells in rows if (match := pattern.fullmatch(cells[0][:_LONGEST_LINE]))]
        if len(matches) == len(rows) == len({match["name"] for _, match in matches}):
            return [(n, [match["name"], *match["numbers"].split()]) for n, match in matches]
    return None


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _HEX_COLOUR.fullmatch(cell))


def _from_cells(cells: list[str], where: str) -> Entry:
    names, numbers = [cell for cell in cells if not _is_number(cell)], [cell for cell in cells if _is_number(cell)]
    if not names and len(numbers) == 2:  # a class may be called `7`
        names = [numbers.pop()]
    if not names:
        raise ThriftsegError(f"{where}: the class has no name")
    return _entry(names[0], numbers, where)


def _entry(name: str, cells: list[str], where: str) -> Entry:
    numbers = [int(float(cell)) for cell in cells if not cell.startswith("#")]
    numbers += [channel for cell in cells if cell.startswith("#") for channel in bytes.fromhex(cell[1:])]
    if len(numbers) not in (1, 3, 4) or (len(numbers) > 1 and max(numbers[-3:]) > 255):
        raise ThriftsegError(f"{where}: {name} should have a value, a colour (three numbers up to 255), or both")
    colour = (numbers[-3], numbers[-2], numbers[-1]) if len(numbers) > 1 else None
    return Entry(clean_name(name), None if len(numbers) == 3 else numbers[0], colour)
