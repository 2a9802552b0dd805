import numpy as np
import pytest
import torch
from PIL import Image

import thriftseg
from tests.data.drawn_data import photo, regions, save
from tests.methods.conftest import tiny
from tests.methods.running import first_batch, run_stage, scores_of
from thriftseg.data.index import LABELLED_INDEX, WEAK_MASKS, LabelledIndex
from thriftseg.data.packs import Pack
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE, Origin, PretrainedCard
from thriftseg.formats.labels import PADDING, VOID
from thriftseg.formats.scores import Score, pixel_counts
from thriftseg.models.storage import read_tensors, save_weights
from thriftseg.pipeline.finetune import Tasks
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.pipeline.job import Job
from thriftseg.runtime import workspace
from thriftseg.studies.params import settings_from
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.task import Step

STUDY = "scribbles", "weights@resnet18", "network=deeplab"


def task_of(plan):
    return Tasks(plan, Job("", "", None, EventLog())).build()


def test_weak_arms_see_only_scribbles_and_train_as_long_as_the_others(plan_of):
    plans = [plan_of(f"finetune@resnet18-{supervision}-0") for supervision in ("pce", "pce_crf", "full")]
    assert plans[0].recipe == plans[1].recipe == plans[2].recipe
    pce, _, full = (first_batch(task_of(plan).training_samples)["mask"] for plan in plans)
    assert 0 < (pce < PADDING).sum() < 0.4 * (full < PADDING).sum()


def test_the_crf_loss_joins_later_is_positive_and_works_without_any_label(plan_of):
    task = task_of(plan_of("finetune@resnet18-pce_crf-0"))
    batch = first_batch(task.training_samples)
    batch["mask"] = torch.full_like(batch["mask"], VOID)
    early, late = (task(batch, Step(progress=progress)) for progress in (0.1, 0.9))
    assert early["loss"] == 0 and "crf" not in early
    assert 0 < late["crf"] < 1
    late["loss"].backward()
    assert task.network.head.branches[0].weight.grad.abs().sum() > 0


def test_the_head_learns_ten_times_as_fast_at_each_encoders_published_rate(plan_of):
    for encoder, rate, batch_size in (("resnet50", 0.001, 6), ("rotnet", 0.007, 8)):
        study = settings_from({"study": "scribbles", "profile": "paper", "finetune": {"seeds": [0]}})
        recipe = study.stages()[f"finetune@{encoder}-pce-0"].recipe
        assert (recipe.encoder_rate, recipe.learning_rate, recipe.batch_size) == pytest.approx(
            (rate, 10 * rate, batch_size)
        )


def test_an_encoder_from_the_first_study_is_an_arm_and_the_unet_trains_on_scribbles(plan_of, tmp_path):
    start = workspace.PRETRAINED / "resnet18"
    card = PretrainedCard.read(start / CARD_FILE).model_copy(update={"origin": Origin(arm="barlow")})
    save_weights(tmp_path, card, read_tensors(start / WEIGHTS_FILE))
    own = "encoders=own", f"weights.files.own={tmp_path}", "network=unet"
    run_stage(plan_of("weights@own", *own))
    out = scores_of(plan_of("finetune@own-pce_crf-0", *own), postprocess=True)
    assert [Score.read(out / name).factors for name in ("plain.json", "crf.json")] == [
        {"encoder": "own", "supervision": "pce_crf", "postprocessing": after} for after in ("none", "crf")
    ]


def test_training_subsets_are_seeded_nested_and_no_larger_than_the_split(plan_of):
    def subset(images):
        run_stage(plan_of("split", f"data.train_images={images}"))
        index, weak = LabelledIndex.read(LABELLED_INDEX), Pack(WEAK_MASKS)
        assert [number for number in range(len(weak)) if weak[number].size] == index.numbers("train")
        return {index.images[number].name for number in index.numbers("train")}

    assert subset(2) == subset(2) < subset(3) < subset("all")
    with pytest.raises(ThriftsegError, match=r"train_images is 6, but there are only 5"):
        subset(6)


def test_scores_are_those_of_predict_on_the_users_files(tmp_path):
    """With images that are stored shrunken, and have 12 bits."""
    photos = tmp_path / "photos"
    for number in range(8):
        save(photos / f"images/{number}.png", (photo(number)[..., 0] // 2 + regions() * 60).astype(np.uint16) * 16)
        save(photos / f"masks/{number}.png", regions())
    (tmp_path / "study").mkdir()
    with own_root(tmp_path / "study"):
        study = tiny("scribbles", f"data.source={photos}", "data.scale=0.5", "supervision=full")
        run_study(study, until="score")
        run = (workspace.RUNS / "resnet18-full-0").resolve()
        scores = workspace.scored(workspace.RUNS / run.name).resolve()
    model = thriftseg.load(run / "model")
    assert model.card.value_ranges.integer == (0, 4095)
    for variant in ("plain", "crf"):
        scored = Score.read(scores / f"scores/{variant}.json").test
        masks = [model.predict(Image.open(photos / name), crf=variant == "crf") for name in scored.names]
        assert [pixel_counts(regions(), mask, 3).tolist() for mask in masks] == scored.counts
