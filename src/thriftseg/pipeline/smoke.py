"""Takes every method through training, tracking and the table, in a temporary root."""

import json
import tempfile
from pathlib import Path
from typing import Any

from thriftseg import workspace
from thriftseg.console import say
from thriftseg.errors import ThriftsegError
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.plan.params import overlay, settings_from
from thriftseg.plan.stages import CONTEXT_FILE, Context
from thriftseg.template import is_checkout

FEW_STEPS = {"epochs": 2, "min_steps": 0, "batch_size": 4, "size": 32, "validations": 2}
DATA = {"demo_images": 40}
TINY: dict[str, dict[str, Any]] = {
    "pretraining": {
        "pretrain": {"reconstruction": FEW_STEPS, "barlow": FEW_STEPS},
        "finetune": {**FEW_STEPS, "seeds": [0]},
    },
    "scribbles": {"finetune": {**FEW_STEPS, "seeds": [0]}},
}


def tiny_params(study: str) -> dict[str, Any]:
    """They don't depend on what the user has made of params.yaml."""
    typed = {"study": study, "profile": "demo", "data": DATA}
    return overlay(typed, TINY[study])


def main(out: Path) -> None:
    checked = {}
    if is_checkout(Path.cwd()):
        for study in TINY:
            with tempfile.TemporaryDirectory() as folder, own_root(Path(folder)):
                run_study(settings_from(tiny_params(study)))
                checked[study] = _checked_arms()
    else:
        say("The smoke test belongs to thriftseg's own repository, so there is nothing to do here.")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(checked, indent=1))


def _checked_arms() -> list[str]:
    from thriftseg.tracking.reading import finished_runs

    stages = Context.read(workspace.PLANS / CONTEXT_FILE).stages
    if untracked := set(stages) - set(finished_runs()):
        raise ThriftsegError(f"smoke: MLflow has no finished run of {', '.join(sorted(untracked))}")
    arms = json.loads((workspace.RESULTS / "summary.json").read_bytes())["arms"]
    trained = {stage.partition("@")[2].rpartition("-")[0] for stage in stages if stage.startswith("finetune@")}
    if missing := trained - set(arms):
        raise ThriftsegError(f"smoke: the table lacks {', '.join(sorted(missing))}")
    return list(arms)
