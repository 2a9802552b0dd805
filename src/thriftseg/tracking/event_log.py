"""What a stage records. It goes to a file first, so that no tracking server can slow or stop a training.

An uploader process carries the file's events to MLflow while the stage runs. What it cannot deliver stays, and any
later stage's uploader delivers it.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from thriftseg.runtime import workspace
from thriftseg.tracking.run_tags import Context, run_tags

EVENTS_FILE = "events.jsonl"
FILES_FOLDER = "files"


def logs_folder() -> Path:
    return workspace.state_folder("tracking")


def writer_lock(folder: Path) -> FileLock:
    """Held by the stage for as long as it lives."""
    return FileLock(folder.with_suffix(".writer"))


def read_events(folder: Path, start: int = 0) -> tuple[list[dict[str, Any]], int]:
    """The whole lines from byte `start` on, and where they end."""
    with (folder / EVENTS_FILE).open("rb") as file:
        file.seek(start)
        content = file.read()
    whole = content[: content.rfind(b"\n") + 1]
    return [json.loads(line) for line in whole.splitlines()], start + len(whole)


def _point(name: str, value: float, step: int) -> tuple[str, float, int]:
    """A curve has one point a step. A final figure, at step 0, is recorded again if it has changed."""
    return name, 0 if step else value, step


class EventLog:
    """Records nothing. Ranks other than the first get this one."""

    def metrics(self, values: dict[str, float], step: int = 0) -> None: ...

    def tags(self, values: Mapping[str, object]) -> None: ...

    def artifact(self, source: Path, name: str, leave_out: str = "") -> None: ...

    def picture(self, pixels: Any, name: str) -> None: ...

    def descends_from(self, fingerprint: str) -> None: ...

    def register(self, artifact: str, name: str) -> None: ...

    def amend(self, fingerprint: str, metrics: dict[str, float], tags: dict[str, str], pictures: Path) -> None: ...


class FileEventLog(EventLog):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / FILES_FOLDER).mkdir(parents=True, exist_ok=True)
        (folder / EVENTS_FILE).touch()
        events, end = read_events(folder)
        os.truncate(folder / EVENTS_FILE, end)  # a kill may have torn the last line
        # A resumed training repeats the steps since its checkpoint.
        points = (event for event in events if event["kind"] == "metrics")
        self._recorded = {_point(name, value, e["step"]) for e in points for name, value in e["values"].items()}
        self.identity = events[0]["identity"] if events else uuid.uuid4().hex

    def append(self, kind: str, **content: object) -> None:
        with (self.folder / EVENTS_FILE).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"kind": kind, "time": round(time.time() * 1000), **content}) + "\n")

    def metrics(self, values: dict[str, float], step: int = 0) -> None:
        if new := {name: value for name, value in values.items() if _point(name, value, step) not in self._recorded}:
            self.append("metrics", values=new, step=step)

    def tags(self, values: Mapping[str, object]) -> None:
        self.append("tags", values={name: str(value) for name, value in values.items()})

    def artifact(self, source: Path, name: str, leave_out: str = "") -> None:
        """Copied now: DVC may move or wipe the source before it is delivered."""
        copy = self._new_file(name)
        if source.is_dir():
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns(leave_out))
        else:
            shutil.copyfile(source, copy)
        self.append("artifact", file=str(copy.relative_to(self.folder)))

    def picture(self, pixels: Any, name: str) -> None:
        from PIL import Image

        file = self._new_file(name)
        Image.fromarray(pixels).save(file)
        self.append("artifact", file=str(file.relative_to(self.folder)))

    def descends_from(self, fingerprint: str) -> None:
        self.append("parent", fingerprint=fingerprint)

    def register(self, artifact: str, name: str) -> None:
        """Puts a model folder that was given to `artifact` into the model registry."""
        folder = max((self.folder / FILES_FOLDER).glob(f"*/{artifact}"))
        self.append("model", file=str(folder.relative_to(self.folder)), name=name)

    def amend(self, fingerprint: str, metrics: dict[str, float], tags: dict[str, str], pictures: Path) -> None:
        """Adds to the run of an earlier training."""
        copy = shutil.copytree(pictures, self._new_file(pictures.name)).relative_to(self.folder)
        self.append("amendment", fingerprint=fingerprint, values=metrics, tags=tags, file=str(copy))

    def _new_file(self, name: str) -> Path:
        folder = self.folder / FILES_FOLDER / str(time.time_ns())
        folder.mkdir()
        return folder / name


@contextmanager
def recording(
    fingerprint: str, context: Context, stage: str, params: dict[str, str], *, wait: bool = True
) -> Iterator[EventLog]:
    """One MLflow run. A stage that was cut short goes on in the same run.

    Without `wait`, no uploader is started, and the run is left for the next one to deliver.
    """
    folder = logs_folder() / fingerprint
    with _uploader(folder) if wait and find_spec("mlflow") else nullcontext(), writer_lock(folder):
        log = FileEventLog(folder)
        log.append("start", identity=log.identity, experiment=context.experiment, name=stage, params=params)
        log.tags({"fingerprint": fingerprint, **run_tags(context)})
        status = "FAILED"
        try:
            yield log
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            with suppress(OSError):  # on a full disk; the uploader then ends the run
                log.append("end", status=status)


def _uploader(folder: Path) -> subprocess.Popen[bytes]:
    """It learns of this process's end, even by SIGKILL, when its standard input closes."""
    command = [sys.executable, "-m", "thriftseg.tracking.uploader", str(folder)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
