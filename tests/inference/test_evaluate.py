import json

import numpy as np
import pytest
from PIL import Image

from tests.data.drawn_data import photo, regions, save, surveyed, write_set
from tests.inference.colour_model import colour_segmenter, stripes
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import StudyImages
from thriftseg.inference.evaluate import evaluate
from thriftseg.inference.segmenter import Segmenter
from thriftseg.settings.data import DataSettings

IMAGE, MASK = stripes()


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Segmenter, "load", lambda model: colour_segmenter())

    def run(names, masks, split=None, as_json=True):
        for folder, mask in masks.items():
            for kind, pixels in (("images", IMAGE), ("masks", mask)):
                (tmp_path / folder / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(tmp_path / folder / kind / f"{folder}1.png")
        (tmp_path / "classes.txt").write_text("\n".join(names))
        settings = DataSettings(source=str(tmp_path), value_255="ignore")
        assert (
            evaluate(tmp_path / "model", tmp_path, settings, split=split, flip=False, crf=False, as_json=as_json) == 0
        )
        printed = capsys.readouterr().out
        return json.loads(printed) if as_json else printed

    return run


def test_classes_are_matched_by_name(score):
    renumbered = np.array([2, 0, 1], np.uint8)[MASK]
    assert score(["Crop", "weed", "soil", "unused"], {"test": renumbered})["miou"] > 0.95
    assert score(["soil", "crop", "weed"], {"test": renumbered})["miou"] < 0.05


def test_the_score_is_that_of_the_pixels(score):
    truth = MASK.copy()
    truth[:24, :36] = 1
    truth[:, 30:42] = truth[:, 54:] = 255
    result = score(["soil", "crop", "weed"], {"test": truth})
    assert [entry["iou"] for entry in result["classes"]] == [0.5, pytest.approx(48 * 12 / (48 * 12 + 24 * 30)), None]


def test_a_class_that_the_model_lacks_is_an_error(score):
    with pytest.raises(ThriftsegError, match=r"by name: stone.*soil, crop, weed"):
        score(["soil", "crop", "stone"], {"test": MASK})


def test_it_says_which_images_it_scored(score):
    names, masks = ["soil", "crop", "weed"], {"train": 2 - MASK, "test": MASK}
    result = score(names, masks)
    assert result["split"] == "test" and len(result["images"]) == 1 and "test1" in result["images"][0]
    printed = score(names, masks, "train", as_json=False)
    assert "train1" in printed and "too high" in printed
    with pytest.raises(ThriftsegError, match="no val split"):
        score(names, masks, "val")


def test_a_studys_own_folder_is_scored_on_what_the_model_has_not_seen(tmp_path, monkeypatch, capsys):
    write_set(tmp_path, [regions()] * 5)
    save(tmp_path / "images/5.jpg", photo(0))  # a training image, saved again
    save(tmp_path / "masks/5.png", regions())
    digests = [item.short_digest for item in surveyed(tmp_path).items]
    model = colour_segmenter(("background", "class_1", "class_2"))
    monkeypatch.setattr(Segmenter, "load", lambda _: model)

    def scored(split=None, **images):
        model.card = model.card.model_copy(update={"images": StudyImages(**images)})
        evaluate(tmp_path, tmp_path, DataSettings(source="."), split=split, flip=False, crf=False, as_json=True)
        return "".join(name[7] for name in json.loads(capsys.readouterr().out)["images"])

    study = {"train": digests[:2], "val": digests[2:3], "test": digests[3:4]}
    assert [scored(split, **study) for split in (None, "test", "val", "train")] == ["34", "3", "2", "01"]
    with pytest.raises(ThriftsegError, match="trained or chosen on all"):
        scored(train=digests, val=[], test=[])


def test_scribbles_give_no_miou(score):
    strokes = np.where((np.arange(48)[:, None] == 20) & (np.arange(72) % 12 == 6), MASK, 255).astype(np.uint8)
    result = score(["soil", "crop", "weed"], {"test": strokes})
    assert (result["miou"], result["drawn_pixel_score"]) == (None, 1)
    assert "mIoU 1" not in score(["soil", "crop", "weed"], {"test": strokes}, as_json=False)
