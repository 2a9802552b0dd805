"""Scribbles in the forms that tools save them in."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.data.drawn_data import class_names, photo, regions, save, surveyed
from thriftseg.errors import ThriftsegError

NAMES = ["background", "leaf", "spot"]
COLOURS = np.uint8([(0, 0, 255), (0, 200, 0), (200, 0, 0)])
LINES = [[(10, 20), (150, 30)], [(20, 70), (90, 60), (140, 100)], [(40, 110), (70, 115)]]


def scribbles():
    picture = Image.new("L", (192, 144), 255)
    for number, line in enumerate(LINES):
        ImageDraw.Draw(picture).line(line, number, 10)
    return np.array(picture)


def write(root, form, names=NAMES, count=3):
    drawn, painted = scribbles() < 255, COLOURS[scribbles() % 255]
    for n in range(count):
        save(root / f"images/{n}.jpg", photo(n, 144, 192))
        if form == "labelme":
            pairs = zip(names, LINES, strict=True)
            shapes = [{"label": name, "shape_type": "linestrip", "points": line} for name, line in pairs]
            (root / f"images/{n}.json").write_text(json.dumps({"shapes": shapes}))
        else:
            stored = {
                "255": scribbles(),
                "0": scribbles() + np.uint8(1),
                "layer": np.dstack([painted, drawn * np.uint8(255)]),
                "paper": np.where(drawn[..., None], painted, np.uint8(255)),
            }
            save(root / f"masks/{n}.png", stored[form])
    details = [",{},{},{}".format(*colour) * (form in ("layer", "paper")) for colour in COLOURS]
    (root / "classes.txt").write_text("\n".join(map("".join, zip(names, details, strict=True))))
    return root


@pytest.mark.parametrize("form", ["255", "0", "layer", "paper", "labelme"])
@pytest.mark.parametrize("first", ["background", "soil"])
def test_every_form_gives_the_same_labels_or_asks(tmp_path, form, first):
    write(tmp_path, form, names := [first, *NAMES[1:]])
    readings = [surveyed(tmp_path, undrawn="unlabelled")]
    if first == "background" or form == "255":
        readings.append(surveyed(tmp_path))
    else:
        with pytest.raises(ThriftsegError, match=r"data\.undrawn"):
            surveyed(tmp_path).require_usable()
    for found in readings:
        assert (found.problems, class_names(found)) == ([], names)
        assert all(item.sparse and np.array_equal(item.sample.mask(), scribbles()) for item in found.items)


@pytest.mark.parametrize("form", ["0", "labelme"])
def test_full_masks_beside_scribbles_keep_their_background(tmp_path, form):
    full = regions().repeat(3, 0).repeat(3, 1)
    save(write(tmp_path, form) / "images/9.jpg", photo(9, 144, 192))
    save(tmp_path / "masks/9.png", full)
    found = surveyed(tmp_path)
    assert (found.problems, [item.sparse for item in found.items]) == ([], [True, True, True, False])
    assert np.array_equal(found.items[0].sample.mask(), scribbles())
    assert np.array_equal(found.items[3].sample.mask(), full)


def test_thin_objects_can_lie_on_a_background(tmp_path):
    found = surveyed(write(tmp_path, "labelme", ["crack", "joint", "seam"]), undrawn="background")
    assert np.array_equal(found.items[0].sample.mask(), scribbles() + np.uint8(1))
