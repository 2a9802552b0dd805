"""Takes every method through training, tracking and the table, in a temporary root.

It belongs to thriftseg's own repository, and does nothing in a study that `init` made.
"""

import io
import json
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from thriftseg import workspace
from thriftseg.console import duration, say
from thriftseg.errors import ThriftsegError
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.plan.params import settings_from
from thriftseg.plan.stages import CONTEXT_FILE, Context, FinetunePlan
from thriftseg.plan.study import Study
from thriftseg.plan.typed import overlay
from thriftseg.template import is_checkout

SMALL = {"batch_size": 4, "size": 32, "validations": 2}
FEW_EPOCHS, FEW_STEPS = {**SMALL, "epochs": 2}, {**SMALL, "steps": 2, "short_side": 42, "runs": "single"}
DATA = {"demo_images": 40}
TINY: dict[str, dict[str, Any]] = {
    "pretraining": {
        "pretrain": {"reconstruction": FEW_EPOCHS, "barlow": FEW_EPOCHS},
        "finetune": {**FEW_EPOCHS, "seeds": [0]},
    },
    "scribbles": {"finetune": {**FEW_EPOCHS, "seeds": [0]}},
    "few-labels": {
        "finetune": {"seeds": [0], "dinov2": FEW_STEPS, "unet": FEW_STEPS, "consistency": FEW_STEPS},
        "student": FEW_STEPS,
    },
}
PUBLISHED_ENCODERS = {
    "pretraining": {"imagenet": "resnet18"},
    "scribbles": {"resnet18": "resnet18"},
    "few-labels": {"unet": "resnet18", "dinov2": "vit_small_patch14_dinov2"},
}


def tiny_params(study: str) -> dict[str, Any]:
    """They don't depend on what the user has made of params.yaml."""
    typed = {"study": study, "profile": "demo", "data": DATA}
    return overlay(typed, TINY[study])


def main(out: Path) -> None:
    checked = {}
    if is_checkout(Path.cwd()):
        for name in TINY:
            started = time.monotonic()
            with tempfile.TemporaryDirectory() as folder, own_root(Path(folder)):
                study = settings_from(overlay(tiny_params(name), _stand_in_weights(name)))
                with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # its scores mean nothing
                    run_study(study)
                checked[name] = _checked_arms(study)
            say(f"smoke: the {name} study's {len(checked[name])} arms work ({duration(time.monotonic() - started)})")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(checked, indent=1))


def _stand_in_weights(study: str) -> dict[str, Any]:
    """Random ones, so that the smoke test downloads nothing."""
    import safetensors.torch
    import timm

    files = {}
    for name, encoder in PUBLISHED_ENCODERS[study].items():
        files[name] = f"{name}.safetensors"
        safetensors.torch.save_file(timm.create_model(encoder).state_dict(), files[name])
    return {"weights": {"files": files}}


def _checked_arms(study: Study) -> list[str]:
    from thriftseg.tracking.reading import finished_runs

    stages = Context.read(workspace.PLANS / CONTEXT_FILE).stages
    if untracked := set(stages) - set(finished_runs()):
        raise ThriftsegError(f"smoke: MLflow has no finished run of {', '.join(sorted(untracked))}")
    arms = json.loads((workspace.RESULTS / "summary.json").read_bytes())["arms"]
    trained = {plan.arm for plan in study.stages().values() if isinstance(plan, FinetunePlan)}
    if missing := trained - set(arms):
        raise ThriftsegError(f"smoke: the table lacks {', '.join(sorted(missing))}")
    return list(arms)
