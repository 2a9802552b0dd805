import numpy as np
import pytest

from tests.data.drawn_data import class_names, exif, photo, regions, save, surveyed, write_set
from thriftseg.data.images import read_image
from thriftseg.errors import ThriftsegError


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/{}.jpg", "masks/{}.png", None),
        ("Images/Café {}.JPG", "Labels/Cafe\u0301 {}.PNG", None),
        ("{}.jpg", "{}_mask.png", None),
        ("{}.jpg", "{}.png", None),
        ("{}.jpg", "{}.jpg.png", None),
        ("img{}.png", "mask_00{}.png", None),
        ("images/00{}_image.jpg", "annotations/00{}_annotation.png", None),
        ("fotos/{}.png", "masken/{}.png", None),
        ("images/f{}.png", "labels/f{}_L.png", None),
        ("images/2{}_training.tif", "1st_manual/2{}_manual1.gif", None),
        ("images/label_{}.jpg", "masks/label_{}.png", None),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", None),
        ("segmentation project/{}.jpg", "segmentation project/{}-gt.png", None),
        ("patient{}/image.png", "patient{}/mask.png", None),
        ("field{}/images/a.jpg", "field{}/masks/a.png", None),
        ("images/train_station/{}.jpg", "masks/train_station/{}.png", None),
        ("valid/images/{}.jpg", "valid/masks/{}.png", "val"),
        ("img_dir/Test/{}.jpg", "ann_dir/Test/{}.png", "test"),
        ("train/{}.jpg", "train_masks/{}_mask.gif", "train"),
        ("val/{}.png", "valannot/{}.png", "val"),
        ("leftImg8bit/val/ulm/ulm_{}_leftImg8bit.png", "gtFine/val/ulm/ulm_{}_gtFine_labelIds.png", "val"),
    ],
)
def test_masks_find_their_images(tmp_path, image, mask, split):
    for number in (1, 2, 3):
        save(tmp_path / image.format(number), photo(number))
        if number < 3:
            save(tmp_path / mask.format(number), regions(number + 1))
    (tmp_path / ".DS_Store").write_text("litter")
    save(tmp_path / ("segmentation project" if "project" in image else "unlabelled") / "other.jpg", photo(9))
    found = surveyed(tmp_path)
    assert found.problems == []
    pairs = [(item.sample.image, item.sample.mask_file, item.sample.split) for item in found.labelled]
    assert pairs == [(tmp_path / image.format(n), tmp_path / mask.format(n), split) for n in (1, 2)]
    assert len(found.items) == 4


def test_a_mask_never_goes_to_a_namesake_in_another_split_or_field(tmp_path):
    for folder in ("train/a", "test/a", "train/b"):
        write_set(tmp_path / folder, [regions()] * 2)
    for name in ("train/a/masks/0.png", "test/a/images/0.png", "train/b/images/0.png"):
        (tmp_path / name).unlink()
    orphans = {problem.file for problem in surveyed(tmp_path).problems if "without an image" in problem.message}
    assert orphans == {str(tmp_path / "test/a/masks/0.png"), str(tmp_path / "train/b/masks/0.png")}


def test_a_mask_never_goes_to_an_image_with_another_ending(tmp_path):
    for name in ("images/1_left", "images/2_right", "masks/1_left", "masks/2_left"):
        save(tmp_path / f"{name}.png", regions())
    assert [problem.file for problem in surveyed(tmp_path).problems] == [str(tmp_path / "masks/2_left.png")]


def test_a_cvat_export(tmp_path):
    colours = np.array([(0, 0, 0), (250, 50, 83), (36, 179, 83)], np.uint8)
    for name, mask in (("a", regions()), ("b c", regions(1))):
        save(tmp_path / f"JPEGImages/{name}.jpg", photo(len(name)))
        save(tmp_path / f"SegmentationClass/{name}.png", colours[mask])
        save(tmp_path / f"SegmentationObject/{name}.png", mask)
    (tmp_path / "labelmap.txt").write_text("background:0,0,0::\nweed:250,50,83::\ncrop:36,179,83::\nstone:1,2,250::\n")
    (tmp_path / "ImageSets/Segmentation").mkdir(parents=True)
    (tmp_path / "ImageSets/Segmentation/Train.txt").write_text("a\nb c\n")
    found = surveyed(tmp_path)
    assert (found.problems, class_names(found)) == ([], ["background", "weed", "crop", "stone"])
    assert np.array_equal(found.items[0].sample.mask(), regions())
    assert [item.sample.split for item in found.items] == ["train", "train"]
    assert "background: 1 (JPEGImages/b c.jpg)" in found.catalog.notes[0]


