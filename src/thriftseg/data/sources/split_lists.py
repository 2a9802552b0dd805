"""The splits that a source gives in lists: train.txt and its like, a YAML or JSON mapping, or a table."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import yaml

from thriftseg.data.catalog import Catalog, Problem, Sample
from thriftseg.data.checking.problems import Blocker
from thriftseg.data.images import IMAGE_SUFFIXES
from thriftseg.data.sources.names import IMAGE_WORDS, MASK_WORDS, split_named, tokens, words
from thriftseg.data.sources.tree import Tree
from thriftseg.data.tiff import file_and_page
from thriftseg.errors import ThriftsegError
from thriftseg.formats.splits import SPLIT_WORDS, SPLITS, Split
from thriftseg.formats.tables import read_rows, read_text
from thriftseg.runtime.phrases import fold, some_of

_NAME_HEADINGS = frozenset({"image", "images", "img", "file", "filename", "name", "id", "path", "mask"})
_SPLIT_HEADINGS = frozenset({"split", "set", "subset", "partition"})
_OTHER_TASKS = frozenset({"Main", "Layout", "Action"})


@dataclass(frozen=True)
class _List:
    file: Path
    split: Split
    entries: list[list[str]]
    """Each entry is a row's cells, one of which names an image."""


def apply_split_lists(tree: Tree, catalog: Catalog) -> None:
    """A list wins over the folder that an image lies in. It may name images that are left out or reported already."""
    lists = list(_find_lists(tree))
    if not lists or not catalog.samples:
        return
    index: dict[Hashable, set[int]] = defaultdict(set)
    for number, sample in enumerate(catalog.samples):
        for key in _keys(tree.name(file_and_page(sample.image)[0])) + (
            _keys(tree.name(sample.mask_file))[:1] if sample.mask_file else []
        ):
            index[key].add(number)
    used = {file for sample in catalog.samples for file in (sample.image, sample.mask_file)}
    absent = {key for path in tree.pictures if path not in used for key in _keys(tree.name(path))}
    listed: dict[int, set[Split]] = defaultdict(set)
    for one in lists:
        tree.annotation_files.add(one.file)
        missing = []
        for cells in one.entries:
            fits = _look_up(cells, index, catalog.samples, one.split)
            if len({file_and_page(catalog.samples[number].image)[0] for number in fits}) == 1:
                for number in fits:
                    listed[number].add(one.split)
            elif fits:
                names = some_of([catalog.samples[number].name for number in fits])
                catalog.problems.append(Blocker(str(one.file), f"{cells[0]} could be any of {names}; add its folder"))
            elif not set(words(cells[0])) <= _NAME_HEADINGS and absent.isdisjoint(_keys(cells[0])):
                missing.append(cells[0])
        if missing:
            message = f"lists images for {one.split} that aren't there: {some_of(missing)}"
            hopeless = not any(one.split in splits for splits in listed.values())
            catalog.problems.append(
                Blocker(str(one.file), message) if hopeless else Problem(str(one.file), message, False)
            )
    if unlisted := [s.name for n, s in enumerate(catalog.samples) if s.mask and not s.split and n not in listed]:
        message = f"labelled images in no list count as training images: {some_of(unlisted)}"
        catalog.problems.append(Problem(str(lists[0].file), message, stops_run=False))
    catalog.samples = [
        placed
        for number, sample in enumerate(catalog.samples)
        for placed in _in_splits(sample, [split for split in SPLITS if split in listed.get(number, ())])
    ]


def _in_splits(sample: Sample, splits: list[Split]) -> list[Sample]:
    return [replace(sample, split=split) for split in (splits if sample.mask else splits[-1:])] or [sample]


def _keys(name: str) -> list[Hashable]:
    """From the whole path down to the bare number, as a spreadsheet leaves `007`."""
    path = PurePosixPath(fold(name).replace("\\", "/"))
    stem = path.stem if path.suffix in IMAGE_SUFFIXES else re.sub(r"^(\d+)\.0+$", r"\1", path.name)
    tails = [(*path.parts[start:-1], stem) for start in range(len(path.parts))]
    core = tuple(token for token in tokens(stem) if token not in MASK_WORDS and token not in IMAGE_WORDS)
    return [*tails, *([("", core)] if core else [])]


