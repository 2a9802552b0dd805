import csv
import re
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from tests.inference.colour_model import colour_segmenter, stripes
from thriftseg.errors import ThriftsegError
from thriftseg.inference.predict import predict_files
from thriftseg.inference.segmenter import Segmenter
from thriftseg.runtime.threads import MOST_PIXELS, overlapped

IMAGE, MASK = stripes()


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Segmenter, "load", lambda model, exact: colour_segmenter(("soil", "=crop", "weed")))
    (tmp_path / "model").mkdir()
    for name in ("model.json", "weights.safetensors"):
        (tmp_path / "model" / name).write_text("first")

    def run(inputs, out, overlay=False, table=None):
        return predict_files(tmp_path / "model", inputs, out, overlay=overlay, flip=False, crf=False, table=table)

    return run


def put(path, image=IMAGE):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_masks_overlays_and_table(predict, tmp_path):
    put(tmp_path / "in" / "deep" / "café 1.PNG")
    formula = put(tmp_path / "=1+1.png").relative_to(tmp_path)
    (tmp_path / "in" / "notes.txt").write_text("no image")
    (tmp_path / "in" / "._café 1.PNG").write_text("litter")
    out = tmp_path / "out"
    assert predict([tmp_path / "in", formula, formula], out, overlay=True, table=tmp_path / "cover.csv") == 0
    with Image.open(out / "café 1.png") as mask:
        assert mask.mode == "P" and mask.getpalette()[3:6] == [128, 0, 0]
        assert (np.asarray(mask) == MASK).mean() > 0.97
    with Image.open(out / "overlays" / "café 1.jpg") as overlay:
        assert np.abs(np.asarray(overlay)[24, 48].astype(int) - [64, 127, 0]).max() < 10
    first, second = read_table(tmp_path / "cover.csv")
    assert second["image"] == "'=1+1.png"
    assert [float(first[name]) for name in ("soil", "'=crop", "weed")] == pytest.approx([1 / 2, 1 / 3, 1 / 6], abs=0.02)
    assert (first["width"], first["height"]) == ("72", "48") and 0.95 < float(first["confidence"]) < 1


def test_a_rerun_keeps_only_what_the_same_model_and_options_made_of_the_same_file(predict, tmp_path, capsys):
    def rerun(**options):
        assert predict([tmp_path / "in"], tmp_path / "out", table=tmp_path / "cover.csv", **options) == 0
        return int(re.search(r"Wrote (\d+)", capsys.readouterr().err)[1]), read_table(tmp_path / "cover.csv")

    for name in "abc":
        put(tmp_path / "in" / f"{name}.bmp")
    written, table = rerun()
    (tmp_path / "out/b.png").unlink()
    assert (written, rerun()) == (3, (1, table))
    put(tmp_path / "in/a.bmp", IMAGE[:, ::-1])
    assert rerun()[0] == 1
    assert rerun(overlay=True)[0] == 3
    (tmp_path / "out/overlays/c.jpg").unlink()
    assert rerun(overlay=True)[0] == 1
    (tmp_path / "model/weights.safetensors").write_text("second")
    assert rerun(overlay=True)[0] == 3


