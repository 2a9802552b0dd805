"""Whole stages, with ten times the images and with ten times the epochs."""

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


def scaling(bench: Bench) -> dict[str, dict]:
    """Memory is the stage's own: pages of the packs belong to the system's file cache."""
    results = {}
    for case, (images, epochs) in CASES.items():
        typed = {"study": "pretraining", "profile": "demo", "data": {"demo_images": images}, "finetune": {"seeds": [0]}}
        typed["pretrain"] = {"reconstruction": {"epochs": epochs, "validations": epochs}}
        with tempfile.TemporaryDirectory() as folder, own_root(Path(folder)):
            write_plans(settings_from(typed))
            for stage in ("download", "split", "normalize", "weights@start", "pretrain@cc"):
                figures = _run(stage)
                if stage == "pretrain@cc" or (stage == "split" and epochs == 1):
                    results[f"scaling/{stage}, {case}"] = figures
    return results


def _run(stage: str) -> dict:
    script = template_root() / "stages" / f"{stage.partition('@')[0]}.py"
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, script, workspace.PLANS / f"{stage}.json"], stderr=subprocess.DEVNULL)
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    if process.returncode:
        raise AssertionError(f"{stage} failed")
    return {"ours": time.perf_counter() - started, "unit": "s", "peak_mb": peak / 1e6}
