import numpy as np
import pytest
import torch

from tests.methods.running import first_batch, run_stage, scores_of
from thriftseg.data.index import LABELLED_INDEX, PIXELS, LabelledIndex
from thriftseg.data.packs import Pack
from thriftseg.data.sampling.mixing import cutmix
from thriftseg.data.splitting.budgets import training_numbers
from thriftseg.formats.card import WEIGHTS_FILE, ModelCard
from thriftseg.formats.labels import PADDING, VOID
from thriftseg.formats.scores import Score
from thriftseg.inference.segmenter import Segmenter
from thriftseg.methods.consistency.task import _complementary_dropout
from thriftseg.methods.frozen.views import View, patch_tiles
from thriftseg.methods.frozen.windows import Windows
from thriftseg.methods.student.task import PseudoLabels, _balanced
from thriftseg.models.networks.foundation import PatchEncoder
from thriftseg.models.storage import load_model, read_tensors
from thriftseg.pipeline.finetune import Tasks
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.teach import drawn_labels
from thriftseg.runtime import workspace
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.task import Step

STUDY = "few-labels", "weights@unet", "finetune.dinov2.runs=all", "data.weak_labels=clicks"


def task_of(plan):
    return Tasks(plan, Job("", "", None, EventLog())).build()


def encoder_changed(run):
    start = read_tensors(workspace.PRETRAINED / "dinov2" / WEIGHTS_FILE)
    trained = load_model(run / "model")[1].state_dict()
    return any(not trained[name].equal(tensor) for name, tensor in start.items())


def test_budgets_are_nested(plan_of):
    index = LabelledIndex.read(LABELLED_INDEX)
    quarter, half, everything = (set(training_numbers(index, budget, 0)) for budget in (25, 50, 100))
    assert quarter < half < everything == {0, 1, 2, 3, 4}


def test_the_teacher_has_all_labels_and_a_card_names_the_images_of_its_budget(plan_of):
    assert {training.labels.budget for training in plan_of("teach").trainings} == {100}
    half, whole = (task_of(plan_of(f"dinov2@{budget}-0")).card.images for budget in (50, 100))
    assert set(half.train) < set(whole.train) and (len(half.train), len(half.val), len(half.test)) == (3, 5, 5)


def test_eight_overhead_views_are_the_eight_orientations(plan_of):
    task = task_of(plan_of("dinov2@25-0", "data.overhead=true", "finetune.dinov2.views=8"))
    image, mask = Pack(PIXELS)[0][:84, :84], np.arange(9, dtype=np.uint8).reshape(3, 3).repeat(28, 0).repeat(28, 1)
    views = [view for number in range(8) for view in task.viewer.tiles(image, mask, number)]
    assert len({(view.mask[0, 0], view.mask[0, -1]) for view in views}) == len({view.features for view in views}) == 8


def test_a_frozen_encoder_stays_as_it_is_and_its_features_are_computed_once(plan_of, monkeypatch):
    assert not encoder_changed(run_stage(plan_of("dinov2@100-0")))
    images, features = [], PatchEncoder.forward
    monkeypatch.setattr(PatchEncoder, "forward", lambda self, x: images.append(x) or features(self, x))
    task = task_of(plan_of("dinov2@50-0"))
    image = Pack(PIXELS)[LabelledIndex.read(LABELLED_INDEX).numbers("val")[0]]
    cached = task.segmenter().probabilities(image)
    assert len(images) == 1  # the probe that identifies the encoder
    torch.testing.assert_close(
        cached, Segmenter(task.card, task.network, task.device).probabilities(image), atol=0.02, rtol=0
    )


