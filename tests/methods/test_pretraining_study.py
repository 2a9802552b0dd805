import numpy as np
import pytest
import torch
from timm.data import IMAGENET_DEFAULT_MEAN

import thriftseg
from tests.methods.running import first_batch, run_stage, scores_of
from thriftseg.data.index import LABELLED_INDEX, PIXELS, POOL_PIXELS, LabelledIndex, pool
from thriftseg.data.packs import Pack
from thriftseg.data.statistics import colour_statistics
from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE, ModelCard, Normalisation, PretrainedCard
from thriftseg.formats.scores import Score, pixel_counts
from thriftseg.losses.ms_ssim import ms_ssim
from thriftseg.methods.reconstruction import task as reconstruction
from thriftseg.models.storage import read_tensors
from thriftseg.pipeline import finetune, pretrain
from thriftseg.pipeline.job import Job
from thriftseg.runtime import workspace
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.task import Step

STUDY = "pretraining", "weights@start", "pretrain.start=imagenet", "encoder=resnet18"


def from_scratch(plan):
    return plan.model_copy(update={"start": workspace.PRETRAINED / "none"})


def test_normalisation_comes_from_the_training_split_alone(plan_of):
    train, val = (colour_statistics(pool(split)) for split in ("train", "val"))
    assert Normalisation.read(workspace.NORMALISATION) == train != val


def test_no_labelled_image_is_in_the_pool(plan_of):
    names = Pack(PIXELS).index.names + Pack(POOL_PIXELS).index.names
    assert len(names) == len(set(names)) == 40


@pytest.mark.parametrize("arm", ["orig", "cc", "has"])
def test_reconstruction_is_validated_on_a_fixed_corruption(plan_of, arm):
    task = pretrain.build_task(from_scratch(plan_of(f"pretrain@{arm}")))
    seen = []
    task.network.encoder.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    for _ in range(2):
        task.eval().validation_sums(first_batch(task.validation_samples, 3))
    assert seen[0].equal(seen[1])
    assert 0.25 < (seen[0].abs() < 0.02).float().mean() < 0.8  # the mean colour in 8 bits, normalised


def test_ms_ssim_is_given_values_on_the_scale_that_it_assumes(plan_of, monkeypatch):
    given = []
    monkeypatch.setattr(reconstruction, "ms_ssim", lambda *images: given.extend(images) or ms_ssim(*images))
    task = pretrain.build_task(from_scratch(plan_of("pretrain@cc")))
    batch = first_batch(task.training_samples)
    task(batch, Step())
    assert (given[1] * 255).round().byte().equal(batch["image"].permute(0, 3, 1, 2))
    assert given[0].mean().item() == pytest.approx(given[1].mean().item(), abs=0.2)


@pytest.mark.parametrize("hidden_only", [False, True])
def test_the_loss_can_count_hidden_values_only(plan_of, hidden_only):
    task = pretrain.build_task(plan_of("pretrain@has", f"pretrain.reconstruction.hidden_only={hidden_only}"))
    truth, hidden = torch.rand(2, 3, 32, 32), torch.rand(2, 3, 32, 32) < 0.5
    task._restore = lambda batch: (truth, None, hidden, torch.where(hidden, truth, 1 - truth))
    assert (task({}, Step())["loss"] < 1e-4) == hidden_only


@pytest.mark.parametrize("cutout", [False, True])
def test_barlow_twins_can_see_cutouts(plan_of, cutout):
    task = pretrain.build_task(from_scratch(plan_of("pretrain@barlow", f"pretrain.barlow.cutout={cutout}")))
    views = task._views(first_batch(task.training_samples))
    fill = (255 * task.normalise.mean).round()
    assert [bool((view == fill).float().mean() > 0.25) for view in views] == [cutout] * 2


def test_pretraining_can_start_from_imagenet_and_use_a_fraction_of_the_pool(plan_of):
    whole, half = (pretrain.build_task(plan_of("pretrain@cc", f"pretrain.pool_fraction={f}")) for f in (1, 0.5))
    assert len(half.training_samples) == (len(whole.training_samples) + 1) // 2
    published = read_tensors(workspace.PRETRAINED / "imagenet" / WEIGHTS_FILE)
    assert all(half.network.state_dict()[name].equal(tensor) for name, tensor in published.items())
    assert half.normalise.mean.tolist() == pytest.approx(IMAGENET_DEFAULT_MEAN)
    assert plan_of("finetune@cc-0").recipe.encoder_rate == plan_of("finetune@imagenet-0").recipe.encoder_rate


@pytest.mark.parametrize(("arm", "parts"), [("has", {"encoder", "decoder"}), ("barlow", {"encoder"})])
def test_exactly_the_published_parts_are_handed_on(plan_of, arm, parts):
    handed_on = read_tensors(run_stage(from_scratch(plan_of(f"pretrain@{arm}"))) / WEIGHTS_FILE)
    state = finetune.Tasks(plan_of(f"finetune@{arm}-0"), Job("", "", None, EventLog())).build().network.state_dict()
    assert set(handed_on) == {name for name in state if name.split(".")[0] in parts}
    assert all(state[name].equal(tensor) for name, tensor in handed_on.items())


def test_a_model_carries_its_weights_normalisation_has_no_void_class_and_earns_its_recorded_score(plan_of):
    out = run_stage(plan_of("finetune@imagenet-0"))
    card = ModelCard.read(out / "model" / CARD_FILE)
    assert card.normalisation.mean == IMAGENET_DEFAULT_MEAN
    assert PretrainedCard.read(workspace.PRETRAINED / "none" / CARD_FILE).normalisation != card.normalisation
    model = thriftseg.load(out / "model")
    test = LabelledIndex.read(LABELLED_INDEX).held_out("test")
    images, masks = ([test[n, 0][kind] for n in range(len(test))] for kind in ("image", "mask"))
    assert len(model.probabilities(images[0])) == len(card.classes) == 6
    counts = np.stack([pixel_counts(masks[n], model.predict(images[n]), 6) for n in range(len(images))])
    recorded = Score.read(scores_of(plan_of("finetune@imagenet-0")) / "plain.json").test.array()
    assert (recorded[:, 1] == counts[:, 1]).all()
    assert np.abs(recorded - counts).sum() < 0.05 * counts.sum()  # a loaded model folds its batch norms


@torch.no_grad()
def test_large_crops_are_validated_by_the_reference_ms_ssim_which_agrees_with_ours(plan_of):
    task = pretrain.build_task(plan_of("pretrain@cc", "pretrain.reconstruction.size=176")).eval()
    batch = first_batch(task.validation_samples, 2)
    reference = task.metrics(task.validation_sums(batch))["ms_ssim"]
    assert reference == pytest.approx(task(batch, Step())["ms_ssim"].item(), abs=0.01)
