"""A tiny study in a git and DVC repository of its own, driven as a user drives it."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import yaml

from thriftseg.data.sources.demo import generate_demo
from thriftseg.pipeline.smoke import tiny_params
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.template import study_folder, template_root

BIN = Path(sys.executable).parent


def user_environment(**extra):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("DVC_", "MLFLOW_TRACKING"))}
    identity = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    return kept | identity | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""} | extra


class Project:
    def __init__(self, root, *assignments, study="pretraining"):
        self.root = root
        self.images = root.parent / "images"
        generate_demo(self.images, 40, 0)
        shutil.copytree(template_root() / "stages", root / "stages")
        for name in (".gitignore", ".dvcignore"):
            shutil.copy(template_root() / name, root)
        for name in ("dvc.yaml", "params.yaml"):
            (root / name).write_text((study_folder(study) / name).read_text().replace("../../stages", "stages"))
        self.change(tiny_params(study))
        self.set(f"data.source={self.images}", *["encoder=test_resnet"] * (study == "pretraining"), *assignments)
        self.run("git", "init", "-q")
        self.run("dvc", "init", "-q")
        shutil.copy(template_root() / ".dvc/config", root / ".dvc")
        self.commit()

    def run(self, *command, succeeds=True, **variables):
        done = subprocess.run(
            command, cwd=self.root, env=user_environment(**variables), capture_output=True, text=True, timeout=600
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "commit", "-qm", "state", "--allow-empty")

    def change(self, settings):
        file = self.root / "params.yaml"
        file.write_text(yaml.safe_dump(overlay(yaml.safe_load(file.read_bytes()), settings)))

    def set(self, *assignments):
        self.change(assigned(list(assignments)))

    def worked(self, *dvc_command):
        """The stages that did any work."""
        return set(re.findall(r"^Stage \d+ of at most \d+: (\S+)", self.run("dvc", *dvc_command), re.MULTILINE))

    def summary(self):
        return json.loads((self.root / "results/summary.json").read_bytes())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def wait_for(condition, pause=0.01):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def mlflow_runs(uri):
    from mlflow import MlflowClient

    client = MlflowClient(uri, registry_uri=uri)
    return client, client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
