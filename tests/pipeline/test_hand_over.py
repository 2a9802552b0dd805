import json

import pytest

import thriftseg
from tests.methods.conftest import tiny
from thriftseg.models import int8
from thriftseg.pipeline import hand_over
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.pipeline.scorer import Scorer
from thriftseg.runtime import workspace

ONE_ARM = "encoder=resnet18", "skip=[imagenet, barlow, orig, cc, has]", "int8=true"


@pytest.mark.skipif(not int8.is_supported(), reason="this CPU has no int8 instructions")
@pytest.mark.parametrize(("most_change", "agreement", "passes"), [(1, 0, True), (0, 0, False), (1, 1.01, False)])
def test_int8_is_handed_over_and_scored_only_if_it_passes(tmp_path, monkeypatch, most_change, agreement, passes):
    monkeypatch.setattr(hand_over, "LEAST_AGREEMENT", agreement)
    monkeypatch.setattr(hand_over, "MOST_CHANGE", most_change)
    monkeypatch.setattr(hand_over, "default_device", lambda: int8.torch.device("cpu"))
    with own_root(tmp_path):
        run_study(study := tiny("pretraining", *ONE_ARM))
        summary = json.loads((workspace.RESULTS / "summary.json").read_bytes())
        scorer = Scorer(study.stages()["finetune@none-0"])
        scorer.segmenter = thriftseg.load(workspace.RESULTS / "best", "cpu")
        assert summary["int8"] == ("int8" in scorer.segmenter.runtime) == passes
        assert any("In int8" in remark and "labelled images" in remark for remark in summary["remarks"])
        expected = scorer.count("test").miou() if passes else summary["arms"]["none"]["miou"]
        assert summary["expected"]["miou"] == pytest.approx(expected, abs=1e-4)