@pytest.mark.parametrize("rows", [5, 2])
def test_cached_windows_line_up_with_their_features_and_small_views_are_padded(plan_of, tmp_path, rows):
    def view(number, rows):
        np.save(file := tmp_path / f"{number}.npy", np.tile(np.arange(7, dtype=np.float16)[:, None], (rows, 1, 2)))
        mask = np.tile(np.arange(28, dtype=np.uint8) // 4, (4 * rows, 1))
        return (number, 0), View(file, np.dstack([mask] * 3).repeat(2, 0).repeat(2, 1), mask)

    windows = Windows([view(number, 5 if number else rows) for number in (3, 1, 0, 2)], 3, 4)
    for seed in range(5):
        window = windows[0, seed]
        assert window["features"].shape == (3, 3, 2) and (window["mask"][-1] == PADDING).all() == (rows < 3)
        assert (window["features"][0, :, 0] == window["mask"][0, ::4]).all()
        assert (window["image"][:, ::2, 2] == window["mask"][0]).all()
    assert len(windows.of([1, 3, 9])) == 2


def test_windows_find_a_small_class_in_a_large_view(plan_of, tmp_path):
    np.save(file := tmp_path / "features.npy", np.zeros((40, 40, 1), np.float16))
    mask = np.zeros((160, 160), np.uint8)
    mask[77, 150] = 1
    windows = Windows([((0, 0), View(file, np.dstack([mask] * 3), mask))], 4, 4)
    assert 0.15 < np.mean([windows[0, seed]["mask"].any() for seed in range(200)]) < 0.35


def test_tiles_cover_a_large_image_once():
    covered = np.zeros((100, 49), int)
    for (top, bottom), (left, right) in patch_tiles(100, 49, 48):
        assert max(bottom - top, right - left) <= 48
        covered[top:bottom, left:right] += 1
    assert (covered == 1).all()


def test_an_unfrozen_encoder_trains_on_clicks(plan_of):
    plan = plan_of("weak@50-0", "finetune.dinov2.frozen=false")
    assert Score.read(scores_of(plan) / "plain.json").factors == {"model": "dinov2", "supervision": "weak", "labels": 3}
    assert encoder_changed(plan.out)


@pytest.mark.parametrize("model", ["unet", "dinov2"])
def test_the_best_model_teaches_a_student_its_confident_pixels(plan_of, model):
    few = "finetune.dinov2.runs=single", "finetune.consistency.runs=none", f"student.model={model}"
    teach = plan_of("teach", *few, "student.confidence=0.25", "student.pool_images=9")
    for stage in ("dinov2@100-0", "weak@100-0", "unet@100-0"):
        if not plan_of(stage).out.exists():
            run_stage(plan_of(stage))
    run_stage(teach)
    scores = {plan.out.name: Score.read(scores_of(plan) / "plain.json").val.miou() for plan in teach.trainings}
    assert PseudoLabels.read(teach.out / "index.json").teacher == max(scores, key=scores.get)
    masks = Pack(teach.out / "masks")
    assert len(masks) == 9
    assert 0 < np.mean([np.mean(masks[number] == VOID) for number in range(9)]) < 1
    assert len(task_of(plan_of("student@0", *few)).training_samples) >= 9 + 4
    assert ModelCard.read(run_stage(plan_of("student@0", *few)) / "model/model.json").origin.arm == "student"


def test_images_of_rare_classes_are_shown_more_often():
    assert np.bincount(_balanced([[0, 1]] * 36 + [[0, 2]] * 4)).tolist() == [1] * 36 + [3] * 4


def test_consistency_learns_from_confident_pixels_and_its_teacher_trails_the_student(plan_of):
    task = task_of(plan_of("consistency@100-0", "finetune.consistency.confidence=0.01"))
    batch = first_batch(task.training_samples)
    losses = task(batch, Step())
    assert losses["confident_share"] == 1 and losses["unsupervised"] > 0
    losses["loss"].backward()
    assert task.student.head.weight.grad.any() and task.network.head.weight.grad is None
    before = task.network.head.bias.clone()
    task.student.head.bias.data += 1
    task.after_step(Step(number=10_000))
    assert (task.network.head.bias - before).tolist() == pytest.approx([0.004] * len(before), rel=1e-2)
    task.method = task.method.model_copy(update={"confidence": 0.999})
    assert task(batch, Step())["unsupervised"] == 0


def test_cutmix_moves_labels_with_pixels_and_dropout_is_complementary():
    seeds = torch.arange(40)
    labels = seeds.byte()[:, None, None].expand(-1, 32, 32)
    images, mixed = cutmix(labels[..., None].expand(-1, -1, -1, 3), labels, seeds, 0)
    assert images[..., 0].equal(mixed)
    assert 10 < (mixed != labels).flatten(1).any(1).sum() < 30
    first, second = _complementary_dropout(seeds, 16).chunk(2)
    assert (first + second == 2).all() and set(first.unique().tolist()) == {0, 1, 2}


def test_a_teachers_doubt_shows_as_a_mixture_of_labels():
    probabilities = torch.tensor([[0.6, 0.98, 0.34], [0.3, 0.01, 0.33], [0.1, 0.01, 0.33]])[..., None]
    doubtful, sure, unknown = drawn_labels(probabilities.expand(-1, -1, 5000), 0.4, 0)
    assert np.bincount(doubtful) / 5000 == pytest.approx(np.array([36, 9, 1]) / 46, abs=0.02)
    assert (sure == 0).mean() > 0.998 and (unknown == 255).all()
