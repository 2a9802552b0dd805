import copy
import shutil
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

from thriftseg.errors import ThriftsegError
from thriftseg.pipeline.in_process import own_root
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.dvc_file import dvc_text, require_current
from thriftseg.studies.params import STUDIES, read_params, read_profile, settings_from
from thriftseg.studies.plans import Skip
from thriftseg.studies.template import study_folder


@pytest.fixture(autouse=True)
def root(tmp_path):
    (tmp_path / "study").mkdir()
    with own_root(tmp_path / "study"):
        yield


def shipped(study="pretraining"):
    return yaml.safe_load((study_folder(study) / "params.yaml").read_bytes())


def settings(*assignments, study="pretraining"):
    return settings_from(overlay(shipped(study), assigned(list(assignments))))


def changed_stages(*assignments):
    before, after = settings().stages(), settings(*assignments).stages()
    return {name for name, plan in after.items() if before.get(name) != plan} - {"score", "aggregate"}


def leaves(section, prefix=""):
    for key, value in section.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("profile", ["demo", "quick", "paper"])
def test_dvc_yaml_has_the_planned_stages_with_their_outputs_and_inputs(study, profile):
    from dvc.repo import Repo

    shutil.copy(study_folder(study) / "dvc.yaml", ".")
    own = {"large": {"encoder": "resnet50"}, "large-2": {"encoder": "resnet50", "runs": "single"}}
    Path("params.yaml").write_text(yaml.safe_dump(shipped(study) | {"profile": profile, "arms": own}))
    with Repo.init(no_scm=True) as repo:
        declared = {stage.addressing: stage for stage in repo.index.stages if stage.addressing not in ("plan", "smoke")}
    plans = read_params(Path("params.yaml")).stages()
    assert set(declared) == set(plans)
    for name, plan in plans.items():
        deps, outs = ([Path(path.def_path) for path in paths] for paths in (declared[name].deps, declared[name].outs))
        assert Path(f"data/generated/plan/{name}.json") in deps
        assert all(out.is_relative_to(plan.out) for out in outs)
        assert plan.kind == "skip" or plan.inputs == deps[1:]
        assert any(getattr(plan, "start", deps[0]).is_relative_to(dep) for dep in deps), name


@pytest.mark.parametrize("study", STUDIES)
def test_dvc_yaml_is_current(study):
    """If not, run `thriftseg upgrade` in the study's folder."""
    scripts = "stages" if study == "pretraining" else "../../stages"
    assert (study_folder(study) / "dvc.yaml").read_text() == dvc_text(settings(study=study), scripts, listed=False)


def test_another_studys_dvc_yaml_is_refused():
    shutil.copy(study_folder("scribbles") / "dvc.yaml", ".")
    require_current(settings(study="scribbles"))
    with pytest.raises(ThriftsegError, match="thriftseg upgrade"):
        require_current(settings())


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("profile", ["demo", "quick", "paper"])
def test_a_profile_has_every_value_and_params_yaml_overrides_none(study, profile):
    values = read_profile(study, profile)
    assert set(leaves(values)) == {
        n for n in leaves(shipped(study)) if not n.startswith(("study", "profile", "weights"))
    }
    assert "null" not in yaml.safe_dump(values)
    assert settings(f"profile={profile}", study=study) == settings_from({"study": study, "profile": profile})


def test_null_is_the_profiles_value_and_off_has_a_word():
    def chosen(*assignments):
        return settings("profile=paper", *assignments, study="scribbles")

    assert (chosen("data.scale=null").data.scale, chosen("data.scale=whole").data.scale) == (1, None)
    assert (chosen("finetune.zoom=null").finetune.zoom, chosen("finetune.zoom=none").finetune.zoom) == ((0.5, 2), None)
    assert chosen("finetune.epochs=none", "finetune.steps=9").finetune.total_steps(1000) == 9


def test_the_paper_profile_has_the_published_settings():
    plans = settings("profile=paper").stages()
    recipes = [plans[name].recipe for name in ("pretrain@has", "pretrain@barlow", "finetune@imagenet-0")]
    assert [(r.epochs, r.batch_size, r.size, r.optimiser, r.learning_rate, r.warmup * r.epochs) for r in recipes] == [
        (1000, 128, 256, "adam", 3e-3, 10),
        (1000, 256, 224, "lars", 0.2, 10),
        (500, 128, 256, "adam", 3e-3, 10),
    ]
    assert (recipes[2].loss, recipes[2].encoder_rate) == ("jaccard", 3e-3)
    assert plans["weights@imagenet"].weights == "resnet34.tv_in1k"


