"""A source's files, as every layout sees them."""

import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from thriftseg.data.images import IMAGE_SUFFIXES, list_files
from thriftseg.runtime.phrases import fold
from thriftseg.settings.data import DataSettings


@dataclass
class Tree:
    root: Path
    settings: DataSettings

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
