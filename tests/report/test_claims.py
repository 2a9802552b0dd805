"""What the report must never claim."""

import json
import re

import numpy as np

from thriftseg.report.results import write_results


def written(made, out):
    out.mkdir()
    printed = write_results(made.study(), out)
    return printed, json.loads((out / "summary.json").read_bytes())


def test_a_smaller_budget_is_neither_winner_nor_runner_up(maker, tmp_path):
    made = maker().add("big-50%", 0.95, budget=50, factors={"model": "big", "labels": 5})
    made.add("big", 0.8, factors={"model": "big", "labels": 10}).add("none", 0.3, factors={"model": "n", "labels": 10})
    _, summary = written(made, tmp_path / "out")
    assert (summary["best"]["arm"], summary["runner_up"]["arm"]) == ("big", "none")
    assert (tmp_path / "out/best/weights.safetensors").read_text().startswith("big ")
    assert "big-50%" in summary["arms"]
    low, high = summary["expected"]["interval"]
    assert low < summary["expected"]["miou"] < high and summary["expected"]["miou"] in summary["arms"]["big"]["runs"]


def test_scribbles_give_no_miou_in_any_file(maker, tmp_path):
    printed, summary = written(maker(sparse=True).add("none", 0.9).add("cc", 1.0), tmp_path / "out")
    best = summary["arms"]["cc"]
    assert (best["miou"], best["interval"], best["val_miou"], best["difference"], summary["expected"]) == (None,) * 5
    assert best["drawn_pixel_score"] == 1 and "label these images fully: image0" in summary["verdict"]
    page = re.sub(r'src="[^"]*"', "", (tmp_path / "out/report.html").read_text())
    for text in (printed, page, (tmp_path / "out/table.md").read_text()):
        assert text.count("mIoU") == text.count("Its mIoU is unknown") == 1 and "1.000 to 1.000" not in text
    assert "miou" not in (tmp_path / "out/table.csv").read_text()
    assert all(name.endswith("drawn_pixel_score") for name in json.loads((tmp_path / "out/metrics.json").read_bytes()))
    assert (tmp_path / "out/curves.csv").read_text().splitlines()[1].endswith(",")


def test_metrics_share_a_name_only_if_they_share_the_test_set(maker, tmp_path):
    names = []
    for number, (accuracy, test_set) in enumerate([(0.5, "a"), (0.9, "a"), (0.9, "b")]):
        made = maker()
        made.root = tmp_path / f"runs{number}"
        written(made.add("none", accuracy, split_hash=test_set), tmp_path / str(number))
        names.append(set(json.loads((tmp_path / f"{number}/metrics.json").read_bytes())))
    assert names[0] == names[1] and names[1].isdisjoint(names[2])


def test_repeating_each_frame_does_not_narrow_the_interval(maker, tmp_path):
    intervals = []
    for frames in (1, 10):
        made = maker(images=4, groups=np.arange(4).repeat(frames).tolist())
        made.root = tmp_path / f"runs{frames}"
        predictions = made.predict(np.linspace(0.3, 0.9, 4)[:, None, None]).repeat(frames, 0)
        made.truth, made.predict = made.truth.repeat(frames, 0), lambda _, same=predictions: same
        _, summary = written(made.add("none", 1, seeds=[0]), tmp_path / str(frames))
        intervals.append(summary["arms"]["none"]["interval"])
    assert np.allclose(*intervals) and "40 test images in 4 groups" in summary["verdict"]
