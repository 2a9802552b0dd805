"""Where a study's files lie.

Stages run in the study's folder, which under `dvc exp run --temp` or `--queue` is a throw-away copy. What must
outlive that copy, or exists only in the real folder, is found through DVC_ROOT.
"""

import os
from pathlib import Path

GENERATED = Path("data/generated")
PLANS = GENERATED / "plan"
RECEIPT = GENERATED / "download.json"
PACKS = GENERATED / "packs"
CONTEXT = PLANS / "context.json"
IMAGES, MASKS, WEAK_LABELS, POOL = (PACKS / name for name in ("images", "masks", "weak", "pool"))
NOTES = PACKS / "notes.json"
NORMALISATION = GENERATED / "normalisation.json"
PRETRAINED = GENERATED / "pretrained"
RUNS = GENERATED / "runs"
PSEUDO_LABELS = GENERATED / "pseudo-labels"
STUDENTS = GENERATED / "students"
OWN_ARMS = GENERATED / "arms"
SCORED = GENERATED / "scored"
RESULTS = Path("results")
BEST_FOLDER = "best"
BEST = RESULTS / BEST_FOLDER
KEPT_SPLITS = Path("splits.csv")
PICKED = Path("picked.csv")
UNPACKED = Path("data/unpacked")


def scored(trained: Path) -> Path:
    """Where a fine-tuning's scores lie."""
    return SCORED / trained.relative_to(GENERATED)


def _checkout_root() -> Path:
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".dvc").is_dir()), here)


def project_root() -> Path:
    return Path(os.environ.get("DVC_ROOT") or _checkout_root())


def resolve(path: str | Path) -> Path:
    """A path as typed in params.yaml: relative to the study's real folder."""
    return (project_root() / Path.cwd().relative_to(_checkout_root()) / Path(path).expanduser()).resolve()


def state_folder(purpose: str) -> Path:
    """A home for what DVC must not wipe: checkpoints, undelivered metrics, hashes."""
    folder = project_root() / ".thriftseg" / purpose
    folder.mkdir(parents=True, exist_ok=True)
    return folder
