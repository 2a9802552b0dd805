"""The few-labels study on data that gives no splits."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import thriftseg
from tests.data.drawn_data import photo, regions, save
from tests.methods.conftest import tiny
from tests.methods.running import first_batch, run_stage
from thriftseg.data.index import LABELLED_INDEX, LabelledIndex
from thriftseg.formats.labels import VOID
from thriftseg.formats.scores import fold_file
from thriftseg.methods.student.task import PSEUDO_INDEX, PseudoLabels, pseudo_folder
from thriftseg.pipeline import finetune
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.scorer import Scorer
from thriftseg.runtime import workspace
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.task import Step

LABELLED = 9
SELF_TRAINING = "arm@taught-100-0"


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    root = tmp_path_factory.mktemp("folded")
    for number in range(LABELLED + 9):
        mask = np.roll(regions(), 2 * number, 1)
        save(root / f"photos/images/p{number}_a.png", photo(number) // 2 + 100 * np.eye(3, dtype=np.uint8)[mask])
        if number < LABELLED:
            save(root / f"photos/masks/p{number}_a.png", mask)
    save(root / "photos/images/p0_b.png", photo(99))
    torch.manual_seed(0)
    for name in ("test_vit", "test_resnet"):
        safetensors.torch.save_file(timm.create_model(name).state_dict(), root / f"{name}.safetensors")
    study = tiny(
        "few-labels",
        *(
            f"data.source={root / 'photos'}",
            "data.folds=3",
            r"data.group_by=^(p\d+)_",
            "finetune.consistency.runs=none",
        ),
        *("finetune.dinov2.encoder=test_vit", f"weights.files.dinov2={root / 'test_vit.safetensors'}"),
        *("finetune.unet.encoder=test_resnet", f"weights.files.unet={root / 'test_resnet.safetensors'}"),
        *(
            "finetune.dinov2.steps=12",
            "finetune.unet.steps=8",
            "arms.linear.decoder=linear",
            "arms.finer={network: foundation, magnify: 1.5}",
        ),
        *("arms.taught.method=self_training", "arms.taught.confidence=0.01"),
    )
    (root / "study").mkdir()
    with own_root(root / "study"):
        run_study(study)
        yield study.stages()


def tasks_of(plan):
    return finetune.Tasks(plan, Job("", "", None, EventLog()))


def test_the_model_that_is_handed_over_had_every_label_and_every_label_scored_it(plans):
    summary = json.loads((workspace.RESULTS / "summary.json").read_bytes())
    assert (summary["folds"], summary["test_images"], summary["best"]["labels"]) == (3, LABELLED, LABELLED)
    assert summary["baseline"] == "linear" and len(summary["arms"]) == 6
    assert summary["expected"]["miou"] <= summary["arms"][summary["best"]["arm"]]["miou"] + 1e-9
    images = thriftseg.load(workspace.RESULTS / "best").card.images
    assert (len(images.train), images.val, images.test) == (LABELLED, [], [])
    assert "The worst images" in (workspace.RESULTS / "report.html").read_text()


@pytest.mark.parametrize("stage", ["dinov2@100-0", "unet@100-0"])
def test_an_image_is_scored_by_its_folds_model(plans, stage, tmp_path):
    index, plan = LabelledIndex.read(LABELLED_INDEX), plans[stage].model_copy(update={"out": tmp_path / "run"})
    shutil.copytree(plans[stage].out, plan.out)
    for fold in range(3):  # each fold's model then predicts the class of its own number
        tensors = safetensors.torch.load(fold_file(plan.out, fold).read_bytes())
        safetensors.torch.save_file(tensors | {"head.bias": 1000 * torch.eye(3)[fold]}, fold_file(plan.out, fold))
    scorer = Scorer(plan)
    final = scorer.network.head.bias.clone()
    scored = scorer.count("test")
    predicted = dict(zip(scored.names, scored.array()[:, 2].argmax(1).tolist(), strict=True))
    assert predicted == {index.images[n].name: number for number, fold in enumerate(index.folds) for n in fold.held_out}
    assert scorer.network.head.bias.equal(final)


def test_no_fold_is_taught_by_its_held_out_images_or_their_group(plans):
    index, tasks = LabelledIndex.read(LABELLED_INDEX), tasks_of(plans[SELF_TRAINING])
    (kin,) = (number for fold in index.folds for number in fold.barred_pool)
    for number, fold in enumerate(index.folds):
        samples = tasks.build(number).training_samples
        labelled, pool = ({view.place[0] for view in part._views} for part in (samples.labelled, samples.pool))
        assert labelled == set(range(LABELLED)) - set(fold.held_out)
        taught = PseudoLabels.read(pseudo_folder(number) / PSEUDO_INDEX).numbers
        assert (kin in pool) == (kin in taught) == (0 not in fold.held_out)
    assert kin in {view.place[0] for view in tasks.build().training_samples.pool._views}


def test_self_training_starts_late_and_learns_only_confident_pixels(plans):
    task = tasks_of(plans[SELF_TRAINING]).build().eval()
    batch = first_batch(task.training_samples)
    labelled = {name: part for name, part in batch.items() if not name.startswith("pool_")}
    assert task(batch, Step(progress=0.1))["loss"] == task(labelled, Step())["loss"] != task(batch, Step())["loss"]
    task.method = task.method.model_copy(update={"confidence": 1})
    assert (task._labels({name: batch[f"pool_{name}"] for name in labelled}) == VOID).all()
    task.network.head.bias.data += 1
    task.after_step(Step(number=1000))
    torch.testing.assert_close(task.network.head.bias - task.teacher.head.bias, torch.full((3,), 0.98))


def test_an_interruption_loses_no_finished_fold_and_changes_no_bit(plans, monkeypatch):
    plan, trained, labels = plans[SELF_TRAINING], finetune.trained, []

    def weights():
        return {file: file.read_bytes() for file in plan.out.rglob("*.safetensors")}

    def interrupted(plan, job, *rest):
        labels.append(job.stage)
        if len(labels) == 3:
            raise KeyboardInterrupt
        return trained(plan, job, *rest)

    before = weights()
    for file in before:
        file.unlink()
    for module in ("finetune", "training"):
        monkeypatch.setattr(f"thriftseg.pipeline.{module}.trained", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_stage(plan)
    run_stage(plan)
    assert labels == [*(f"stage, fold {fold}" for fold in (1, 2, 3, 3)), "stage"] and weights() == before