def _look_up(cells: list[str], index: dict[Hashable, set[int]], samples: list[Sample], split: Split) -> list[int]:
    named_as_files = [cell for cell in cells if PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES]
    # A line may be a name with a comma in it, or an image and its mask parted by a space.
    for text in (*named_as_files[:1], ", ".join(cells), ",".join(cells), cells[0], cells[0].split()[0]):
        for key in _keys(text):
            if fits := sorted(index.get(key, ())):
                fits = [number for number in fits if samples[number].mask] or fits
                return [number for number in fits if samples[number].split == split] or fits
    return []


def _find_lists(tree: Tree) -> Iterator[_List]:
    for file in tree.with_suffix(".txt", ".lst", ".csv", ".tsv", ".yaml", ".yml", ".json"):
        is_other_task = file.parent.name in _OTHER_TASKS and file.parent.parent.name == "ImageSets"
        if is_other_task or file in tree.annotation_files:
            continue
        parts = set(words(file.stem))
        about_splits = bool(parts & {"split", "splits"}) or len(parts & set(SPLIT_WORDS)) > 1
        if file.suffix.lower() in (".yaml", ".yml", ".json"):
            yield from _from_mapping(file) if about_splits else ()
        elif split := split_named(file.stem):
            rows = ([cell for cell in cells if cell] for _, cells in read_rows(file))
            entries = [cells for cells in rows if not cells[0].startswith("#")]
            if all(set(words(cells[0])) <= _NAME_HEADINGS for cells in entries):
                raise ThriftsegError(f"{file}: lists no image for {split}; fill it, delete it, or exclude it")
            yield _List(file, split, entries)
        elif about_splits or parts == {"metadata"}:
            yield from _from_table(file, required=about_splits)


def _from_mapping(file: Path) -> Iterator[_List]:
    try:
        # Everything stays text: `010` is a name, not an octal eight.
        content = yaml.load(read_text(file).expandtabs(2), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ThriftsegError(f"{file}: not a readable list of splits: {error}") from error
    for key, names in content.items() if isinstance(content, dict) else ():
        if (split := split_named(key)) and isinstance(names, list):
            if not all(isinstance(name, str) for name in names):
                raise ThriftsegError(f"{file}: {key} should be a list of image names")
            yield _List(file, split, [[name.strip()] for name in names if name.strip()])


def _from_table(file: Path, required: bool) -> Iterator[_List]:
    rows = read_rows(file)
    for start, (_, header) in enumerate(rows[:20]):
        if "drawn" in header:
            return  # a study's own splits.csv
        splits = [column for column, cell in enumerate(header) if fold(cell) in _SPLIT_HEADINGS]
        names = [column for column, cell in enumerate(header) if set(words(cell)) & _NAME_HEADINGS]
        if splits and names:
            names.sort(key=lambda column: bool(set(words(header[column])) & {"id", "mask"}))
            yield from _table_lists(file, [row for row in rows[start + 1 :] if row[1] != header], names[0], splits[0])
            return
    if required and rows:
        raise ThriftsegError(f"{file}: a table of splits needs the columns `image` and `split`")


def _table_lists(file: Path, rows: list[tuple[int, list[str]]], name_column: int, split_column: int) -> list[_List]:
    lists = {split: _List(file, split, []) for split in SPLITS}
    for line, cells in rows:
        name, word = (cells[column] if column < len(cells) else "" for column in (name_column, split_column))
        if word and fold(word) not in SPLIT_WORDS:
            raise ThriftsegError(f"{file}, line {line}: the split should be train, val or test, not {word}")
        if name and word:
            lists[SPLIT_WORDS[fold(word)]].entries.append([name])
    if not any(one.entries for one in lists.values()):
        raise ThriftsegError(f"{file}: gives no image a split")
    return list(lists.values())
