import numpy as np
import pytest
import torch
from timm.data import IMAGENET_DEFAULT_MEAN

import thriftseg
from tests.tasks.running import first_batch, run_stage
from thriftseg import workspace
from thriftseg.data.packs import Pack
from thriftseg.data.statistics import colour_statistics
from thriftseg.losses.ms_ssim import ms_ssim
from thriftseg.models.card import CARD_FILE, WEIGHTS_FILE, ModelCard, Normalisation, PretrainedCard
from thriftseg.models.storage import read_tensors
from thriftseg.pipeline import finetune, pretrain
from thriftseg.pipeline.job import Job
from thriftseg.scores import Score, pixel_counts
from thriftseg.tasks import reconstruction
from thriftseg.tasks.task import Step
from thriftseg.tracking.journal import Journal

STUDY = "pretraining", "weights@start", "pretrain.start=imagenet"
RANDOM = "pretrain.start=random"


def test_normalisation_comes_from_the_training_split_alone(plan_of):
    train, val = (colour_statistics(Pack(workspace.PACKS / "pool" / split)) for split in ("train", "val"))
    assert Normalisation.read(workspace.NORMALISATION) == train != val


def test_no_labelled_image_is_in_the_pool(plan_of):
    packs = [Pack(file) for file in workspace.PACKS.glob("[pi]*/*.json") if "files" not in file.name]
    names = [name for pack in packs for name in pack.index.names]
    assert len(packs) == 6
    assert len(names) == len(set(names)) == 40


@pytest.mark.parametrize("arm", ["orig", "cc", "has"])
def test_reconstruction_is_validated_on_a_fixed_corruption(plan_of, arm):
    task = pretrain.build_task(plan_of(f"pretrain@{arm}", RANDOM))
    seen = []
    task.network.encoder.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    for _ in range(2):
        task.eval().tally(first_batch(task.validation_samples))
    assert seen[0].equal(seen[1])
    assert 0.25 < (seen[0].abs() < 0.01).float().mean() < 0.8  # the mean colour, normalised


def test_ms_ssim_is_given_values_on_the_scale_that_it_assumes(plan_of, monkeypatch):
    given = []
    monkeypatch.setattr(reconstruction, "ms_ssim", lambda *images: given.extend(images) or ms_ssim(*images))
    task = pretrain.build_task(plan_of("pretrain@cc", RANDOM))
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
    task = pretrain.build_task(plan_of("pretrain@barlow", RANDOM, f"pretrain.barlow.cutout={cutout}"))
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
    handed_on = read_tensors(run_stage(plan_of(f"pretrain@{arm}", RANDOM)) / WEIGHTS_FILE)
    state = finetune.build_task(plan_of(f"finetune@{arm}-0"), Job("", "", None, Journal())).network.state_dict()
    assert set(handed_on) == {name for name in state if name.split(".")[0] in parts}
    assert all(state[name].equal(tensor) for name, tensor in handed_on.items())


def test_a_model_carries_its_weights_normalisation_has_no_void_class_and_earns_its_recorded_score(plan_of):
    out = run_stage(plan_of("finetune@imagenet-0"))
    card = ModelCard.read(out / "model" / CARD_FILE)
    assert card.normalisation.mean == IMAGENET_DEFAULT_MEAN
    assert PretrainedCard.read(workspace.PRETRAINED / "none" / CARD_FILE).normalisation != card.normalisation
    model = thriftseg.load(out / "model")
    images, masks = (Pack(workspace.PACKS / kind / "test") for kind in ("images", "masks"))
    assert len(model.probabilities(images[0])) == len(card.classes) == 6
    counts = np.stack([pixel_counts(masks[n], model.predict(images[n]), 6) for n in range(len(images))])
    recorded = Score.read(out / "scores/plain.json").test.array()
    assert (recorded[:, 1] == counts[:, 1]).all()
    assert np.abs(recorded - counts).sum() < 0.05 * counts.sum()  # a loaded model folds its batch norms
