"""Both papers' `paper` profiles, from download to table. Only the schedule, the crops and the batch are cut down."""

import json
from dataclasses import replace

import pytest
import torch

from tests.voc_archives import Ids, build_archives, serve, trust
from thriftseg.data.index import LABELLED_INDEX, LabelledIndex
from thriftseg.formats.splits import SPLITS
from thriftseg.models.encoders import build_encoder
from thriftseg.models.published import encoder_of
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.runtime import workspace
from thriftseg.settings.parsing import overlay
from thriftseg.studies.params import settings_from
from thriftseg.studies.scribbles import ARMS

BRIEF = {"epochs": 1, "batch_size": 4, "size": 32}


@pytest.fixture
def rehearse(tmp_path, monkeypatch):
    """Runs a study on archives served on loopback, with random stand-ins for the published weights."""

    def run(ids, encoders, typed, until="aggregate"):
        archives = build_archives(ids)
        trust(monkeypatch, archives)
        files = {arm: f"{encoder}.pth" for arm, encoder in encoders.items()}
        for encoder in set(encoders.values()):
            torch.save(build_encoder(encoder).body.state_dict(), f"{encoder}.pth")
        with serve(archives) as server:
            paper = {"profile": "paper", "data": {"mirror": server.url}, "weights": {"files": files}}
            run_study(settings_from(overlay(paper | {"finetune": {**BRIEF, "seeds": [0]}}, typed)), until)
        return {name for name, _ in server.requests}

    with own_root(tmp_path):
        yield run


def split_sizes():
    return [len(LabelledIndex.read(LABELLED_INDEX).numbers(split)) for split in SPLITS]


def arms():
    return set(json.loads((workspace.RESULTS / "summary.json").read_bytes())["arms"])


def test_the_pretraining_study(rehearse):
    ids = replace(Ids.small(4), unlabelled=[f"2011_{number:06d}" for number in range(12)])
    typed = {"study": "pretraining", "pretrain": {"reconstruction": BRIEF, "barlow": BRIEF}}
    assert len(rehearse(ids, {"imagenet": "resnet34"}, typed)) == 2
    assert split_sizes() == [4, 4, 4]
    assert arms() == {"none", "imagenet", "barlow", "orig", "cc", "has"}


def test_the_official_lists_give_the_splits_without_the_test_images(rehearse, real_data):
    lists = {name: real_data / "voc2012-lists" / f"{name}.txt" for name in ("train", "val")}
    lists["test_2007"] = real_data / "VOCdevkit/VOC2007/ImageSets/Segmentation/test.txt"
    ids = replace(Ids.small(), **{name: file.read_text().split() for name, file in lists.items()}, sbd=[])
    rehearse(ids, {}, {"study": "pretraining"}, until="split")
    assert split_sizes() == [1358, 1345, 210]


def test_the_scribbles_study(rehearse):
    encoders = {
        arm: encoder_of(ARMS[arm]["encoder"]) for arm in ("rotnet", "deepercluster", "vgg16", "resnet50", "swsl")
    }
    typed = {"study": "scribbles", "data": {"train_images": 8}, "finetune": {"vgg": {"batch_size": 4}}}
    assert {"benchmark.tgz", "pascal_2012_scribble.zip"} < rehearse(Ids.small(), encoders, typed)
    assert split_sizes() == [8, 2, 7]
    supervisions = ("pce", "pce_crf", "full")
    assert arms() == {f"{name}-{kind}{crf}" for name in encoders for kind in supervisions for crf in ("", "+crf")}
    assert "post-processed" in (workspace.RESULTS / "table.txt").read_text()
