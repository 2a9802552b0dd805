from dataclasses import dataclass
from pathlib import Path

from thriftseg.runtime.files import file_hash, text_hash
from thriftseg.tracking.event_log import EventLog
from thriftseg.tracking.run_tags import Context


@dataclass(frozen=True)
class Job:
    """What a stage is given besides its plan."""

    stage: str
    fingerprint: str
    context: Context
    log: EventLog


def files_hash(paths: list[Path]) -> str:
    """Of generated files and folders. A pack's index stands for its pixels."""
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    return text_hash([(str(file), file_hash(file)) for file in files if file.is_file() and file.suffix != ".bin"])
