"""The GPU tests: on a simulated GPU, and on a real one where there is one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
needs_cuda_build = pytest.mark.skipif(not torch.version.cuda, reason="the simulation needs a CUDA build of torch")
WITHOUT_DVC_AND_MLFLOW = "import sys\nsys.modules.update(dvc=None, mlflow=None)\n"


def python(*arguments, **variables):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | variables
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


@needs_cuda_build
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_every_task_runs_on_the_simulated_gpu_without_dvc_or_mlflow(tmp_path, precision):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_DVC_AND_MLFLOW)
    out, path = tmp_path / "report.json", os.pathsep.join([str(tmp_path), *sys.path])
    done = python("-m", "benchmarks.gpu", "tests", "--simulate", precision, "--out", out, PYTHONPATH=path)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(out.read_text())
    assert report["device"] == f"1 x simulated GPU, {precision}"
    methods = set(report["gpu.checks.every_task"]["syncs in a step"])
    assert methods == {folder.parent.name for folder in (ROOT / "src/thriftseg/methods").glob("*/task.py")}


@needs_cuda_build
def test_the_simulation_sees_a_mixed_device_and_a_sync():
    script = """
import pytest, torch
from benchmarks.gpu import simulated
simulated.simulate_if_asked()
on_gpu = torch.ones(3, device="cuda")
with pytest.raises(RuntimeError, match="same device"):
    on_gpu + torch.ones(3)
assert not simulated.syncs
on_gpu.sum().item(), on_gpu.cpu(), on_gpu[on_gpu > 0], torch.ones(3).cuda()
assert simulated.syncs.total() == 4
"""
    done = python("-c", script, THRIFTSEG_SIMULATED_GPU="bf16")
    assert done.returncode == 0, done.stderr


def test_without_a_gpu_the_check_says_so_and_fails():
    done = python("-m", "benchmarks.gpu")
    assert (done.returncode, done.stderr) == (1, "error: there is no GPU, so nothing was checked.\n")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_every_task_runs_on_the_real_gpu(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu", "tests", "--out", tmp_path / "report.json"]
    assert subprocess.run(command, cwd=ROOT).returncode == 0
