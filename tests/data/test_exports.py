import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from tests.data.drawn_data import class_names, photo, regions, save, surveyed
from thriftseg.data.masks import read_index_mask
from thriftseg.data.splitting.splits import assign_splits
from thriftseg.formats.labels import VOID
from thriftseg.settings.data import DataSettings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def write_labelme(root, name, shapes):
    save(root / f"{name}.jpg", photo(ord(name)))
    shapes = [dict(zip(("label", "shape_type", "points", "mask"), shape, strict=False)) for shape in shapes]
    document = {"shapes": shapes, "imagePath": "..\\old name.jpg", "imageHeight": 48, "imageWidth": 64}
    (root / f"{name}.json").write_text(json.dumps(document))


def write_coco(root, annotations, name="annotations.json"):
    images = [{"id": n, "file_name": f"{n}.jpg", "height": 48, "width": 64} for n in range(2)]
    for number in range(3):
        save(root / f"images/{number}.jpg", photo(number))
    categories = [
        {"id": 0, "name": "plants", "supercategory": "none"},
        {"id": 10, "name": "weed", "supercategory": "plants"},
        {"id": 3, "name": "crop", "supercategory": "plants"},
    ]
    annotations = [{"image_id": 0, "category_id": category, **rest} for category, rest in annotations]
    (root / name).write_text(json.dumps({"images": images, "categories": categories, "annotations": annotations}))


def test_labelme_shapes_empty_files_and_the_pool(tmp_path):
    patch = io.BytesIO()
    Image.new("L", (4, 4), 1).save(patch, "PNG")
    shapes = [
        ("weed", "rectangle", [[20, 20], [2, 2]]),
        ("crop ", "circle", [[40, 10], [45, 10]]),
        ("__ignore__", "polygon", [[2, 2], [8, 2], [2, 8]]),
        ("crop", "linestrip", [[0, 40], [30, 40]]),
        ("weed", "mask", [[50, 40], [53, 43]], base64.b64encode(patch.getvalue()).decode()),
    ]
    write_labelme(tmp_path, "a", shapes)
    write_labelme(tmp_path, "b", [])
    save(tmp_path / "c.jpg", photo(0))
    found = surveyed(tmp_path)
    assert (found.problems, class_names(found)) == ([], ["background", "crop", "weed"])
    mask = found.items[0].sample.mask()
    assert [mask[at] for at in ((15, 15), (10, 43), (3, 3), (42, 10), (43, 53), (44, 54))] == [2, 1, VOID, 1, 2, 0]
    assert [item.class_pixels for item in found.items[1:]] == [(48 * 64, 0, 0), ()]
    assert "no shapes" in found.catalog.notes[0]


def test_faulty_labelme_files_are_named_and_stay_out_of_the_pool(tmp_path):
    for name in "abc":
        write_labelme(tmp_path, name, [("weed", "polygon", [[2, 2], [30, 2], [2, 30]][: 2 if name == "b" else 3])])
    (tmp_path / "c.json").write_text('{"sha')
    found = surveyed(tmp_path)
    assert {problem.file for problem in found.problems} == {str(tmp_path / "b.json"), str(tmp_path / "c.json")}
    assert [item.sample.name for item in found.items] == ["a.jpg"]


@pytest.mark.parametrize("form", ["polygon", "counts", "compressed"])
def test_coco_polygons_and_run_lengths(tmp_path, form):
    weed = np.asfortranarray(regions() == 2).astype(np.uint8)
    changes = np.flatnonzero(np.diff(weed.ravel("F"), prepend=0, append=2))
    segmentation = {
        "polygon": [[18, 6, 32, 6, 32, 30, 18, 30]],
        "counts": {"size": [48, 64], "counts": np.diff(changes, prepend=0).tolist()},
        "compressed": {"size": [48, 64], "counts": coco_masks.encode(weed)["counts"].decode()},
    }[form]
    under_it = [[4, 6, 32, 6, 32, 30, 4, 30]]
    write_coco(tmp_path, [(10, {"segmentation": segmentation}), (3, {"segmentation": under_it})], "instances_val.json")
    found = surveyed(tmp_path)
    assert (found.problems, class_names(found)) == ([], ["background", "crop", "weed"])
    assert np.array_equal(found.items[0].sample.mask(), regions())
    assert [(item.sample.split, item.class_pixels) for item in found.items[1:]] == [("val", (3072, 0, 0)), (None, ())]
    assert "no annotation" in found.catalog.notes[0]


@pytest.mark.parametrize("counts", [[5, 5], [9999999], "52"])
def test_run_lengths_that_do_not_fill_the_image_are_a_problem(tmp_path, counts):
    write_coco(tmp_path, [(3, {"segmentation": {"size": [48, 64], "counts": counts}})])
    assert "don't add up" in surveyed(tmp_path).problems[0].message


def test_coco_files_in_split_folders_find_their_own_images(tmp_path):
    for folder in ("train", "valid"):
        write_coco(tmp_path / folder, [(3, {"segmentation": [[0, 0, 9, 0, 9, 9]]})], "_annotations.coco.json")
    found = surveyed(tmp_path)
    assert found.problems == []
    assert [item.sample.split for item in found.labelled] == ["train", "train", "val", "val"]


def test_a_coco_box_without_an_outline_is_not_background(tmp_path):
    write_coco(tmp_path, [(3, {"bbox": [40, 30, 10, 10]}), (3, {"segmentation": [[0, 0, 9, 0, 9, 9]]})])
    assert surveyed(tmp_path).items[0].sample.mask()[35, 45] == VOID


@pytest.mark.parametrize(("export", "agreement"), [("labelme", 0.999), ("coco", 0.97)])
def test_real_polygons_match_labelmes_own_masks(real_data, export, agreement):
    expected = real_data / "exports/labelme-expected"
    theirs = np.array(["background", *(expected / "class_names.txt").read_text().splitlines()[1:]] + ["void"] * 235)
    found = surveyed(real_data / "exports" / export)
    ours = np.array(class_names(found) + ["void"] * 255)
    assert (found.problems, len(found.labelled), len(found.items)) == ([], 3, 3)
    for item in found.items:
        truth = read_index_mask(expected / "SegmentationClass" / f"{item.sample.image.stem}.png")
        same = ours[item.sample.mask()] == theirs[truth]
        assert (same if export == "labelme" else same[truth != VOID]).mean() > agreement


def test_the_real_roboflow_export(real_data):
    found = surveyed(real_data / "exports/roboflow")
    assert ["frame_0108" in problem.file and problem.stops_run for problem in found.problems] == [True, True]
    assert class_names(found)[:3] == ["background", "Road", "bin"]
    problems = assign_splits(found, DataSettings(source="roboflow"), None).problems
    near = {problem.file.split("frame_")[1][:4] for problem in problems if "near-duplicate" in problem.message}
    assert near == {"0104", "0177"}


def test_cwfid_as_published(real_data):
    found = surveyed(real_data / "cwfid")
    splits = assign_splits(found, DataSettings(source="cwfid"), None)
    assert (found.problems, len(found.catalog.classes), found.suggested_scale()) == ([], 3, 1)
    assert [len(items) for items in splits.labelled.values()] == [33, 6, 21]
    assert [problem.file.endswith("028_image.jpg") for problem in splits.problems] == [True]
