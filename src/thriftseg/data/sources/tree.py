"""A source's files, as every layout sees them."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from thriftseg.data.images import IMAGE_SUFFIXES, list_files
from thriftseg.data.sources.names import shared_length, split_named, subject_of, words
from thriftseg.formats.splits import SPLIT_WORDS, Split
from thriftseg.runtime.phrases import fold
from thriftseg.settings.data import DataSettings


@dataclass
class Tree:
    root: Path
    settings: DataSettings
    annotation_files: set[Path] = field(default_factory=set)
    """The readers add those that they use."""

    @cached_property
    def files(self) -> list[Path]:
        return list_files(self.root)

    @cached_property
    def pictures(self) -> list[Path]:
        """Images and masks alike."""
        return [file for file in self.files if file.suffix.lower() in IMAGE_SUFFIXES]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """Those that data.exclude leaves in."""
        return [file for file in self.files if file.suffix.lower() in suffixes and not self.excludes(file)]

    def parts(self, file: Path) -> tuple[str, ...]:
        depth = len(self.root.parts)
        return file.parts[depth:] if file.parts[:depth] == self.root.parts else file.parts

    def name(self, file: Path) -> str:
        """The same on every file system, and always valid text."""
        return unicodedata.normalize("NFC", "/".join(self.parts(file))).encode(errors="backslashreplace").decode()

    @cached_property
    def _folders(self) -> set[tuple[str, ...]]:
        return {self.parts(path)[:-1] for path in self.pictures} or {()}

    @cached_property
    def shared_depth(self) -> int:
        """How many folders hold all pictures, and so say nothing about any one."""
        return shared_length(min(self._folders), max(self._folders))

    def folders_of(self, file: Path) -> tuple[str, ...]:
        return self.parts(file)[self.shared_depth : -1]

    def split_of(self, file: Path) -> Split | None:
        return self._splits.get(self.parts(file)[:-1])

    @cached_property
    def _splits(self) -> dict[tuple[str, ...], Split | None]:
        """`rocks_val` is a split beside `train`, and `train_rocks` beside `test_rocks`; `train_station` is none."""
        named: dict[tuple[str, ...], dict[str, Split]] = defaultdict(dict)
        for folder in self._folders:
            for depth in range(self.shared_depth, len(folder)):
                if split := split_named(folder[depth], among_others=True):
                    named[folder[:depth]][folder[depth]] = split

        def own(parent: tuple[str, ...], name: str) -> Split | None:
            split = named[parent].get(name)
            others = {subject_of((other,)) for other, theirs in named[parent].items() if split and theirs != split}
            is_likely = (
                split_named(name) or subject_of((name,)) in others or (others and words(name)[-1] in SPLIT_WORDS)
            )
            return split if is_likely else None

        return {
            folder: next(filter(None, (own(folder[:n], folder[n]) for n in reversed(range(len(folder))))), None)
            for folder in self._folders
        }

    @cached_property
    def _patterns(self) -> dict[str, str]:
        return {text: fold(text).replace("\\", "/").removeprefix("./").rstrip("/") for text in self.settings.exclude}

    @cached_property
    def idle_patterns(self) -> set[str]:
        """The entries of data.exclude that have matched nothing so far."""
        return set(self._patterns)

    def excludes(self, file: Path) -> bool:
        """A pattern may name a file, with or without its folders and suffix, or any folder above it."""
        if not self._patterns:
            return False
        parts = [fold(part) for part in self.parts(file)]
        names = {"/".join(parts[start:end]) for start in range(len(parts)) for end in range(start + 1, len(parts) + 1)}
        names |= {fold(file.stem), fold(file.as_posix())}
        hits = {
            text
            for text, pattern in self._patterns.items()
            if pattern in names or (set("*?[") & set(pattern) and any(fnmatchcase(name, pattern) for name in names))
        }
        self.idle_patterns.difference_update(hits)
        return bool(hits)