def test_a_value_that_the_user_sets_wins_even_if_it_is_zero():
    finetune = settings("profile=quick", "finetune.weight_decay=0", "finetune.learning_rate=3e-3").finetune
    assert (finetune.weight_decay, finetune.learning_rate) == (0, 0.003)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("finetune.epoch=3", r"finetune\.epoch: no such setting; did you mean epochs\?"),
        ("finetune.epoch=null", r"finetune\.epoch: no such setting"),
        ("pretrian.seed=1", "pretrian: no such setting; did you mean pretrain"),
        ("finetune.batch_size=1", r"finetune\.batch_size: .* 2, not 1"),
        ("finetune.epochs=true", r"finetune\.epochs"),
        ("finetune.learning_rate=.nan", r"finetune\.learning_rate"),
        ("finetune.seeds=[1, 1]", r"finetune\.seeds: a value is listed twice"),
        ("pretrain.corruption=cutout", r"pretrain\.corruption.*'orig', 'cc' or 'has'"),
        ("pretrain.cutout.sides=[9, 2]", r"pretrain\.cutout\.sides: the smaller"),
        ("profile=fast", "profile: 'fast' is not one of demo, quick, paper"),
        ("encoder=resnet43", "encoder: .*resnet43"),
        ("data.scale=all", r"data\.scale: .*or `whole`, not 'all'"),
        ("skip=[none, imagenet, barlow, orig, cc, has]", "no arm is left"),
        ("data.folds=5", r"data\.folds: .*does not cross-validate"),
        ("data.group_by=(", r"data\.group_by"),
        ("data.source=nowhere", r"data\.source: .*nowhere does not exist"),
        ("data.source=.", "holds the study's own outputs"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(ThriftsegError, match=message):
        settings(assignment).stages()


def test_a_source_inside_an_output_is_refused():
    Path("data/generated/mine").mkdir(parents=True)
    with pytest.raises(ThriftsegError, match="which DVC wipes"):
        settings("data.source=data/generated/mine").stages()


def test_params_as_windows_saves_them():
    text = (study_folder("pretraining") / "params.yaml").read_text()
    Path("params.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_params(Path("params.yaml")) == settings()


def test_a_setting_changes_only_the_stages_that_read_it():
    arms = ("none", "imagenet", "barlow", "orig", "cc", "has")
    assert changed_stages("finetune.epochs=2") == {f"finetune@{arm}-{seed}" for arm in arms for seed in range(3)}
    assert changed_stages("finetune.seeds=[0,1,2,3]") == {f"finetune@{arm}-3" for arm in (*arms, "distill")}
    assert changed_stages("pretrain.cutout.cells=[2,9]") == {"pretrain@has"}
    assert changed_stages("pretrain.cutout.shape=superpixel") == {"pretrain@cc"}
    assert changed_stages("pretrain.barlow.cutout=true") == {"pretrain@barlow"}
    narrowed = settings("pretrain.corruption=cc")
    assert narrowed.deselected() == ["orig", "has"]
    assert all(isinstance(narrowed.stages()[name], Skip) for name in changed_stages("pretrain.corruption=cc"))


OTHER_VALUES = {
    **{"profile": "quick", "source": "voc", "voc_protocol": "2012", "mirror": "x", "archives": "x", "exclude": ["x"]},
    **{
        "train_images": 9,
        "views": 1,
        "decoder": "detail",
        "group_by": "folder",
        "value_255": "class",
        "mask_values": "objects",
        "images": "{id}.jpg",
        "masks": "{id}.png",
        "bands": [1, 2],
        "undrawn": "unlabelled",
        "weak_labels": "clicks",
        "scale": 0.5,
        "skip": ["none"],
    },
    **{"corruption": "cc", "share": [0.1, 0.2], "shape": "superpixel", "placement": "detail", "zoom": [0.9, 1.1]},
    **{"optimiser": "lars", "precision": "fp32", "loss": "jaccard", "encoders": ["vgg16"], "supervision": ["pce"]},
    **{"network": "deeplab", "runs": "none", "model": "dinov2", "budgets": [10, 100], "sides": [3, 4], "cells": [3, 4]},
}
ALL_ARMS_ON = {
    "pretraining": ["pretrain.distill.enabled=true"],
    "scribbles": ["encoders=[resnet18, vgg16, dinov2]"],
    "few-labels": ["data.weak_labels=scribbles", "finetune.consistency.runs=full"],
}


def another_value(name, value):
    key = name.rpartition(".")[2]
    if key in ("encoder", "teacher", "optimiser", "decay", "start") and isinstance(value, str):
        swaps = {"resnet18": "resnet34", "lars": "adam", "cosine": "poly", "poly": "cosine", "random": "imagenet"}
        swaps |= {"imagenet": "random", "test_resnet": "resnet18"}
        return swaps.get(value) or OTHER_VALUES.get(key) or value.replace("small", "base")
    if key in OTHER_VALUES or isinstance(value, list):
        return OTHER_VALUES.get(key) or [*value, 7]
    if isinstance(value, bool | float):
        return not value if isinstance(value, bool) else value / 2 or 0.1
    return (value or 40) + (14 if key in ("size", "short_side") else 1)  # a whole patch


def variations(typed):
    """Each setting's name, and the study with another value for it."""
    usual = settings_from(typed)
    for name in sorted(set(leaves(typed)) - {"study"}):
        if name.startswith("weights.files.") or (name == "data.folds" and not usual.cross_validates):
            continue
        value, changed = usual, copy.deepcopy(typed)
        section = changed
        *path, key = name.split(".")
        for part in path:
            value, section = getattr(value, part), section[part]
        assert isinstance(value, BaseModel)
        section[key] = another_value(name, getattr(value, key))
        yield name, settings_from(changed)


@pytest.mark.parametrize("study", STUDIES)
def test_every_setting_in_params_yaml_reaches_a_stage(study):
    """tests/methods/test_effects.py shows that it then changes what is trained. `int8` is `aggregate`'s alone."""
    typed = overlay(shipped(study), assigned(ALL_ARMS_ON[study]))
    usual = settings_from(typed).stages() | {"aggregate": None}
    assert [name for name, other in variations(typed) if other.stages() | {"aggregate": None} == usual] == ["int8"]
