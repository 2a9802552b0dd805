"""One study, changed step by step: the tests run in order, and each starts where the last one ended."""

import copy
import json
import re

import numpy as np
import pytest
from PIL import Image

from tests.projects import Project, mlflow_runs

REPORTING = {"score", "aggregate"}
FINETUNINGS = {"finetune@none-0", "finetune@cc-0", "finetune@has-0"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dvc") / "étude à faire", "skip=[imagenet, barlow, orig]")
    project.first_run = project.worked("repro")
    return project


def runs(project):
    return mlflow_runs(f"sqlite:///{project.root / 'mlflow.db'}")


def test_every_stage_runs_and_is_tracked(project):
    before = {"download", "split", "normalize", "weights@none", "weights@start", "pretrain@cc", "pretrain@has"}
    assert project.first_run == before | FINETUNINGS | REPORTING
    client, tracked = runs(project)
    by_name = {run.info.run_name: run for run in tracked}
    assert sorted(run.info.run_name for run in tracked) == sorted(project.first_run | {"plan"})
    assert {run.info.status for run in tracked} == {"FINISHED"}
    finetuning = by_name["finetune@cc-0"]
    assert finetuning.data.tags["pretraining_run"] == by_name["pretrain@cc"].info.run_id
    assert finetuning.data.tags["mlflow.source.git.commit"] == project.run("git", "rev-parse", "HEAD").strip()
    assert finetuning.data.metrics["miou/test"] == pytest.approx(project.summary()["arms"]["cc"]["miou"], abs=1e-4)
    assert {"train/images_per_second", "val/miou", "test_iou/background"} <= set(finetuning.data.metrics)
    for name, picture in (("finetune@cc-0", "validation-plain.png"), ("pretrain@cc", "samples.png")):
        assert {file.path for file in client.list_artifacts(by_name[name].info.run_id)} == {"checkpoint", picture}


def test_the_best_model_loads_from_the_registry(project):
    script = (
        "import mlflow, numpy, thriftseg; image = numpy.random.default_rng(0).integers(0, 256, (40, 50, 3), 'uint8');"
        "mask = mlflow.pyfunc.load_model('models:/thriftseg-pretraining-demo/latest').predict(image);"
        "print(mask.shape, (mask == thriftseg.load('results/best').predict(image)).all())"
    )
    assert "(40, 50) True" in project.run("python", "-c", script)


def test_a_second_repro_runs_only_plan_and_dvc_shows_the_results(project):
    assert re.findall(r"Running stage '(.+)'", project.run("dvc", "repro")) == ["plan"]
    assert re.search(r"\bcc\b.*\bhas\b", project.run("dvc", "metrics", "show"))
    project.run("dvc", "plots", "show")
    assert "val_miou" in (project.root / "dvc_plots/index.html").read_text()


def test_an_aggregate_that_fails_leaves_the_earlier_results(project):
    before = {file: file.read_bytes() for file in (project.root / "results").rglob("*") if file.is_file()}
    notes = project.root / "data/generated/packs/notes.json"
    good = notes.read_bytes()
    notes.write_text("cut sho")
    project.run("dvc", "repro", "--single-item", "aggregate", succeeds=False)
    notes.write_bytes(good)
    assert len(before) == 10 and {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("kept", [0.001, 0.5])
def test_run_mends_what_a_kill_left_of_dvcs_files_and_trains_nothing(project, kept):
    (project.root / ".dvc/tmp/rwlock").write_text("")
    lock = (project.root / "dvc.lock").read_text()
    (project.root / "dvc.lock").write_text(lock[: lock.index("md5", int(kept * len(lock))) + 2])
    project.run("dvc", "repro", succeeds=False)
    assert not re.search(r"^Stage \d.*@", project.run("thriftseg", "run"), re.MULTILINE)
    assert list(project.summary()["arms"]) == ["none", "cc", "has"]


def test_narrowing_and_widening_the_arms_trains_nothing(project):
    project.commit()
    assert project.worked("exp", "run", "-S", "pretrain.corruption=cc") == REPORTING
    assert list(project.summary()["arms"]) == ["none", "cc"]
    assert project.worked("exp", "run", "-S", "pretrain.corruption=all") <= REPORTING
    assert list(project.summary()["arms"]) == ["none", "cc", "has"]


def test_a_misspelt_key_stops_in_plan(project):
    params = project.root / "params.yaml"
    good = params.read_bytes()
    project.set("finetune.epoks=3")
    output = project.run("dvc", "repro", succeeds=False)
    params.write_bytes(good)
    assert "finetune.epoks: no such setting" in output
    assert re.findall(r"Running stage '(.+)'", output) == ["plan"]


def test_correcting_a_mask_reruns_no_pretraining_and_moves_no_image(project):
    project.set("skip=[none, imagenet, barlow, orig, has]")
    splits = (project.root / "splits.csv").read_bytes()
    year = project.images / "VOCdevkit/VOC2007"
    file = year / "SegmentationClass" / f"{(year / 'ImageSets/Segmentation/train.txt').read_text().split()[0]}.png"
    with Image.open(file) as mask:
        corrected = Image.fromarray(np.ascontiguousarray(np.array(mask)[::-1]))
        corrected.putpalette(mask.getpalette())
    corrected.save(file)
    assert project.worked("repro") == {"download", "split", "finetune@cc-0", *REPORTING}
    assert (project.root / "splits.csv").read_bytes() == splits


def test_another_seed_trains_only_its_own_models(project):
    project.set("finetune.seeds=[0, 1]")
    assert project.worked("repro") == {"finetune@cc-1", *REPORTING}
    assert len(project.summary()["arms"]["cc"]["runs"]) == 2


def test_a_temporary_experiment_and_four_queued_at_once_land_in_one_new_store(project):
    project.root = project.root.rename(project.root.with_name("plain name"))  # DVC's queue fails on accents
    project.set("finetune.seeds=[0]")
    project.run("dvc", "repro", "plan")
    test_the_best_model_loads_from_the_registry(project)
    project.commit()
    (project.root / "mlflow.db").unlink()
    for epochs in range(3, 7):
        project.run("dvc", "exp", "run", "--queue", "-n", f"queued-{epochs}", "-S", f"finetune.epochs={epochs}")
    project.run("dvc", "exp", "run", "--run-all", "--jobs", "4")
    project.run("dvc", "exp", "run", "--temp", "-n", "aside", "-S", "finetune.epochs=1")
    shown, tracked = project.run("dvc", "exp", "show", "--md"), runs(project)[1]
    for experiment in ("aside", "queued-3", "queued-4", "queued-5", "queued-6"):
        own = [run.info for run in tracked if run.data.tags.get("dvc.experiment") == experiment]
        assert [(info.run_name, info.status) for info in own if "@" in info.run_name] == [("finetune@cc-0", "FINISHED")]
        assert experiment in shown
    header = project.run("thriftseg", "experiments", "--md").splitlines()[0]
    assert [cell.strip()[:3] for cell in header.strip("|").split("|")] == ["Exp", "Sta", "cc@", "fin"]
    compared = json.loads(project.run("thriftseg", "compare", "aside", "queued-6", "--json"))
    earlier, later = compared["miou"]
    assert earlier != later and compared["difference"]["mean"] == pytest.approx(later - earlier)


def test_push_and_pull_lose_no_training_not_even_a_deselected_arms(project, tmp_path):
    project.run("dvc", "remote", "add", "-d", "store", tmp_path / "remote")
    for skipped in ("[none, imagenet, barlow, orig]", "[none, imagenet, barlow, orig, has]"):
        project.set(f"skip={skipped}")
        project.run("dvc", "repro")
        project.run("dvc", "push", "--run-cache")
    project.commit()
    project.run("git", "clone", "-q", ".", tmp_path / "clone")
    clone = copy.copy(project)
    clone.root = tmp_path / "clone"
    clone.run("dvc", "pull", "--run-cache")
    clone.set("skip=[none, imagenet, barlow, orig]")
    assert clone.worked("repro", "split") == {"split"}
    assert clone.worked("repro", "--pull") <= REPORTING
    assert list(clone.summary()["arms"]) == ["cc", "has"]
