"""Whole stages, with ten times the images and with ten times the epochs."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.bench import Bench
from thriftseg.pipeline.in_process import own_root
from thriftseg.pipeline.plan import write_plans
from thriftseg.runtime import workspace
from thriftseg.studies.params import settings_from
from thriftseg.studies.template import template_root

CASES = {"base": (400, 1), "10x images": (4000, 1), "10x epochs": (400, 10)}
FROZEN_CASES = {f"{images} images, scale {scale}": (images, scale) for scale in ("whole", 4) for images in (640, 6400)}


def scaling(bench: Bench) -> dict[str, dict]:
    """Memory is the stage's own: pages of the packs belong to the system's file cache."""
    results = {}
    for case, (images, epochs) in CASES.items():
        typed = {"study": "pretraining", "profile": "demo", "data": {"demo_images": images}, "finetune": {"seeds": [0]}}
        typed["encoder"] = "resnet18"
        typed["pretrain"] = {"reconstruction": {"epochs": epochs, "validations": epochs}}
        figures = _run_all(typed, "download", "split", "normalize", "weights@start", "pretrain@cc")
        results |= {f"scaling/{stage}, {case}": figures[stage] for stage in ["split"] * (epochs == 1) + ["pretrain@cc"]}
    for case, (images, scale) in FROZEN_CASES.items():
        finetune = {"seeds": [0], "budgets": [100], "dinov2": {"steps": 50}, "unet": {"runs": "none"}}
        typed = {"study": "few-labels", "profile": "demo", "data": {"demo_images": images, "scale": scale}}
        typed |= {"finetune": finetune | {"consistency": {"runs": "none"}}, "student": {"runs": "none"}}
        stages = "download", "split", "weights@dinov2", "dinov2@100-0", "score"
        figures = _run_all(typed, *stages)
        results |= {f"scaling/{stage}, {case}": figures[stage] for stage in stages[-2:]}
    return results


def _run_all(typed: dict, *stages: str) -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as folder, own_root(Path(folder)):
        plans = write_plans(settings_from(typed))
        return {stage: _run(stage, plans[stage].kind) for stage in stages}


def _run(stage: str, kind: str) -> dict:
    """On one thread, so that no other stage runs beside it."""
    command = [sys.executable, template_root() / "stages" / f"{kind}.py", workspace.PLANS / f"{stage}.json"]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    if process.returncode:
        raise AssertionError(f"{stage} failed")
    return {"ours": time.perf_counter() - started, "unit": "s", "peak_mb": peak / 1e6}
