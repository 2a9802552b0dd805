import json

import numpy as np
import pytest

from thriftseg.formats.scores import History
from thriftseg.report.arms import read_arms
from thriftseg.report.results import write_results
from thriftseg.report.savings import savings

SETTINGS = {"none": "finetune.epochs", "has": "finetune.epochs"}


def summary_of(made, out):
    write_results(made.study(length_settings=SETTINGS), out)
    return json.loads((out / "summary.json").read_bytes())


def test_a_difference_between_models_that_predict_background_is_no_finding(maker, tmp_path):
    made = maker(images=200)
    made.predict = lambda share: np.where(made.rng.random(made.truth.shape) < share, made.truth, 0)
    summary = summary_of(made.add("none", 0.001).add("has", 0.03), tmp_path)
    difference = summary["arms"]["has"]["difference"]
    assert difference["interval"][0] > 0 and difference["outcome"] == "unclear"
    assert summary["verdict"].startswith("No arm has learnt enough")
    assert summary["verdict"].endswith("has, none. Such scores rank nothing. Raise finetune.epochs.")


@pytest.mark.parametrize(
    ("curve", "climbing"), [([0.2, 0.3, 0.4, 0.5, 0.6, 0.7], True), ([0.2, 0.6, 0.66, 0.68, 0.69, 0.7], False)]
)
def test_an_arm_that_was_still_climbing_is_named(maker, tmp_path, curve, climbing):
    made = maker().add("none", 0.6).add("has", 0.8)
    for folder in made.runs[3:]:
        History(curves={"val/miou": list(enumerate(curve, 1))}, best_step=6).write(folder / "history.json")
    verdict = summary_of(made, tmp_path)["verdict"]
    assert verdict.endswith("with longer training: has. Raise finetune.epochs.") == climbing
    assert "Hardly" not in verdict


def test_a_gain_is_given_as_the_labels_that_the_baseline_needs_to_match_it(maker, tmp_path):
    made = maker(images=100)
    for name, accuracies in {"none": (0.5, 0.7, 0.9), "has": (0.7, 0.8, 0.95)}.items():
        for budget, accuracy in zip((25, 50, 100), accuracies, strict=True):
            arm = name if budget == 100 else f"{name}-{budget}%"
            made.add(arm, accuracy, factors={"init": name, "labels": budget}, budget=budget)
    quarter, half, whole = (saving.matched for saving in savings(read_arms(made.study())))
    assert quarter[1] < quarter[0] == pytest.approx(50, rel=0.05) and quarter[0] < quarter[2]
    assert 60 < half[0] < 75 and whole[0] == np.inf
    summary_of(made, tmp_path)
    assert "over 100" in (tmp_path / "table.md").read_text()
