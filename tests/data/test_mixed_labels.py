"""Folders in which labelling went on in another tool."""

import json

import numpy as np
import pytest

from tests.data.drawn_data import class_names, photo, regions, save, surveyed, write_set
from thriftseg.errors import ThriftsegError


def outline(root, number, *labels):
    """Each label gets a block where `regions` has the class of its place in `labels`, from 1."""
    save(root / f"images/{number}.png", photo(number))
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [[14 * n - 10, 6], [14 * n + 3, 29]]}
        for n, label in enumerate(labels, 1)
    ]
    (root / f"images/{number}.json").write_text(json.dumps({"shapes": shapes}))


def masks_of(root):
    found = surveyed(root)
    found.require_usable()
    return found, {int(item.sample.image.stem): item.sample.mask() for item in found.labelled}


@pytest.mark.parametrize("first", ["background", "soil"])
def test_labelme_files_join_the_masks_by_class_name(tmp_path, first):
    write_set(tmp_path, [regions()] * 20)
    (tmp_path / "classes.txt").write_text(f"{first}\ncrop\nweed\n")
    for number in range(20, 30):
        outline(tmp_path, number, "crop", "weed")
    save(tmp_path / "images/30.png", photo(30))
    found, masks = masks_of(tmp_path)
    assert (class_names(found), sorted(masks), len(found.items)) == ([first, "crop", "weed"], list(range(30)), 31)
    assert all(np.array_equal(mask, regions()) for mask in masks.values())


def test_blank_space_is_not_the_first_class_where_that_is_drawn(tmp_path):
    (write_set(tmp_path, [regions()]) / "classes.txt").write_text("sky\nroad\ncar\n")
    outline(tmp_path, 1, "sky", "car")
    assert np.array_equal(masks_of(tmp_path)[1][1], np.uint8([255, 0, 2])[regions()])


def test_one_unnamed_class_takes_the_shapes_name_and_several_are_asked_for(tmp_path):
    outline(write_set(tmp_path, [regions(2) * 255]), 1, "polyp")
    found, masks = masks_of(tmp_path)
    assert class_names(found) == ["background", "polyp"] and np.array_equal(masks[0], masks[1])
    with pytest.raises(ThriftsegError, match=r"polyp.*classes\.txt"):
        masks_of(write_set(tmp_path, [regions()]))


def test_shapes_win_over_a_mask_of_the_same_image_which_is_named(tmp_path):
    outline(write_set(tmp_path, [regions(2)[::-1]] * 2), 1, "polyp")
    found, masks = masks_of(tmp_path)
    assert np.array_equal(masks[1], regions(2)) and len(masks) == 2
    assert [out.file for out in found.left_out] == [str(tmp_path / "masks/1.png")]


def test_coco_and_labelme_together(tmp_path):
    outline(tmp_path, 0, "weed")
    save(tmp_path / "images/1.png", photo(1))
    coco = {
        "images": [{"id": 1, "file_name": "1.png"}],
        "annotations": [{"image_id": 1, "category_id": 7, "segmentation": [[4, 6, 18, 6, 18, 30, 4, 30]]}],
        "categories": [{"id": 7, "name": "crop"}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    found, masks = masks_of(tmp_path)
    assert [class_names(found)[masks[number][10, 10]] for number in (0, 1)] == ["weed", "crop"]
