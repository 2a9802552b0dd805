import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import timm
import torch
import yaml
from dvc.repo import Repo
from PIL import Image
from typer.testing import CliRunner

from tests.data.drawn_data import photo
from tests.projects import user_environment
from thriftseg.cli import app
from thriftseg.errors import ThriftsegError
from thriftseg.pipeline.in_process import own_root
from thriftseg.project.create import create_project
from thriftseg.studies.dvc_file import require_current
from thriftseg.studies.params import STUDIES, idle_profile_note, read_params
from thriftseg.studies.template import template_root

TINY_UNET = [
    "finetune.seeds=[0]",
    "finetune.budgets=[100]",
    "finetune.dinov2.runs=none",
    *(f"finetune.unet.{setting}" for setting in ("encoder=resnet18", "steps=2", "size=32", "short_side=32")),
]
OWN_ARMS = """arms:
  mine: {encoder: test_resnet, weights: mine.pth}
  convnext: {encoder: test_convnext, weights: convnext.pth}
  vit: {encoder: test_vit, weights: vit.pth, steps: 2, size: 32, short_side: 48}"""


def field_photos(folder, count=12, side=48):
    """With lines 3 px wide."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        image = random.integers(0, 256, (16, 16, 3), np.uint8).repeat(side // 16, 0).repeat(side // 16, 1)
        mask = np.zeros((side, side), np.uint8)
        mask[np.arange(side) % 16 < 3] = 1
        Image.fromarray(image).save(folder / f"plot {number}.jpg")
        Image.fromarray(mask).save(folder / f"plot {number}_mask.png")
    return folder


@pytest.fixture
def photos(tmp_path):
    return field_photos(tmp_path / "my $(photos)")


@pytest.mark.parametrize("study", STUDIES)
def test_init_copies_a_study_and_states_disk_and_time(tmp_path, photos, study, capsys):
    create_project(tmp_path / "study", photos, study, [])
    settings = read_params(tmp_path / "study/params.yaml")
    assert (settings.study, settings.data.source, settings.data.scale) == (study, str(photos), None)
    typed = yaml.safe_load((tmp_path / "study/params.yaml").read_bytes())
    assert "null" not in yaml.safe_dump(typed | {"weights": ""})
    edited = tmp_path / "edited.yaml"
    edited.write_text((tmp_path / "study/params.yaml").read_text().replace("profile: quick", "profile: paper"))
    assert idle_profile_note(tmp_path / "study/params.yaml") is None and "changes nothing" in idle_profile_note(edited)
    with own_root(tmp_path / "study"):
        require_current(settings)
        with Repo() as repo:
            declared = {stage.addressing for stage in repo.index.stages} - {"plan", "smoke"}
        selected = {name for name, plan in settings.stages().items() if plan.kind != "skip"}
    assert selected < declared if study == "few-labels" else selected == declared
    assert " of disk and " in capsys.readouterr().err


def test_more_time_buys_more_arms_and_what_is_asked_for_stays(tmp_path, photos):
    def study(name, minutes, *settings):
        create_project(tmp_path / name, photos, "few-labels", ["finetune.dinov2.encoder=test_vit", *settings], minutes)
        return read_params(tmp_path / name / "params.yaml")

    Image.fromarray(photo(1)).save(photos / "unlabelled.jpg")
    short, long = study("short", 1), study("long", 10_000, "finetune.seeds=[5]")
    assert (list(short.arms), short.finetune.budgets, short.finetune.unet.runs) == (["linear"], [100], "none")
    assert list(long.arms) == ["linear", "self-training", "finer"]
    assert (long.finetune.seeds, long.finetune.budgets, long.finetune.unet.runs) == ([5], [25, 50, 100], "full")
    with pytest.raises(ThriftsegError, match="--minutes"):
        create_project(tmp_path / "other", photos, "scribbles", [], 5)


def test_on_a_cpu_the_pretraining_study_gives_each_seed_its_own_pretraining_and_budgets(tmp_path, photos):
    create_project(tmp_path / "study", photos, "pretraining", ["finetune.size=96"])
    study = read_params(tmp_path / "study/params.yaml")
    trainings = [plan for plan in study.stages().values() if plan.kind == "finetune" and plan.factors["init"] == "has"]
    assert {(plan.seed, plan.start_repeat) for plan in trainings} == {(seed, seed) for seed in range(5)}
    assert {plan.arm for plan in trainings} == {"has", "has-25%", "has-50%"}
    assert (study.deselected(), study.remarks(), study.finetune.size) == ([], [], 96)


def test_fine_detail_in_large_photos_gets_crops_at_a_scale_that_keeps_it(tmp_path):
    create_project(tmp_path / "study", field_photos(tmp_path / "large", side=640), "few-labels", TINY_UNET)
    assert read_params(tmp_path / "study/params.yaml").data.scale == 1


def test_init_overwrites_nothing_and_refuses_bad_data(tmp_path, photos):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(ThriftsegError, match=r"already has params\.yaml"):
        create_project(tmp_path, photos, "few-labels", [])
    with pytest.raises(ThriftsegError, match="inside the data"):
        create_project(photos / "study", photos, "few-labels", [])
    (photos / "plot 3.jpg").write_bytes(b"no image")
    with pytest.raises(ThriftsegError, match=r"plot 3\.jpg"):
        create_project(tmp_path / "study", photos, "few-labels", [])
    assert sorted(path.name for path in tmp_path.iterdir()) == [photos.name, "params.yaml"]
    assert (tmp_path / "params.yaml").read_text() == "mine"


def test_init_commits_nothing_without_an_identity_or_to_a_repository_with_a_history(
    tmp_path, photos, monkeypatch, capsys
):
    def commits(folder):
        return subprocess.run(["git", "log", "--oneline"], cwd=folder, capture_output=True, text=True).stdout.count(
            "\n"
        )

    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    create_project(tmp_path / "first", photos, "few-labels", TINY_UNET)
    assert commits(tmp_path / "first") == 0 and "git made no commit" in capsys.readouterr().err
    for name, value in user_environment().items():
        monkeypatch.setenv(name, value)
    create_project(tmp_path / "second", photos, "few-labels", TINY_UNET)
    create_project(tmp_path / "second/inner", photos, "few-labels", TINY_UNET)
    assert commits(tmp_path / "second") == 1


def test_check_takes_settings(photos):
    result = CliRunner().invoke(app, ["check", str(photos), "--json", "-S", "data.exclude=plot 1*"])
    assert (result.exit_code, json.loads(result.stdout)["labelled"]) == (0, 9)


def test_from_the_wheel_to_a_model_to_masks(tmp_path, photos):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    environment = user_environment(PYTHONPATH=str(tmp_path / "installed"))
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=template_root())
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    assert run("python", "-c", "import thriftseg; print(thriftseg.__file__)").startswith(str(tmp_path))
    run("thriftseg", "init", "study", "--data", photos, *(f"--set={setting}" for setting in TINY_UNET))
    study = tmp_path / "study"
    assert run("git", "status", "--short", cwd=study) == ""
    for name, encoder in (("mine", "test_resnet"), ("convnext", "test_convnext"), ("vit", "test_vit")):
        tensors = {f"module.encoder_q.{key}": value for key, value in timm.create_model(encoder).state_dict().items()}
        torch.save({"state_dict": tensors}, study / f"{name}.pth")
    (study / "params.yaml").write_text((study / "params.yaml").read_text().replace("arms: {}", OWN_ARMS))
    run("dvc", "exp", "run", cwd=study)
    assert list(json.loads((study / "results/summary.json").read_bytes())["arms"]) == [
        "unet",
        "mine",
        "convnext",
        "vit",
    ]
    assert (tmp_path / "study/splits.csv").read_text().count("plot") == 12
    run("thriftseg", "predict", "study/results/best", photos / "plot 0.jpg", "--out", "masks")
    with Image.open(tmp_path / "masks/plot 0.png") as mask:
        assert (mask.mode, mask.size) == ("P", (48, 48))
