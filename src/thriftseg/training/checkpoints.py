"""The state from which a killed training goes on. It lies outside the stage's outputs, which DVC wipes."""

import io
import os
import pickle
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from thriftseg.errors import ThriftsegError
from thriftseg.runtime import workspace
from thriftseg.runtime.console import say
from thriftseg.runtime.files import replacing

UNFINISHED_KEPT = 3
"""For each stage: enough to try other settings and come back to a long training."""


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._latest, self._previous = folder / "latest.pt", folder / "previous.pt"
        self.loaded: Path | None = None
        self.interval = float(os.environ.get("THRIFTSEG_CHECKPOINT_SECONDS", 60))

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()  # torch hides a failed write's cause
        torch.save(state, content)
        try:
            with replacing(self._latest) as file:
                file.write(content.getbuffer())
                file.flush()
                if self._latest.exists():
                    self._latest.replace(self._previous)
        except OSError as error:
            raise ThriftsegError(
                f"{self._latest}: {error.strerror}. The last checkpoint is intact. Free some space "
                "(`dvc gc -w` deletes the results of other settings; a lower data.pool_side shrinks the packs), "
                "then run `dvc repro` to go on."
            ) from error

    def load(self) -> dict[str, Any] | None:
        """Only a file whose own bytes prove it damaged is given up. Any other failure may pass, so it is an error."""
        for file in (self._latest, self._previous):
            try:
                content = io.BytesIO(file.read_bytes())
                if _is_intact(content):
                    content.seek(0)
                    self.loaded = file
                    return torch.load(content, map_location="cpu", weights_only=True)
            except FileNotFoundError:
                continue
            except (OSError, MemoryError, RuntimeError, pickle.UnpicklingError) as error:
                cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or "out of memory"
                raise ThriftsegError(
                    f"{file}: can't be loaded ({cause}). It is kept: mend the cause and run the study again to go on, "
                    f"or delete {file.parent} to start this training afresh."
                ) from error
            say(f"{file} is damaged, so it is passed over.")
            file.unlink()
        return None


def _is_intact(content: io.BytesIO) -> bool:
    """torch.load ignores the checksums."""
    try:
        with zipfile.ZipFile(content) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError):
        return False  # the bytes are in memory, so each of these comes from a garbled header


@contextmanager
def resumable(stage: str, fingerprint: str) -> Iterator[Checkpoints]:
    """Locked while in use, and deleted when the block ends well."""
    home = workspace.state_folder(f"resume/{stage}")
    folder = home / fingerprint
    lock = FileLock(home / f"{fingerprint}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"{stage}: waiting for another process that trains with the same settings")
        lock.acquire()
    try:
        folder.mkdir(exist_ok=True)
        folder.touch()
        _prune(home)
        yield Checkpoints(folder)
        shutil.rmtree(folder)
    finally:
        lock.release()


def _prune(home: Path) -> None:
    with suppress(FileNotFoundError):  # another process has just finished or pruned one
        newest_first = sorted(filter(Path.is_dir, home.iterdir()), key=lambda folder: -folder.stat().st_mtime)
        for folder in newest_first[UNFINISHED_KEPT:]:
            with suppress(Timeout), FileLock(f"{folder}.lock", blocking=False):
                shutil.rmtree(folder)
