"""What every script in stages/ calls. It imports little, since a deselected arm's stage must end at once."""

import json
import signal
import sys
from pathlib import Path

from thriftseg.errors import plain_errors
from thriftseg.runtime.host import tune_allocator
from thriftseg.training.launch import die_with_parent, is_launched

TRAININGS = "pretrain", "finetune"
RUN_A_NETWORK = *TRAININGS, "teach", "score"


def run_stage(kind: str) -> None:
    """Runs the plan file that the command line names."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # DVC ends at once on SIGTERM, while the stage has a checkpoint to write. A rank can't go on without torchrun.
    die_with_parent(signal.SIGKILL if is_launched() else signal.SIGTERM)
    plan_file = Path(sys.argv[1])
    with plain_errors():
        plan = json.loads(plan_file.read_bytes())
        if plan.get("skip"):
            mark_skipped(Path(plan["out"]))
            return
        if kind in RUN_A_NETWORK:
            tune_allocator()
        from thriftseg.pipeline.execution import execute_or_launch

        execute_or_launch(kind, plan_file)


def mark_skipped(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / "skipped").write_text("This arm is deselected in params.yaml.\n")
