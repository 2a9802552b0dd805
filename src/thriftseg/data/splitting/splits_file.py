"""splits.csv: where each image went, kept so that it stays there.

The file has one section of rows for each data set and choice of split settings that it has seen. Nothing is dropped
from it, so an image that is removed and comes back, or a whole data set, returns to where it was.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from thriftseg.data.catalog import Problem
from thriftseg.data.checking.survey import Surveyed
from thriftseg.formats.splits import Place, Row, read_splits, write_splits
from thriftseg.runtime.phrases import fold

_PROTOCOL = re.compile(r"^(seed=\d+(?: given=\S+)?) voc=(\S+)")


def row_for(item: Surveyed, split: Place | None = None, drawn: Place | None = None) -> Row:
    # A suffix, and a word before the hash, keep spreadsheets from reading `000032` or `12e345` as numbers.
    name, suffix = item.sample.name, item.sample.image.suffix
    listed_as = (item.sample.split or "labelled") if item.sample.mask else "unlabelled"
    return Row(name if name.endswith(suffix) else name + suffix, split, drawn, listed_as, f"sha-{item.short_digest}")


class SplitsFile:
    def __init__(
        self, path: Path | None, items: Sequence[Surveyed], source: str, settings: str, idle_protocol: str | None
    ) -> None:
        """`idle_protocol` is `data.voc_protocol` (empty if unset) for data on which it has no effect."""
        self.path, self.source, self.settings = path, source, settings
        self._as_read = self._on_disk = read_splits(path) if path and path.exists() else []
        wanted = [row_for(item) for item in items] if self._on_disk else []
        sources = {"", self._name_on_disk(wanted), source}
        if idle_protocol is not None:
            self._on_disk = _without_protocols(self._on_disk, sources, idle_protocol)
        ours = {n for n, row in enumerate(self._on_disk) if row.source in sources and row.settings in ("", settings)}
        matched = _match(wanted, self._on_disk, sorted(ours))
        self.rows = {position: self._on_disk[number] for position, number in matched.items()}
        """The rows of the survey's items, by position."""
        if not matched:  # a new draw, which starts from the hand edits of the others
            edits = [n for n, row in enumerate(self._on_disk) if row.source in sources and _is_edited(row)]
            for position, number in _match(wanted, self._on_disk, edits).items():
                self.rows[position] = Row(self._on_disk[number].image, self._on_disk[number].split)
        used = set(matched.values())
        for position, number in _match_typed(wanted, self._on_disk, sorted(ours - used)).items():
            typed = self._on_disk[number]
            self.rows[position] = replace(self.rows.get(position, typed), split=typed.split)
            used.add(number)
        self._others = [
            replace(row, source=source) if number in ours and row.source else row
            for number, row in enumerate(self._on_disk)
            if number not in used
        ]
        self.problems = [
            Problem(str(path), f"{row.image} names no image of the data, or several", stops_run=False)
            for row in self._others
            if not row.content
        ]

    def _name_on_disk(self, wanted: list[Row]) -> str:
        """The source under which these images were last seen: a data set may have been moved or renamed."""
        contents = defaultdict(set)
        for row in self._on_disk:
            if _PROTOCOL.sub(r"\1", row.settings) == _PROTOCOL.sub(r"\1", self.settings):
                contents[row.source].add(row.content)
        present = {row.content for row in wanted}
        shared = {source: len(known & present) for source, known in contents.items()}
        if not shared or self.source in shared:
            return self.source
        best = max(shared, key=lambda source: (shared[source], source))
        return best if 2 * shared[best] >= max(min(len(present), len(contents[best])), 1) else self.source

    def write(self, rows: Sequence[Row]) -> None:
        ours = [replace(row, source=self.source, settings=self.settings) for row in rows]
        every = sorted(ours + self._others, key=_order)
        if self.path and every != sorted(self._as_read, key=_order):
            write_splits(self.path, every)


def _is_edited(row: Row) -> bool:
    return row.split not in (row.drawn, None, "overlap")


def _without_protocols(rows: list[Row], sources: set[str], current: str) -> list[Row]:
    """Release 0.1.0 kept a section for each `data.voc_protocol`, even for data that isn't VOC. They become one, in
    which a hand edit wins, and otherwise the section that was in use."""

    def precedence(row: Row) -> tuple[bool, bool]:
        return _is_edited(row), (found[2] if (found := _PROTOCOL.match(row.settings)) else "") == current

    ours = sorted((row for row in rows if row.source in sources), key=precedence)
    plain = (replace(row, settings=_PROTOCOL.sub(r"\1", row.settings)) for row in ours)
    merged = {replace(row, split=None, drawn=None): row for row in plain}
    return [*merged.values(), *(row for row in rows if row.source not in sources)]


def _order(row: Row) -> tuple[str, str, bool, str, str]:
    return row.source, row.settings, row.listed_as == "unlabelled", row.image, row.listed_as


def _match(wanted: list[Row], rows: list[Row], candidates: list[int]) -> dict[int, int]:
    """Unchanged images first, then renamed ones, then changed ones."""
    keys: list[Callable[[Row], tuple[str, ...]]] = [
        lambda row: (row.listed_as, fold(row.image), row.content),
        lambda row: (row.listed_as, row.content),
        lambda row: (row.listed_as, fold(row.image)),
    ]
    matched: dict[int, int] = {}
    for key in keys:
        taken = set(matched.values())
        free = defaultdict(list)
        for number in reversed(candidates):
            if number not in taken and rows[number].content:
                free[key(rows[number])].append(number)
        for position, row in enumerate(wanted):
            if position not in matched and free.get(key(row)):
                matched[position] = free[key(row)].pop()
    return matched


def _match_typed(wanted: list[Row], rows: list[Row], candidates: list[int]) -> dict[int, int]:
    """A row that someone typed may leave out the folder and the suffix."""
    typed = [number for number in candidates if not rows[number].content]
    positions = defaultdict(list)
    for position, row in enumerate(wanted if typed else []):
        path = PurePosixPath(fold(row.image))
        for name in {str(path), str(path.with_suffix("")), path.name, path.stem}:
            positions[name].append(position)
    named = {number: positions[fold(rows[number].image).replace("\\", "/")] for number in typed}
    return {found[0]: number for number, found in named.items() if len(found) == 1}
