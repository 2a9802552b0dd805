from pathlib import Path

import pytest

from tests.studies.test_plan import root, settings  # noqa: F401
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Normalisation, Origin, PretrainedCard
from thriftseg.runtime import workspace
from thriftseg.studies.params import STUDIES


def selected(study, *assignments):
    plans = settings("finetune.seeds=[0]", *assignments, study=study).stages()
    return {name: plan for name, plan in plans.items() if plan.kind not in ("skip", "score", "aggregate", "teach")}


@pytest.mark.parametrize(
    ("study", "trainings"),
    [
        ("pretraining", ["arm@mine-0"]),
        ("scribbles", ["arm@mine-pce-0", "arm@mine-pce_crf-0", "arm@mine-full-0"]),
        ("few-labels", ["arm@mine-100-0"]),
    ],
)
def test_an_arm_takes_the_studys_settings_and_changes_no_other_stage(study, trainings):
    before, after = selected(study), selected(study, "arms.mine={encoder: convnext_tiny, learning_rate: 1e-5}")
    assert [name for name, plan in after.items() if before.get(name) != plan] == ["arm_weights@mine", *trainings]
    plan = after[trainings[0]]
    assert (plan.architecture.encoder, plan.recipe.learning_rate, plan.recipe.size) == ("convnext_tiny", 1e-5, 64)


@pytest.mark.parametrize(
    ("arm", "like"),
    [
        ("{}", "unet"),
        ("{encoder: vit_small_patch14_dinov2}", "dinov2"),
        ("{decoder: blend, supervision: pce_crf}", "weak"),
        ("{method: consistency}", "consistency"),
    ],
)
def test_the_default_arms_can_be_written_as_the_users_are(arm, like):
    plans = selected("few-labels", f"arms.mine={arm}", "data.weak_labels=clicks", "finetune.consistency.runs=full")
    mine, theirs = (
        plans[f"{name}100-0"].model_dump(exclude={"out", "inputs", "start", "arm", "factors"})
        for name in ("arm@mine-", f"{like}@")
    )
    assert mine == theirs


def test_an_arm_can_pretrain_with_settings_of_its_own():
    plans = selected("pretraining", "arms.mine={method: barlow, encoder: resnet50, pretrain: {projector: [8]}}")
    mine = plans["arm_pretrain@mine"]
    assert (mine.recipe, mine.method.projector) == (plans["pretrain@barlow"].recipe, [8])
    assert plans["arm_weights@mine"].random and plans["arm@mine-0"].start == mine.out


def test_an_arm_follows_only_the_packs_that_it_reads():
    plans = selected(
        "few-labels", "arms={a: {}, b: {method: consistency, supervision: pce}}", "data.weak_labels=clicks"
    )
    assert [plans[f"arm_weights@{name}"].stamped for name in "ab"] == [[], [workspace.POOL, workspace.WEAK_LABELS]]
    assert not set(plans["arm@a-100-0"].inputs) & {workspace.POOL, workspace.WEAK_LABELS}


@pytest.mark.parametrize("study", STUDIES)
def test_a_pretrainings_folder_brings_its_encoder(study):
    colours = Normalisation(mean=(0, 0, 0), std=(1, 1, 1))
    PretrainedCard(encoder="resnet50", parts=[], normalisation=colours, origin=Origin(arm="")).write(
        Path("earlier/model.json")
    )
    assert selected(study, "arms.mine.weights=earlier")["arm_weights@mine"].weights == "resnet50.tv_in1k"


@pytest.mark.parametrize(
    ("study", "assignment", "message"),
    [
        ("few-labels", "arms.a={encodr: resnet50}", r"arms\.a\.encodr: no such setting; did you mean encoder"),
        ("few-labels", "arms.a={encoder: resnet51}", r"arms\.a\.encoder: .*resnet51"),
        ("few-labels", "arms.a={method: moco}", r"arms\.a\.method: 'moco' is not one of supervised"),
        ("few-labels", "arms.a={method: [1]}", r"arms\.a\.method"),
        ("few-labels", "arms.a={method: barlow}", "only the study `pretraining`"),
        ("few-labels", "arms.a={method: student}", "pseudo-labels"),
        ("few-labels", "arms.a={method: frozen, encoder: resnet50}", "needs `network: foundation`"),
        ("few-labels", "arms.a={network: foundation, encoder: resnet50}", "plain vision transformer"),
        ("few-labels", "arms.a={supervision: pce}", r"needs data\.weak_labels"),
        ("few-labels", "arms.a={weights: lost.pth}", r"arms\.a\.weights: .*lost\.pth does not exist"),
        ("few-labels", "arms.a=resnet50", r"arms\.a: .*dictionary"),
        ("few-labels", "arms.unet={}", "has an arm of that name"),
        ("few-labels", "arms={'a; rm x': {}}", "letters, digits"),
        ("scribbles", "arms.a={}", r"arms\.a\.encoder"),
        ("scribbles", "arms.a={encoder: resnet50, supervision: clicks}", r"arms\.a\.supervision"),
        ("pretraining", "arms.a={pretrain: {epochs: 1}}", r"arms\.a\.pretrain: no such setting"),
        ("pretraining", "arms.a={method: barlow, pretrain: 3}", r"arms\.a\.pretrain"),
        ("pretraining", "arms.a={method: barlow, pretrain: {epoch: 1}}", r"arms\.a\.pretrain\.epoch: no such"),
    ],
)
def test_a_bad_arm_is_named(study, assignment, message):
    with pytest.raises(ThriftsegError, match=message):
        selected(study, assignment)
