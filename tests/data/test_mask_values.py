import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.data.drawn_data import class_names, regions, save, surveyed, write_set
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, default_colour

COLOURS = np.array([(0, 0, 0), (0, 200, 0), (200, 0, 0)], np.uint8)
VOC_PALETTE = [default_colour(number) for number in range(256)]


def first_mask(root, **settings):
    found = surveyed(root, **settings)
    found.require_usable()
    return found.items[0].sample.mask()


def with_255_block():
    mask = regions()
    mask[32:, 20:50] = 255
    return mask


def outlined():
    mask = regions()
    mask[cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0] = 255
    return mask


def clicks():
    mask = np.full((48, 64), 255, np.uint8)
    mask[2:5, 2:5], mask[12:15, 12:15], mask[22:25, 22:25] = 0, 1, 2
    return mask


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (regions(), regions()),
        (np.dstack([regions()] * 3), regions()),
        (regions().astype(np.uint16), regions()),
        (regions().astype(np.uint16) * 1000, regions()),
        (np.array([0, 32768, 65535], np.uint16)[regions()], regions()),
        (np.array([0, 128, 255], np.uint8)[regions()], regions()),
        (COLOURS[regions()], regions()),
        (np.array(VOC_PALETTE, np.uint8)[outlined()], outlined()),
        (regions(2) * 255, regions(2)),
        (regions(2) > 0, regions(2)),
        (np.dstack([regions(2) * 0] * 3 + [regions(2) * 255]), regions(2)),
        (outlined(), outlined()),
        (clicks(), clicks()),
    ],
)
def test_each_kind_of_mask_gives_its_class_numbers(tmp_path, stored, expected):
    found = surveyed(write_set(tmp_path, [stored]))
    assert found.problems == []
    assert np.array_equal(found.items[0].sample.mask(), expected)
    assert found.class_pixels == np.bincount(expected[expected != VOID]).tolist()


@given(
    st.lists(
        st.tuples(*[st.integers(0, 255)] * 3).filter(lambda c: len(set(c)) > 1), min_size=1, max_size=4, unique=True
    )
)
def test_any_colours_give_one_class_each(colours):
    truth = regions(len(colours) + 1)
    with tempfile.TemporaryDirectory() as folder:
        mask = first_mask(write_set(Path(folder), [np.array([(0, 0, 0), *colours], np.uint8)[truth]]))
    assert len(set(zip(truth.flat, mask.flat, strict=True))) == len(np.unique(mask)) == len(colours) + 1
    assert mask[0, 0] == 0