def test_images_of_mixed_sizes_keep_their_masks_and_their_order_on_several_threads(predict, tmp_path, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    truths = {
        put(tmp_path / "in" / f"{turns}.png", np.rot90(IMAGE, turns)): np.rot90(MASK, turns) for turns in range(8)
    }
    assert predict([tmp_path / "in"], tmp_path / "out", table=tmp_path / "cover.csv") == 0
    assert [row["image"] for row in read_table(tmp_path / "cover.csv")] == list(map(str, truths))
    for file, truth in truths.items():
        assert (np.asarray(Image.open(tmp_path / "out" / file.name)) == truth).mean() > 0.97
    assert torch.get_num_threads() == 2


def test_bad_files_are_named_and_the_rest_are_done(predict, tmp_path, capsys):
    put(tmp_path / "in" / "a.png")
    whole = put(tmp_path / "in" / "z.jpg", np.ascontiguousarray(IMAGE[:, ::-1])).read_bytes()
    (tmp_path / "in" / "cut.jpg").write_bytes(whole[:-60])
    (tmp_path / "in" / "text.png").write_text("no image")
    assert predict([tmp_path / "gone.jpg", tmp_path / "in"], tmp_path / "out") == 1
    said = capsys.readouterr().err
    assert all(name in said for name in ("gone.jpg", "cut.jpg", "text.png", "3 of 5"))
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.png", "z.png"]
    assert (np.asarray(Image.open(tmp_path / "out" / "z.png")) == MASK[:, ::-1]).mean() > 0.95


def test_one_stem_does_not_collide(predict, tmp_path):
    names = ["x/a.png", "x/a.bmp", "y/a.png", "y/A.bmp", "x_a.png", "a-1.png", "x/a.tif"]
    for number, name in enumerate(names):
        put(tmp_path / "in" / name, stripes(8, 8 + number)[0])
    assert predict([tmp_path / "in"], tmp_path / "out", table=tmp_path / "cover.csv") == 0
    rows = read_table(tmp_path / "cover.csv")
    assert len({row["mask"].lower() for row in rows}) == len(names)
    assert all(Image.open(row["mask"]).size == Image.open(row["image"]).size for row in rows)


def test_no_file_but_an_earlier_prediction_is_replaced(predict, tmp_path):
    folder = tmp_path / "in"
    inputs = [put(folder / "a.png"), put(folder / "b.jpg")]
    kept = {path: path.read_bytes() for path in [*inputs, put(folder / "b.png", MASK)]}
    assert predict(inputs, folder, overlay=True) == 0
    after_one = sorted(folder.rglob("*"))
    assert predict(inputs, folder, overlay=True) == 0
    assert sorted(folder.rglob("*")) == after_one
    assert {path.name for path in folder.glob("*.png")} == {"a.png", "b.png", "a.png.png", "b.jpg.png"}
    with pytest.raises(ThriftsegError, match="file of its own"):
        predict(inputs, folder, table=inputs[1])
    assert {path: path.read_bytes() for path in kept} == kept


def test_earlier_predictions_are_not_taken_for_images(predict, tmp_path):
    put(tmp_path / "in" / "a.jpg")
    for _ in range(2):
        assert predict([tmp_path / "in"], tmp_path / "in" / "out", overlay=True) == 0
    assert sorted(path.name for path in (tmp_path / "in" / "out").rglob("*.*")) == ["a.jpg", "a.png"]


def test_no_images_or_no_place_for_results(predict, tmp_path):
    with pytest.raises(ThriftsegError, match="no JPEG"):
        predict([tmp_path], tmp_path / "out")
    with pytest.raises(ThriftsegError, match="cannot be made a folder"):
        predict([put(tmp_path / "a.png")], tmp_path / "a.png")


def test_large_images_are_not_read_ahead():
    tasks = iter([(MOST_PIXELS // 2, lambda number=number: number) for number in range(9)])
    results = overlapped(tasks)
    assert next(results) == 0
    assert len(list(tasks)) == 6
    assert list(results) == [1, 2]


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")])
def test_a_file_that_exhausts_the_memory_fails_alone(predict, tmp_path, monkeypatch, capsys, error):
    def run(self, images, flip, real=Segmenter._run):
        if any(not image.any() for image in images):
            raise error
        return real(self, images, flip)

    monkeypatch.setattr(Segmenter, "_run", run)
    for number in range(5):
        put(tmp_path / "in" / f"{number}.png", IMAGE * (number != 2))
    assert predict([tmp_path / "in"], tmp_path / "out", table=tmp_path / "cover.csv") == 1
    assert "2.png: there is not enough memory" in capsys.readouterr().err
    assert [row["image"][-5] for row in read_table(tmp_path / "cover.csv")] == list("0134")
