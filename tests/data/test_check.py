import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.data.drawn_data import photo, regions, save, write_set
from thriftseg.data.checking.check import check
from thriftseg.settings.data import DataSettings
from thriftseg.studies.content_hash import content_hash


def run(root, capsys, as_json=True, sheet=None):
    code = check(root, DataSettings(source=str(root)), as_json=as_json, sheet=sheet)
    output = capsys.readouterr().out
    return code, json.loads(output) if as_json else output


def test_counts_classes_and_the_contact_sheet(tmp_path, capsys):
    root = write_set(tmp_path / "data", [regions()] * 4)
    save(root / "images/extra.jpg", photo(9))
    code, report = run(root, capsys, sheet=tmp_path / "sheet.png")
    assert (code, report["labelled"], report["unlabelled"], report["problems"]) == (0, 4, 1, [])
    assert [label["pixels"] for label in report["classes"]] == (4 * np.bincount(regions().ravel())).tolist()
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.width >= 4 * 256


def test_every_problem_is_shown_at_once(tmp_path, capsys):
    write_set(tmp_path / "train", [regions(4), *[regions()] * 6])
    write_set(tmp_path / "test", [regions()])
    save(tmp_path / "train/masks/4.png", regions(4))
    (tmp_path / "train/images/1.png").write_text("not an image")
    (tmp_path / "train/images/2.png").unlink()
    save(tmp_path / "train/masks/3.png", regions(3, 50, 70))
    code, report = run(tmp_path, capsys)
    found = {
        (Path(problem["file"]).name, problem["message"][:15], problem["stops_run"]) for problem in report["problems"]
    }
    assert code == 1
    assert found == {
        ("1.png", "not a readable ", True),
        ("2.png", "a mask without ", True),
        ("3.png", "the mask's size", True),
        ("0.png", "duplicate acros", False),
        (tmp_path.name, "classes missing", False),
    }
    assert "data.skip_bad_files" in run(tmp_path, capsys, as_json=False)[1]


def test_names_stay_text(tmp_path, capsys):
    (write_set(tmp_path, [regions()] * 3) / "classes.txt").write_text("[/b]\n[red]:smile:\n\x1b[2Jweed")
    (tmp_path / "images/[bold]x.jpg").touch()
    output = run(tmp_path, capsys, as_json=False)[1]
    assert all(name in output for name in ("[/b]", "[red]:smile:", "[bold]x.jpg"))
    assert "\x1b" not in output


def test_a_missing_or_empty_folder_is_a_problem_too(tmp_path, capsys):
    for root, complaint in ((tmp_path / "absent", "no such folder"), (tmp_path, "holds no")):
        code, report = run(root, capsys)
        assert code == 1
        assert complaint in report["problems"][0]["message"]


def test_the_sheet_never_replaces_an_input(tmp_path, capsys):
    mask = write_set(tmp_path, [regions()] * 3) / "masks/0.png"
    content = mask.read_bytes()
    assert run(tmp_path, capsys, sheet=mask)[0] == 1
    assert mask.read_bytes() == content


@pytest.mark.parametrize("size", [(1, 5000), (5000, 1), (10, 5000), (4, 4)])
def test_an_image_that_no_network_can_use_stops_the_run(tmp_path, capsys, size):
    save(write_set(tmp_path, [regions()] * 3) / "images/strip.png", np.zeros(size, np.uint8))
    code, report = run(tmp_path, capsys)
    assert (code, Path(report["problems"][0]["file"]).name) == (1, "strip.png")


@pytest.mark.parametrize(("name", "code"), [("images/9.png", 1), ("more-masks", 1), ("classes.txt", 1), ("a.md", 0)])
def test_a_dangling_link_is_named_and_does_not_stop_planning(tmp_path, capsys, monkeypatch, name, code):
    root = write_set(tmp_path / "photos", [regions()] * 3)
    (root / name).symlink_to("gone")
    result, report = run(root, capsys)
    assert (result, report["problems"][0]["file"]) == (code, str(root / name))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    assert content_hash("data.source", root) != content_hash("data.source", root / "images")


def test_every_file_that_is_left_out_is_named_with_its_reason(tmp_path, capsys):
    write_set(tmp_path, [regions()] * 6)
    save(tmp_path / "images/copy.png", photo(0))
    (tmp_path / "images/1.png").write_text("no image")
    settings = DataSettings(source=str(tmp_path), skip_bad_files=True, exclude=["2"])
    assert check(tmp_path, settings, as_json=True, sheet=None) == 0
    reasons = {out["file"]: out["reason"] for out in json.loads(capsys.readouterr().out)["left_out"]}
    assert {str(Path(file).relative_to(tmp_path)): reason[:12] for file, reason in reasons.items()} == {
        "images/1.png": "data.skip_ba",
        "masks/1.png": "its image is",
        "images/2.png": "data.exclude",
        "masks/2.png": "data.exclude",
        "images/copy.png": "a copy of im",
    }
    check(tmp_path, settings, as_json=False, sheet=None)
    assert "images/copy.png: a copy of images/0.png" in capsys.readouterr().out
