"""Through DVC and torchrun: four CPU ranks stand in for four GPUs, and two cores take a training each."""

from collections import Counter

import safetensors.torch
import timm

from tests.projects import Project, mlflow_runs

FOUR = {"THRIFTSEG_RANKS": "4", "OMP_NUM_THREADS": "1"}
TWO_CORES, ONE = {"OMP_NUM_THREADS": "2"}, {"OMP_NUM_THREADS": "1"}


def outcome(project):
    generated = project.root / "data/generated"
    files = [*generated.glob("*/*/**/weights.safetensors"), *generated.glob("scored/**/scores/*.json")]
    runs = mlflow_runs(f"sqlite:///{project.root / 'mlflow.db'}")[1]
    tracked = Counter((run.info.run_name, run.info.status, run.data.metrics.get("miou/test")) for run in runs)
    return {str(file.relative_to(generated)): hash(file.read_bytes()) for file in files}, tracked


def test_small_trainings_run_side_by_side_and_keep_their_results_stages_and_runs(tmp_path):
    arms = "skip=[imagenet, barlow, orig]", "finetune.seeds=[0, 1]"
    one, four = Project(tmp_path / "1/study", *arms), Project(tmp_path / "4/study", *arms)
    four.set(f"data.source={one.images}")
    one.run("dvc", "repro", **ONE)
    said = four.run("dvc", "repro", **FOUR)
    files, tracked = outcome(one)
    assert outcome(four) == (files, tracked)
    assert sum("scores" in file for file in files) == 6 and sum(score is not None for *_, score in tracked) == 6
    assert "Beside it" in said
    assert not list(four.root.glob(".thriftseg/ahead/*"))
    assert not four.worked("repro")

    # What ran ahead under settings that have since changed is never used.
    four.set("finetune.learning_rate=0.02")
    four.run("dvc", "repro", "finetune@cc-0", **TWO_CORES)
    assert len(list(four.root.glob(".thriftseg/ahead/*"))) == 1
    for project, variables in ((one, ONE), (four, TWO_CORES)):
        project.set("finetune.learning_rate=0.03")
        project.run("dvc", "repro", **variables)
    assert outcome(four)[0] == outcome(one)[0] != files


def test_features_teaching_and_scoring_are_shared_out_and_give_the_same(tmp_path):
    files = {"unet": tmp_path / "resnet18.safetensors", "dinov2": tmp_path / "test_vit.safetensors"}
    for file in files.values():
        safetensors.torch.save_file(timm.create_model(file.stem).state_dict(), file)
    settings = [
        *("finetune.unet.runs=none", "finetune.consistency.runs=none", "finetune.dinov2.encoder=test_vit"),
        *("finetune.seeds=[0, 1]", "finetune.dinov2.runs=all", "finetune.budgets=[100]", "student.confidence=0.1"),
        *(f"weights.files.{arm}={file}" for arm, file in files.items()),
        "finetune.unet.encoder=resnet18",
    ]
    outcomes = []
    for name, variables in (("1", ONE), ("4", FOUR)):
        project = Project(tmp_path / name / "study", study="few-labels")
        project.set(*settings, f"data.source={tmp_path / '1/images'}")
        project.run("dvc", "repro", **variables)
        outcomes.append(outcome(project))
        assert "student" in project.summary()["arms"]
    assert outcomes[0] == outcomes[1]

    encoders = list(project.root.glob("data/generated/runs/dinov2-*/model/encoder.safetensors"))
    assert len(encoders) == 2 and len({file.read_bytes() for file in encoders}) == 1
    assert not list(project.root.glob("mlartifacts/**/encoder.safetensors"))
