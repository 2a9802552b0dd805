"""Writing files so that a kill or a full disk leaves the old content or the new, hashing them, and pruning caches."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

KEPT_UNUSED_SECONDS = 7 * 24 * 3600
LARGE_BYTES = 2**24
"""A smaller file could be written again within one tick of the clock."""


@contextmanager
def replacing(path: Path, *, shared: bool = False) -> Iterator[BinaryIO]:
    """Write `path` through a temporary file.

    If other processes may write it at once, each needs a file of its own, which a kill then leaves behind.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}" if shared else f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yields a path at which to make the new folder. The old one stays until that is whole."""
    partial, earlier = (path.with_name(f".{path.name}.{state}") for state in ("partial", "earlier"))
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    if path.exists():
        shutil.rmtree(earlier, ignore_errors=True)
        path.rename(earlier)
    partial.rename(path)
    shutil.rmtree(earlier, ignore_errors=True)


def remove_unused(home: Path) -> None:
    """Removes from a cache what nothing has touched for a week. Other processes may be using it too."""
    for entry in home.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - entry.stat().st_mtime <= KEPT_UNUSED_SECONDS:
                continue
            if entry.is_dir():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink()


def keep_newest(home: Path, folders: int) -> None:
    for old in sorted(home.iterdir(), key=lambda folder: -folder.stat().st_mtime)[folders:]:
        shutil.rmtree(old, ignore_errors=True)


def file_hash(path: Path) -> str:
    """Large weights are asked about several times in one process, and read once."""
    facts = path.stat()
    read = _hash if facts.st_size >= LARGE_BYTES else _hash.__wrapped__
    return read(path, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


@lru_cache(256)
def _hash(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
