"""Label Studio, CVAT's XML, YOLO, run lengths, and formats that are only named."""

import json

import numpy as np
import pytest

from tests.data.drawn_data import class_names, photo, regions, save, surveyed
from thriftseg.errors import ThriftsegError

CROP = [(4, 6), (18, 6), (18, 30), (4, 30)]


def only_mask(root, names=("background", "crop", "weed")):
    found = surveyed(root)
    found.require_usable()
    assert (class_names(found), len(found.labelled), len(found.items)) == (list(names), 1, 2)
    return found.labelled[0].sample.mask()


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate(("a b", "other")):
        save(tmp_path / f"images/{name}.jpg", photo(seed))
    return tmp_path


def brush(inside):
    """Label Studio's stream of bits, with every run as a repeat."""
    values = np.repeat(inside.ravel() * 255, 4)
    starts = np.flatnonzero(np.diff(values, prepend=-1))
    runs = zip(values[starts], np.diff(starts, append=len(values)), strict=True)
    bits = (
        f"{len(values):032b}{7:05b}" + "1111" * 4 + "".join(f"100{count - 1:016b}{value:08b}" for value, count in runs)
    )
    return list(int(bits + "0" * (-len(bits) % 8), 2).to_bytes((len(bits) + 7) // 8))


def test_label_studio(root):
    size = {"original_width": 64, "original_height": 48}
    points = (100 * np.array(CROP) / (64, 48)).tolist()
    result = [
        {"id": "x", "type": "polygon", "value": {"points": points}} | size,
        {"id": "x", "type": "labels", "value": {"labels": ["crop"]}},
        {"type": "brushlabels", "value": {"rle": brush(regions() == 2), "brushlabels": ["weed"]}} | size,
    ]
    tasks = [
        {"data": {"image": "/data/upload/3/0a1b2c3d-a%20b.jpg"}, "annotations": [{"result": result}]},
        {"data": {"image": "/data/local-files/?d=other.jpg"}, "annotations": [{"was_cancelled": True}]},
    ]
    tasks[1]["predictions"] = [{"result": result}]
    (root / "project.json").write_text(json.dumps(tasks))
    assert np.array_equal(only_mask(root), regions())
    result[2]["value"]["rle"] = result[2]["value"]["rle"][:20]
    (root / "project.json").write_text(json.dumps(tasks))
    with pytest.raises(ThriftsegError, match=r"project\.json.*cut short"):
        only_mask(root)


def test_cvats_xml(root):
    (root / "annotations.xml").write_text(
        """<?xml version="1.0" encoding="utf-8"?><annotations><meta><job><labels>
        <label><name>crop</name></label><label><name>weed</name></label></labels></job></meta>
        <image name="a b.jpg" width="64" height="48">
        <mask label="weed" rle="1, 14, 2, 14, 1" left="17" top="6" width="16" height="2" z_order="1"/>
        <box label="weed" xtl="14" ytl="12" xbr="36" ybr="26" rotation="90" z_order="1"/>
        <polygon label="crop" points="4,6;25,6;25,30;4,30" z_order="0"/></image></annotations>"""
    )
    assert np.array_equal(only_mask(root), regions())


def test_yolo_boxes_beside_polygons_are_ignored(root):
    (root / "labels").mkdir()
    (root / "labels/a b.txt").write_text(
        f"0 {' '.join(map(str, (np.array(CROP) / (64, 48)).ravel()))}\r\n1 .8 .8 .1 .1"
    )
    (root / "classes.txt").write_text("crop\nweed")
    mask = only_mask(root)
    assert np.array_equal(mask == 1, regions() == 1) and mask[38, 51] == 255


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [48, 64])
def test_run_lengths_go_whichever_way_fits_the_image(tmp_path, order, width):
    truth = regions(2, 48, width)
    save(tmp_path / "a.png", photo(0, 48, width) // 4 + 150 * truth[..., None])
    save(tmp_path / "b.png", photo(1))
    runs = np.flatnonzero(np.diff(truth.ravel(order), prepend=0, append=0)) + 1
    runs[1::2] -= runs[::2]
    (tmp_path / "masks.csv").write_text(f"img;rle_mask\na;{' '.join(map(str, runs))}\n")
    (tmp_path / "sample_submission.csv").write_text("img,rle_mask\nb,1 1\n")
    assert np.array_equal(only_mask(tmp_path, ["background", "foreground"]), truth)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("via.json", '{"a": {"regions": [{"shape_attributes": {}}]}}', "VIA.*COCO"),
        ("default.json", '{"categories": {}, "items": [{"annotations": []}]}', "Datumaro.*COCO"),
        ("a b.txt", "0 0.5 0.5 0.1 0.1\n", "YOLO's boxes.*polygons"),
        ("a b.xml", "<annotation><object><bndbox/></object></annotation>", "VOC's boxes"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_what_to_do(root, name, content, said):
    (root / name).write_text(content)
    with pytest.raises(ThriftsegError, match=said):
        only_mask(root)