@pytest.mark.parametrize("classes", [2, 3, 11, 40])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_255_among_class_numbers_is_ignored(tmp_path, classes, dtype):
    mask = np.tile(np.arange(64) * classes // 64, (48, 1)).astype(dtype)
    mask[32:, 20:50] = 255
    assert np.array_equal(first_mask(write_set(tmp_path, [mask])), mask)
    assert first_mask(tmp_path, value_255="class")[40, 30] == classes


def test_a_mix_of_0_1_and_0_255_masks_stops(tmp_path):
    with pytest.raises(ThriftsegError, match=r"data\.value_255"):
        first_mask(write_set(tmp_path, [regions(2), regions(2) * 255]), skip_bad_files=True)


def test_the_palette_or_the_class_list_can_settle_255(tmp_path):
    assert first_mask(write_set(tmp_path / "a", [with_255_block()], palette=VOC_PALETTE))[40, 30] == VOID
    root = write_set(tmp_path / "b", [with_255_block()])
    (root / "classes.txt").write_text("soil\ncrop\nweed\n")
    assert first_mask(root)[40, 30] == VOID
    (root / "classes.txt").write_text("0 soil\n1 crop\n2 weed\n255 stone\n")
    assert first_mask(root)[40, 30] == 3


def test_masks_that_an_editor_saved_again_keep_their_classes(tmp_path):
    write_set(tmp_path, [regions()] * 3, palette=COLOURS.tolist())
    save(tmp_path / "masks/1.png", 2 - regions(), COLOURS[::-1].tolist())
    save(tmp_path / "masks/2.png", COLOURS[regions()])
    assert [np.array_equal(item.sample.mask(), regions()) for item in surveyed(tmp_path).items] == [True] * 3


@pytest.mark.parametrize("damage", ["anti-aliasing", "JPEG"])
@pytest.mark.parametrize("colours", [np.array([0, 255], np.uint8), np.array([0, 128, 255], np.uint8), COLOURS])
def test_strays_are_reported_and_make_no_classes(tmp_path, damage, colours):
    truth = regions(len(colours))
    if damage == "JPEG":
        write_set(tmp_path, [colours[truth]], ".jpg", quality=85)
    else:
        write_set(tmp_path, [cv2.GaussianBlur(colours[truth], (3, 3), 0.5)])
    found = surveyed(tmp_path)
    assert len(found.catalog.classes) == len(colours)
    assert [(damage in problem.message, problem.stops_run) for problem in found.problems] == [(True, False)]
    mask = found.items[0].sample.mask()
    assert np.mean((mask == truth) | (mask == VOID)) > 0.995
    assert np.mean(mask == truth) > 0.9


def test_class_numbers_in_a_jpeg_stop_the_run(tmp_path):
    with pytest.raises(ThriftsegError, match="as PNG"):
        first_mask(write_set(tmp_path, [regions()], ".jpg"))


def test_lines_one_pixel_wide_are_classes(tmp_path):
    truth = np.zeros((48, 64), np.uint8)
    truth[10], truth[20] = 1, 2
    assert np.array_equal(first_mask(write_set(tmp_path, [COLOURS[truth]])), truth)


def test_200_classes_are_read_and_300_refused(tmp_path):
    stripes = np.arange(48 * 64).reshape(48, 64)
    assert len(surveyed(write_set(tmp_path, [(stripes % 200).astype(np.uint8)])).catalog.classes) == 200
    blocks = Image.fromarray(np.arange(300, dtype=np.uint16).reshape(15, 20)).resize((200, 150), 0)
    with pytest.raises(ThriftsegError, match="limit is 254"):
        first_mask(write_set(tmp_path, [blocks]))


@pytest.mark.parametrize(
    ("name", "text", "stored"),
    [
        ("classes.txt", "\ufeff background \r\ncrop\r\n\r\nweed\r\n", regions()),
        ("classes.txt", "crop\nweed", regions()),
        ("classes.txt", "background; crop; weed", regions()),
        ("classes.txt", "background\ncrop\nweed", regions() * 100),
        ("classes.txt", "1: crop\n2: weed", regions()),
        ("labels.txt", "__ignore__\nbackground\ncrop\nweed", regions()),
        ("_classes.csv", "Pixel Value; Class\r\n2; weed\r\n0; background\r\n1; crop", regions()),
        ("classes.csv", "name,value\nbackground,0\ncrop,128\nweed,255", np.array([0, 128, 255], np.uint8)[regions()]),
        ("class_dict.csv", "name,r,g,b\ncrop,0,200,0\nweed,200,0,0", COLOURS[regions()]),
        ("class_dict.csv", "Plants\nB,G,R,Name\n0,200,0,crop\n0,0,200,weed", COLOURS[regions()]),
        ("classes.txt", "crop #00c800\nweed #C80000", COLOURS[regions()]),
        ("label_colors.txt", "0 200 0\tcrop\n200 0 0\tweed", COLOURS[regions()]),
        ("labelmap.txt", "# label:color_rgb\ncrop:0,200,0::\nbackground:0,0,0::\nweed:200,0,0::", COLOURS[regions()]),
        ("labelmap.txt", "background:0,0,0::\ncrop:0,200,0::\nweed:200,0,0::", regions()),
    ],
)
def test_class_lists_as_people_write_them(tmp_path, name, text, stored):
    (write_set(tmp_path, [stored]) / name).write_bytes(text.encode())
    found = surveyed(tmp_path)
    assert (found.problems, class_names(found)) == ([], ["background", "crop", "weed"])
    assert np.array_equal(found.items[0].sample.mask(), regions())


@pytest.mark.parametrize(
    ("text", "stored", "complaint"),
    [
        ("soil\ncrop\nweed", COLOURS[regions()], "which class has which"),
        ("Pixel Value, Class\n0,\n1,\n2,", regions(), "name and its value"),
        ("background\ncrop", regions(), "doesn't list: 2"),
        ("soil,0\ncrop,1\nweed,1", regions(), "two classes have the value 1"),
        ("soil,0,0,0\ncrop,0,200,0", COLOURS[regions()], r"doesn't list: \(200, 0, 0\)"),
    ],
)
def test_a_class_list_that_does_not_fit_stops_the_run(tmp_path, text, stored, complaint):
    (write_set(tmp_path, [stored]) / "classes.txt").write_text(text)
    with pytest.raises(ThriftsegError, match=complaint):
        first_mask(tmp_path)


def test_scribbles_and_clicks_are_sparse_and_full_masks_with_much_void_are_not(tmp_path):
    edge_of_map, roi = regions(), np.full((48, 64), 255, np.uint8)
    edge_of_map[:, 20:] = 255
    roi[10:40, 10:40] = regions()[10:40, 10:40]
    found = surveyed(write_set(tmp_path, [clicks(), outlined(), edge_of_map, roi]))
    assert [item.sparse for item in found.items] == [True, False, False, False]
