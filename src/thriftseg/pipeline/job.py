from dataclasses import dataclass
from pathlib import Path

from thriftseg.runtime.files import file_hash, text_hash
from thriftseg.runtime.workspace import KEPT_SPLITS
from thriftseg.studies.plans import StagePlan
from thriftseg.tracking.event_log import EventLog
from thriftseg.tracking.run_tags import Context

Places = dict[Path, Path]
"""Where each of a stage's inputs lies for now, which may not be where DVC will put it."""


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


def fingerprint_of(plan: StagePlan, places: Places | None = None) -> str:
    """Of the settings, the code and the data; splits.csv is left out, since `split` writes it too."""
    inputs = [path for path in plan.inputs if path != KEPT_SPLITS]
    return text_hash(plan.model_dump_json(), files_hash(inputs, places=places))


def files_hash(paths: list[Path], leave_out: str = "", places: Places | None = None) -> str:
    """Of generated files and folders. A pack's index stands for its pixels."""
    hashes = []
    for path in paths:
        place = (places or {}).get(path, path)
        for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if file.is_file() and file.suffix not in ("", ".bin", leave_out):
                hashes.append((str(path / file.relative_to(place)), file_hash(file)))
    return text_hash(hashes)
