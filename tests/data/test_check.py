import json
from pathlib import Path

import numpy as np
from PIL import Image

from tests.data.drawn_data import photo, regions, save, write_set
from thriftseg.data.checking.check import check
from thriftseg.plan.data_settings import DataSettings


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
