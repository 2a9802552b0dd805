import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from tests.projects import BIN, free_port, mlflow_runs, user_environment, wait_for
from thriftseg.studies.params import settings_from
from thriftseg.tracking.event_log import recording
from thriftseg.tracking.mlflow_writer import metric_key
from thriftseg.tracking.run_tags import Context, flat_params

CONTEXT = Context(study="s", profile="p", experiment="e", source="demo", stages={})
STAGE = """
import os, sys
from thriftseg.tracking.run_tags import Context
from thriftseg.tracking.event_log import recording
CONTEXT = Context(study="s", profile="p", experiment="e", source="demo", stages={})
with recording(sys.argv[1], CONTEXT, "stage", {"rate": "1"}) as log:
    for step in range(3):
        log.metrics({"loss": step}, step)
    os.kill(os.getpid(), 9) if sys.argv[2:] else None
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def points(uri):
    client, runs = mlflow_runs(uri)
    return [(run.info.status, [p.step for p in client.get_metric_history(run.info.run_id, "loss")]) for run in runs]


@contextmanager
def server(folder, port):
    def answers():
        try:
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok
        except requests.RequestException:
            return False

    folder.mkdir(exist_ok=True)
    process = psutil.Popen([BIN / "thriftseg", "ui", "--port", str(port)], cwd=folder, env=user_environment())
    try:
        wait_for(answers, 0.3)
        yield
    finally:
        for member in [*process.children(recursive=True), process]:
            member.kill()
        process.wait()


def test_a_killed_stage_ends_its_run_and_resumes_it_without_doubled_points(tmp_path):
    uri = f"sqlite:///{tmp_path / 'mlflow.db'}"
    # The uploader inherits the pipe, so this returns when it has gone too.
    assert subprocess.run([sys.executable, "-c", STAGE, "key", "kill"], stderr=subprocess.PIPE).returncode == -9
    assert points(uri) == [("KILLED", [0, 1, 2])]
    with recording("key", CONTEXT, "stage", {"rate": "1"}) as log:
        for step in range(1, 5):
            log.metrics({"loss": step}, step)
    assert points(uri) == [("FINISHED", [0, 1, 2, 3, 4])]
    subprocess.run([BIN / "thriftseg", "sync"], check=True)
    assert not list(tmp_path.rglob("events.jsonl"))


def test_four_stages_can_create_the_store_at_once(tmp_path):
    stages = [subprocess.Popen([sys.executable, "-c", STAGE, str(key)]) for key in range(4)]
    assert [stage.wait() for stage in stages] == [0] * 4
    assert points(f"sqlite:///{tmp_path / 'mlflow.db'}") == [("FINISHED", [0, 1, 2])] * 4


def test_metrics_outlast_a_servers_absence_and_its_password_is_never_shown(tmp_path, monkeypatch, capfd):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
    shown = []
    with recording("key", CONTEXT, "stage", {}) as log:
        with server(tmp_path / "server", port):
            log.metrics({"loss": 0}, 0)
            wait_for(lambda: points(uri) == [("RUNNING", [0])], 0.3)
        log.metrics({"loss": 1}, 1)
        wait_for(lambda: shown.append(capfd.readouterr().err) or "can't be written to" in "".join(shown))
    with server(tmp_path / "server", port):
        subprocess.run([BIN / "thriftseg", "sync"], check=True)
        assert points(uri) == [("FINISHED", [0, 1])]
        assert "hunter2" not in "".join([*shown, capfd.readouterr().err, str(mlflow_runs(uri)[1])])


@given(st.text(min_size=1, max_size=300) | st.sampled_from(["<b>", "=1+1", "$(x)", "..", "a/../b", "tv/monitor"]))
def test_any_class_name_makes_a_valid_key_of_its_own(name):
    _validate_metric_name(metric_key(f"test_iou/{name}"))
    assert metric_key(f"test_iou/{name}é") != metric_key(f"test_iou/{name}è")


def test_ui_names_a_server_that_is_down_without_its_password():
    environment = user_environment(MLFLOW_TRACKING_URI=f"http://me:hunter2@127.0.0.1:{free_port()}")
    done = subprocess.run(
        [BIN / "thriftseg", "ui"],
        env=environment | {"DVC_ROOT": os.environ["DVC_ROOT"]},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "can't be read (no connection)" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_a_silent_server_is_asked_once_however_many_runs_wait(tmp_path, monkeypatch):
    for key in "abcd":
        with recording(key, CONTEXT, "stage", {}, wait=False):
            pass
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with recording("e", CONTEXT, "stage", {}):
            pass
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert len(list(tmp_path.rglob("events.jsonl"))) == 5


def test_artifacts_follow_a_study_that_is_moved(tmp_path, monkeypatch):
    def log(root, key):
        monkeypatch.setenv("DVC_ROOT", str(root))
        with recording(key, CONTEXT, key, {}) as log:
            log.artifact(Path(__file__), f"{key}.py")

    log(tmp_path / "old", "before")
    log((tmp_path / "old").rename(tmp_path / "new"), "after")
    client, runs = mlflow_runs(f"sqlite:///{tmp_path / 'new/mlflow.db'}")
    assert sorted(file.path for run in runs for file in client.list_artifacts(run.info.run_id)) == [
        "after.py",
        "before.py",
    ]
    assert not (tmp_path / "old").exists()


@pytest.mark.parametrize("study", ["pretraining", "scribbles", "few-labels"])
def test_mlflow_takes_the_name_of_every_stages_parameters(study):
    budgets = {} if study == "scribbles" else {"budgets": [25, 100]}
    plans = settings_from({"study": study, "profile": "quick", "finetune": budgets}).stages().values()
    assert [name for plan in plans for name in flat_params(plan) if not re.fullmatch(r"[\w.\- :/]+", name)] == []
