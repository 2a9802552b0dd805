"""Suggest, label, run again, and compare."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.data.drawn_data import photo, regions, save
from thriftseg.data.index import LABELLED_INDEX, LabelledIndex
from thriftseg.errors import ThriftsegError
from thriftseg.labelling.compare import compare
from thriftseg.labelling.suggest import suggest
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.pipeline.smoke import tiny_params
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.params import PARAMS_FILE, read_params

SETTINGS = [
    *("data.folds=3", "finetune.budgets=[100]", "finetune.unet.runs=none", "finetune.consistency.runs=none"),
    "student.runs=none",
]


def label(data, suggested):
    names = [row["image"] for row in csv.DictReader((suggested / "suggestions.csv").read_text().splitlines())]
    for name in names:
        save(data / "masks" / f"{Path(name).stem}.png", regions())
    return set(names)


def test_two_rounds_from_no_label_at_all(tmp_path, capsys):
    for n in range(14):
        save(tmp_path / f"data/images/{n}.jpg", photo(n))
    suggest(tmp_path / "data", 6, tmp_path / "first", "labelme", [])
    first = label(tmp_path / "data", tmp_path / "first")
    (study := tmp_path / "study").mkdir()
    typed = overlay(tiny_params("few-labels"), assigned([f"data.source={tmp_path / 'data'}", *SETTINGS]))
    (study / PARAMS_FILE).write_text(yaml.safe_dump(typed))
    with own_root(study):
        run_study(read_params(PARAMS_FILE))
        shutil.copytree("results", tmp_path / "earlier")
        with pytest.raises(ThriftsegError, match="may hold corrections"):
            suggest(study, 3, tmp_path / "first", "labelme", [])
        suggest(study, 3, tmp_path / "second", "labelme", [])
        assert len(list((tmp_path / "second/images").glob("*.json"))) == 3
        second = label(tmp_path / "data", tmp_path / "second")
        run_study(read_params(PARAMS_FILE))
        index = LabelledIndex.read(LABELLED_INDEX)
        assert (len(first), len(second - first), len(index.taught(None))) == (6, 3, 9)
        assert {index.images[number].name for number in index.numbers("test")} == first
        assert "Going by the earlier rounds" in Path("results/report.html").read_text()
    capsys.readouterr()
    compare(str(tmp_path / "earlier"), str(study), None, [], as_json=True)
    result = json.loads(capsys.readouterr().out)
    scores = [
        json.loads((folder / "summary.json").read_bytes()) for folder in (tmp_path / "earlier", study / "results")
    ]
    assert (
        result["miou"] == pytest.approx([each["arms"]["dinov2"]["miou"] for each in scores]) and result["images"] == 6
    )
    assert result["difference"]["mean"] == pytest.approx(result["miou"][1] - result["miou"][0])
    for n in range(14):
        save(tmp_path / f"data/masks/{n}.png", regions())
    compare(str(study), str(study / "results/best"), tmp_path / "data", [], as_json=False)
    assert "On 5 images that taught neither, the difference is +0.000" in capsys.readouterr().out