@pytest.mark.parametrize(
    "lists",
    [
        {"train.txt": "\ufeff007\r\n 010.png \r\n\r\n", "test.txt": "images\\008.png masks\\008.png"},
        {"lists/train.csv": "filename,note\n7,a\n10,b", "lists/test.csv": "id;image\n1;/old/place/images/008.png"},
        {"split.yaml": "train: [007, 010]\ntest:\n- 8"},
        {"splits.json": '{"training": ["007.png", "010.png"], "testing": ["008"]}'},
        {"splits.csv": "Image; Split\n007.png; Train\n010.png; train\n008.png; TEST"},
    ],
)
def test_split_lists_as_people_write_them(tmp_path, lists):
    for number in (7, 8, 10):
        save(tmp_path / f"images/{number:03}.png", photo(number))
        save(tmp_path / f"masks/{number:03}.png", regions())
    for name, text in lists.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    found = surveyed(tmp_path)
    assert (found.problems, [item.sample.split for item in found.items]) == ([], ["train", "test", "train"])


def test_a_test_list_that_matches_nothing_stops_the_run(tmp_path):
    (write_set(tmp_path, [regions()]) / "test.txt").write_text("other.png")
    with pytest.raises(ThriftsegError, match=r"test\.txt.*other\.png"):
        surveyed(tmp_path, skip_bad_files=True).require_usable()


@pytest.mark.parametrize("drawn_upright", [True, False])
def test_masks_stay_aligned_with_turned_photos(tmp_path, drawn_upright):
    for orientation, turns in ((6, -1), (3, 2), (1, 0)):
        save(tmp_path / f"images/{orientation}.png", np.dstack([regions() * 100] * 3), exif=exif(orientation))
        save(tmp_path / f"masks/{orientation}.png", np.rot90(regions(), turns * drawn_upright))
    found = surveyed(tmp_path)
    aligned = [np.array_equal(read_image(item.sample.image)[..., 0], item.sample.mask() * 100) for item in found.items]
    assert (found.problems, aligned) == ([], [True] * 3)


def test_bad_files_stop_a_run_until_they_are_left_out(tmp_path):
    write_set(tmp_path, [regions()] * 5)
    (tmp_path / "images/0.png").write_bytes(b"")
    (tmp_path / "images/1.png").unlink()
    save(tmp_path / "masks/2.png", regions(4, 50, 70))
    with pytest.raises(ThriftsegError, match=r"(?s)1\.png.*0\.png.*2\.png.*data\.exclude.*data\.skip_bad_files"):
        surveyed(tmp_path).require_usable()
    excluded = surveyed(tmp_path, exclude=["images/0.png", "masks/[12].*"])
    assert (excluded.problems, len(excluded.catalog.classes)) == ([], 3)
    for found in (excluded, surveyed(tmp_path, skip_bad_files=True)):
        found.require_usable()
        assert [item.sample.name for item in found.items] == ["images/3.png", "images/4.png"]
    assert "matches no" in surveyed(tmp_path, exclude=["typo*"]).problems[1].message


def test_the_scale_follows_the_masks_detail(tmp_path):
    scales = []
    for width in (8, 64, 640):
        save(tmp_path / "images/a.bmp", np.zeros((1280, 1280), np.uint8))
        stripes = np.arange(1280) // width
        save(tmp_path / "masks/a.png", ((stripes[:, None] + stripes) % 2).astype(np.uint8))
        scales.append(surveyed(tmp_path).suggested_scale())
    assert scales == [1, 0.5, 0.125]
