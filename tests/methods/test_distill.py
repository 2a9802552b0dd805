import numpy as np
import pytest
import torch

from tests.methods.running import run_stage
from thriftseg.data.sampling.augment import resized_crops
from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE, PretrainedCard, repeat_folder
from thriftseg.formats.scores import HISTORY_FILE, History
from thriftseg.methods.distill.task import WithFeatures
from thriftseg.models.storage import read_tensors
from thriftseg.pipeline import finetune
from thriftseg.pipeline.job import Job
from thriftseg.studies.outlook import outlook
from thriftseg.studies.params import settings_from
from thriftseg.studies.plans import Skip
from thriftseg.tracking.event_log import EventLog

STUDY = "pretraining", "weights@start", "pretrain.distill.enabled=true"
DINOV2 = "pretrain.distill.teacher=vit_small_patch14_dinov2", "pretrain.distill.teacher_side=56"


class Images(list):
    def __getitem__(self, key):
        return {"image": super().__getitem__(key[0])}


@pytest.mark.parametrize("overhead", [False, True])
def test_a_crops_features_lie_where_its_pixels_do(tmp_path, overhead):
    down, across = np.indices((120, 200))
    image = np.dstack([2 * down, across, across]).astype(np.uint8)
    np.save(tmp_path / "features.npy", image.reshape(12, 10, 20, 10, 3).mean((1, 3)).astype(np.float16))
    augmentation = resized_crops(64, overhead)
    augmentation._transforms = augmentation._transforms[:2]  # without the change of colours
    samples = WithFeatures(Images([image]), [tmp_path / "features.npy"], augmentation, 8)
    for seed in range(20):
        sample = samples[0, seed]
        assert np.abs(sample["image"].reshape(8, 8, 8, 8, 3).mean((1, 3)) - sample["features"]).mean() < 2


def test_the_unet_nears_its_teacher_and_each_seed_starts_from_its_own_repeat(plan_of):
    settings = *DINOV2, "pretrain.distill.steps=12", "pretrain.repeats=2", "finetune.seeds=[0,1,2]"
    out = run_stage(plan_of("pretrain@distill", *settings))
    losses = [loss for _, loss in History.read(out / HISTORY_FILE).curves["train/loss"]]
    assert np.mean(losses[-3:]) < losses[0] - 0.02
    assert PretrainedCard.read(repeat_folder(out, 1) / CARD_FILE).origin.seed == 1
    repeats = [read_tensors(repeat_folder(out, repeat) / WEIGHTS_FILE) for repeat in (0, 1)]
    for seed, own in enumerate([0, 1, 0]):
        tasks = finetune.Tasks(plan_of(f"finetune@distill-{seed}", *settings), Job("", "", None, EventLog()))
        state = tasks.build().network.state_dict()
        assert set(repeats[own]) == {name for name in state if not name.startswith("head.")}
        same = [all(torch.equal(state[name], tensor) for name, tensor in each.items()) for each in repeats]
        assert same == [own == 0, own == 1]


def test_a_smaller_budget_trains_for_as_many_steps(plan_of):
    settings = "finetune.budgets=[50,100]", "finetune.batch_size=2"
    assert isinstance(plan_of("budget@none-100-0", *settings), Skip)
    runs = [run_stage(plan_of(stage, *settings)) for stage in ("finetune@none-0", "budget@none-50-0")]
    assert [History.read(run / HISTORY_FILE).curves["train/loss"][-1][0] for run in runs] == [4, 4]


@pytest.mark.parametrize(("profile", "runs"), [("quick", True), ("paper", False)])
def test_it_is_no_part_of_the_published_study(profile, runs):
    study = settings_from({"study": "pretraining", "profile": profile})
    assert isinstance(study.stages()["pretrain@distill"], Skip) != runs
    assert "distill" not in study.deselected()


@pytest.mark.parametrize(
    ("profile", "classes", "hopeless"), [("quick", 21, True), ("quick", 2, False), ("paper", 21, False)]
)
def test_a_study_that_cannot_answer_says_so_beforehand(profile, classes, hopeless):
    typed = {"study": "pretraining", "profile": profile, "skip": [], "pretrain": {"corruption": "all"}}
    said = outlook(settings_from(typed).stages(), classes, {"quick": 209, "paper": 1358}[profile])
    assert (said or "").startswith("This study is too short to tell none, barlow, orig, cc, has apart") == hopeless
