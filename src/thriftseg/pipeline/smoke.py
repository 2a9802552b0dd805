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

from thriftseg.errors import ThriftsegError
from thriftseg.methods import METHODS
from thriftseg.methods.method import method_named
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.runtime import workspace
from thriftseg.runtime.console import duration, say
from thriftseg.settings.parsing import overlay
from thriftseg.studies.params import settings_from
from thriftseg.studies.plans import FinetunePlan, PretrainPlan, WeightsPlan
from thriftseg.studies.study import Study
from thriftseg.studies.template import is_checkout
from thriftseg.tracking.run_tags import Context

SMALL = {"batch_size": 4, "size": 32, "validations": 2}
FEW_EPOCHS, FEW_STEPS = {**SMALL, "epochs": 2}, {**SMALL, "steps": 2, "short_side": 42, "runs": "single"}
FROM_TINY_TEACHER = {**SMALL, "steps": 2, "teacher": "test_vit", "teacher_side": 32}
TINY: dict[str, dict[str, Any]] = {
    "pretraining": {
        "pretrain": {"reconstruction": FEW_EPOCHS, "barlow": FEW_EPOCHS, "distill": FROM_TINY_TEACHER},
        "finetune": {**FEW_EPOCHS, "seeds": [0]},
    },
    "scribbles": {"finetune": {**FEW_EPOCHS, "seeds": [0]}},
    "few-labels": {
        "finetune": {"seeds": [0], "dinov2": FEW_STEPS, "unet": FEW_STEPS, "consistency": FEW_STEPS},
        "student": FEW_STEPS,
    },
}


def tiny_params(study: str) -> dict[str, Any]:
    """They don't depend on what the user has made of params.yaml."""
    typed = {"study": study, "profile": "demo", "data": {"demo_images": 40}}
    return overlay(typed, TINY[study])


def main(out: Path) -> None:
    checked = {name: smoke_test(name) for name in TINY if is_checkout(Path.cwd())}
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(checked, indent=1))


def smoke_test(name: str) -> list[str]:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, own_root(Path(folder)):
        study = _smoked(name)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # its scores mean nothing
            run_study(study)
        arms = _checked_arms(study)
    say(f"smoke: the {name} study's {len(arms)} arms work ({duration(time.monotonic() - started)})")
    return arms


def _smoked(name: str) -> Study:
    """With an arm for each method that no study uses, and random stand-ins so that nothing is downloaded."""
    import safetensors.torch
    import timm

    typed = tiny_params(name)
    if name == "pretraining":
        studies = [settings_from(tiny_params(other)) for other in TINY]
        used = {plan.method.name for study in studies for plan in study.stages().values() if hasattr(plan, "method")}
        typed["arms"] = {f"{method}-arm": _arm_for(method) for method in METHODS if method not in used}
    files = {}
    plans = list(settings_from(typed).stages().values())
    plans += [each for plan in plans if isinstance(plan, PretrainPlan) for each in plan.fetched.values()]
    for plan in plans:
        if isinstance(plan, WeightsPlan) and not plan.random:
            files[plan.arm] = f"{plan.arm}.safetensors"
            safetensors.torch.save_file(timm.create_model(plan.weights).state_dict(), files[plan.arm])
    return settings_from(overlay(typed, {"weights": {"files": files}}))


def _arm_for(method: str) -> dict[str, str]:
    network = getattr(method_named(method), "networks", ["unet"])[0]
    return {"method": method, "network": network} | ({"encoder": "test_vit"} if network == "foundation" else {})


def _checked_arms(study: Study) -> list[str]:
    from thriftseg.tracking.reading import finished_runs

    stages = Context.read(workspace.CONTEXT).stages
    if untracked := set(stages) - set(finished_runs()):
        raise ThriftsegError(f"smoke: MLflow has no finished run of {', '.join(sorted(untracked))}")
    arms = json.loads((workspace.RESULTS / "summary.json").read_bytes())["arms"]
    trained = {plan.arm for plan in study.stages().values() if isinstance(plan, FinetunePlan)}
    if missing := trained - set(arms):
        raise ThriftsegError(f"smoke: the table lacks {', '.join(sorted(missing))}")
    return list(arms)
