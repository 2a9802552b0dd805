"""Kills, signals and lost ranks, caused for real."""

import os
import random
import re
import signal
import subprocess
import time
from collections import Counter

import psutil
import pytest

from tests.projects import Project, free_port, mlflow_runs, user_environment, wait_for

ONE_ARM = "skip=[none, imagenet, barlow, orig, has]", "pretrain.reconstruction.epochs=4", "finetune.epochs=20"
SAVING_OFTEN = {"THRIFTSEG_CHECKPOINT_SECONDS": "0"}
STAGES = ["download", "split", "normalize", "weights@start", "pretrain@cc", "finetune@cc-0", "score", "aggregate"]
RESULTS = [
    "data/generated/pretrained/cc/weights.safetensors",
    "data/generated/runs/cc-0/model/weights.safetensors",
    "data/generated/scored/runs/cc-0/scores/plain.json",
    "data/generated/runs/cc-0/history.json",
    "results/table.csv",
]


def new_project(folder, *assignments):
    return Project(folder / "study", *ONE_ARM, *assignments)


def start(project, *command, **variables):
    environment = user_environment(**SAVING_OFTEN | variables)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    return subprocess.Popen(command, cwd=project.root, env=environment, **options)


def processes_in(project):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(project.root)]


def checkpoint_files(project, pattern, training=""):
    return {(file, file.stat().st_mtime_ns) for file in project.root.glob(f".thriftseg/resume/*{training}/*/{pattern}")}


def await_checkpoint(project, process, pattern="latest.pt", training=""):
    def is_new():
        try:
            return checkpoint_files(project, pattern, training) - before or process.poll() is not None
        except FileNotFoundError:
            return False

    before = checkpoint_files(project, pattern, training)
    wait_for(is_new, 0.002)


def tracked(project):
    client, runs = mlflow_runs(f"sqlite:///{project.root / 'mlflow.db'}")
    return Counter(
        (run.info.run_name, run.info.status, name, point.step)
        for run in runs
        for name in run.data.metrics or [None]
        for point in (client.get_metric_history(run.info.run_id, name) if name else [])
    ) + Counter((run.info.run_name, run.info.status) for run in runs)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("undisturbed"))
    project.run("dvc", "repro")
    return project


def test_twenty_kills_change_no_result_and_no_tracked_point(undisturbed, tmp_path):
    project = new_project(tmp_path, f"data.source={undisturbed.images}")
    chance = random.Random(0)
    moments = [("download", 0.05)] * 2 + [("split", 0.3)] * 3 + [("normalize", 0.05)]
    for training in STAGES[4:6]:
        moments += [*[(training, "latest.pt"), (training, "latest.pt.partial")] * 2, (training, 2)]
    moments += [("score", 2), ("score", "scores"), *[("aggregate", 1.5)] * 2]
    resumed = 0
    for target, moment in moments:
        with start(project, "thriftseg", "run") as dvc:
            begun = (re.match(r"Stage \d+ of at most \d+: (\S+)", line) for line in dvc.stdout)
            first = "pretrain@cc" if "latest" in str(moment) else target  # whose stage runs the fine-tuning too
            assert any(STAGES.index(match[1]) >= STAGES.index(first) for match in begun if match)
            if moment == "scores":
                wait_for((project.root / RESULTS[2]).exists)
            elif isinstance(moment, str):
                await_checkpoint(project, dvc, moment, target)
            else:
                time.sleep(chance.uniform(0, moment))
            os.killpg(dvc.pid, signal.SIGKILL)
            resumed += "resuming at step" in dvc.stdout.read()  # ends when every process that holds the pipe has
        wait_for(lambda: not processes_in(project), 0.05)
    project.run("thriftseg", "run")
    assert (len(moments), resumed >= 4) == (20, True)
    for name in RESULTS:
        assert (project.root / name).read_bytes() == (undisturbed.root / name).read_bytes(), name
    assert tracked(project) == tracked(undisturbed)
    assert not checkpoint_files(project, "*")


def test_kills_change_nothing_when_trainings_run_side_by_side(undisturbed, tmp_path):
    project = new_project(tmp_path, f"data.source={undisturbed.images}", "skip=[none, imagenet, barlow, orig]")
    said = ""
    for training in STAGES[4:6]:
        process = start(project, "thriftseg", "run", OMP_NUM_THREADS="2")
        await_checkpoint(project, process, training=training)
        os.killpg(process.pid, signal.SIGKILL)
        said += process.communicate()[0]
        wait_for(lambda: not processes_in(project))
    assert "Beside it" in said and "finetune@cc-0: resuming" in project.run("thriftseg", "run", OMP_NUM_THREADS="2")
    for name in RESULTS[:4]:
        assert (project.root / name).read_bytes() == (undisturbed.root / name).read_bytes(), name


def test_a_signal_to_the_whole_job_saves_and_leaves_no_worker_and_new_settings_start_afresh(tmp_path):
    project = new_project(tmp_path, "pretrain.reconstruction.epochs=10000")
    for number, resumes in ((signal.SIGINT, False), (signal.SIGTERM, True), (signal.SIGTERM, False)):
        with start(project, "dvc", "repro", THRIFTSEG_WORKERS="2") as dvc:
            await_checkpoint(project, dvc)
            os.killpg(dvc.pid, number)
            output = dvc.stdout.read()
        assert "Stopped." in output and "Traceback" not in output, output
        assert ("resuming" in output) == resumes
        wait_for(lambda: not processes_in(project), 0.05)
        if resumes:
            project.set("pretrain.reconstruction.learning_rate=0.01")
    assert tracked(project)["pretrain@cc", "KILLED"] == 2


def test_two_nodes_train_as_one_job_and_a_lost_rank_ends_in_an_error_and_a_resume(tmp_path):
    project = new_project(tmp_path, "pretrain.reconstruction.epochs=15")
    project.run("dvc", "repro", "normalize")
    both_nodes = tmp_path / "srun"
    both_nodes.write_text('#!/bin/sh\nPET_NODE_RANK=1 "$@" &\nPET_NODE_RANK=0 "$@"\nfirst=$?\nwait $! && exit $first\n')
    both_nodes.chmod(0o755)

    def cluster():
        torchrun = f"--nnodes=2 --master-addr=127.0.0.1 --master-port={free_port()}"
        sliced = {"THRIFTSEG_LARGE_PIXELS": "0", "OMP_NUM_THREADS": "1"}
        return {"THRIFTSEG_NODE_LAUNCHER": str(both_nodes), "THRIFTSEG_TORCHRUN": torchrun} | sliced

    with start(project, "dvc", "repro", "pretrain@cc", **cluster()) as dvc:
        await_checkpoint(project, dvc)
        (second,) = (p for p in processes_in(project) if p.environ().get("RANK") == "1")
        second.kill()
        dvc.communicate(timeout=120)
    assert dvc.returncode != 0
    assert "resuming at step" in project.run("dvc", "repro", "pretrain@cc", **cluster())
    runs = mlflow_runs(f"sqlite:///{project.root / 'mlflow.db'}")[1]
    assert [(r.info.status, r.data.tags["ranks"]) for r in runs if r.info.run_name == "pretrain@cc"] == [
        ("FINISHED", "2")
    ]
