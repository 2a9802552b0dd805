from dataclasses import dataclass
from pathlib import Path

from thriftseg.runtime.files import file_hash, text_hash
from thriftseg.runtime.workspace import KEPT_SPLITS
from thriftseg.studies.plans import StagePlan
from thriftseg.tracking.event_log import EventLog
from thriftseg.tracking.run_tags import Context


@dataclass(frozen=True)
class Job:
    """What a stage is given besides its plan."""

    stage: str
    fingerprint: str
    context: Context
    log: EventLog
    alone: bool = False
    """It has one rank to itself, while the others do other work."""
    recompute: bool = False


def fingerprint_of(plan: StagePlan) -> str:
    """Of the settings, the code and the data; splits.csv is left out, since `split` writes it too."""
    return text_hash(plan.model_dump_json(), files_hash([path for path in plan.inputs if path != KEPT_SPLITS]))


def files_hash(paths: list[Path], leave_out: str = "") -> str:
    """Of generated files and folders. A pack's index stands for its pixels."""
    files = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    counted = (file for file in files if file.is_file() and file.suffix not in ("", ".bin", leave_out))
    return text_hash([(str(file), file_hash(file)) for file in counted])
