import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.drawn_data import class_names, photo, regions, save, surveyed, write_set
from thriftseg.data.checking.check import check
from thriftseg.data.splitting.splits import preview_splits
from thriftseg.errors import ThriftsegError
from thriftseg.settings.data import DataSettings
from thriftseg.settings.parsing import data_settings

WORDS = st.sampled_from(["", "tile_", "a-", "x ", "GT", "roi.v2_", "é"])
ENDINGS = st.sampled_from(["", "_rgb", "-b", ".final", " (cut)", "_v2"])


def pairs_in(root, **settings):
    found = surveyed(root, **settings)
    found.require_usable()
    return {item.sample.name: str(item.sample.mask_file.relative_to(root)) for item in found.labelled}


@settings(max_examples=20)
@given(WORDS, WORDS, ENDINGS, ENDINGS, st.sampled_from(["{}", "{:03}"]), st.sampled_from(["", "site{}/"]))
def test_names_pair_by_what_they_share_whatever_the_words(start, mask_start, end, mask_end, number, site):
    with tempfile.TemporaryDirectory() as folder:
        root, expected = Path(folder), {}
        for n in (1, 2, 7, 10, 12, 21):
            image = f"{site.format(n % 2)}one/{start}{n}{end}.jpg"
            save(root / image, photo(n))
            if n != 7:
                expected[image] = f"{site.format(n % 2)}two/{mask_start}{number.format(n)}{mask_end}.png"
                save(root / expected[image], regions())
        assert pairs_in(root) == expected


def test_patterns_say_the_split_the_class_and_the_group(tmp_path):
    for n, split in enumerate(["train"] * 6 + ["testing"] * 2):
        save(tmp_path / f"{split}_p{n // 2}_{n}.jpg", photo(n))
        save(tmp_path / f"drawn/{n}-leaf.png", regions() > 0)
        if n % 2:
            save(tmp_path / f"drawn/{n}-spot.png", regions() == 2)
    data = data_settings(tmp_path, ["data.images={split}_{group}_{id}.jpg", "data.masks=./drawn\\{id}-{class}.PNG"])
    found = surveyed(tmp_path, images=data.images, masks=data.masks)
    assert (found.problems, class_names(found)) == ([], ["background", "leaf", "spot"])
    assert np.array_equal(found.items[1].sample.mask(), regions())
    splits = preview_splits(found, data).labelled
    assert {name: len({item.sample.group for item in items}) for name, items in splits.items()} == {
        "train": 2,
        "val": 1,
        "test": 1,
    }


@pytest.mark.parametrize("given_side", [{"masks": "b/{id}.png"}, {"images": "images/{id}.png"}])
def test_one_pattern_is_enough_to_settle_a_rivalry(tmp_path, given_side):
    rival = "b" if "masks" in given_side else "depth"
    write_set(tmp_path, [regions()] * 3)
    for n in range(3):
        save(tmp_path / f"{rival}/{n}.png", regions() if rival == "b" else photo(9 + n))
    with pytest.raises(ThriftsegError, match=f"(?s)-S 'data.*{rival}/"):
        surveyed(tmp_path)
    found = surveyed(tmp_path, **given_side)
    assert (len(found.labelled), len(found.items)) == (3, 3)
    assert [problem.stops_run for problem in found.problems] == [False] * len(found.left_out) == [False] * 3


def test_a_pattern_that_pairs_nothing_is_refused_with_one_that_does(tmp_path):
    write_set(tmp_path, [regions()] * 3)
    with pytest.raises(ThriftsegError, match=r"(?s)pairs no mask.*data\.masks=masks/\{id\}\.png"):
        pairs_in(tmp_path, images="images/{id}.png", masks="mask/{id}.png")
    with pytest.raises(ThriftsegError, match="may have only"):
        data_settings(tmp_path, ["data.masks={name}.png"])


def test_jpeg_masks_that_no_name_tells_are_offered(tmp_path):
    for n in range(3):
        save(tmp_path / f"one/{n}.jpg", photo(n))
        save(tmp_path / f"two/{n}.jpg", regions(2) * 255, quality=100)
    with pytest.raises(ThriftsegError, match=r"data\.masks=two/"):
        pairs_in(tmp_path)


def test_a_picture_that_looks_like_a_mask_is_never_passed_over(tmp_path):
    save(write_set(tmp_path, [regions()] * 3) / "notes/figure 4.png", regions())
    save(tmp_path / "images/4.png", photo(4))
    with pytest.raises(ThriftsegError, match=r"figure 4\.png: a mask without an image"):
        pairs_in(tmp_path)


def test_sets_with_the_same_numbers_keep_their_own_masks(tmp_path):
    folders = {"north/pics": "north/gt", "south/a/images": "south/b/labels"}
    for place, (images, masks) in enumerate(folders.items()):
        for n in range(3):
            save(tmp_path / f"{images}/{n}.jpg", photo(3 * place + n))
            save(tmp_path / f"{masks}/{n}.png", regions())
    assert pairs_in(tmp_path) == {f"{i}/{n}.jpg": f"{m}/{n}.png" for i, m in folders.items() for n in range(3)}


def test_numbered_masks_that_every_image_has_may_be_classes(tmp_path):
    for n in (5, 6, 7):
        save(tmp_path / f"images/a{n}.jpg", photo(n))
        for label in (1, 2):
            save(tmp_path / f"masks/a{n}_{label}.png", regions() == label)
    with pytest.raises(ThriftsegError, match="classes or objects"):
        surveyed(tmp_path)


def test_every_file_has_a_role_and_like_problems_take_a_few_lines(tmp_path, capsys):
    write_set(tmp_path, [regions(2) * 255] * 30, ".jpg")
    for name in ("README.md", ".DS_Store", "scan.nii.gz", "classes.txt"):
        (tmp_path / name).write_text("background\nleaf")
    check(tmp_path, DataSettings(source="data"), as_json=True, sheet=None)
    report = json.loads(capsys.readouterr().out)
    assert report["files"] == {"images": 30, "masks": 30, "annotations": 1, "unused": 3}
    assert [entry["reason"][:8] for entry in report["left_out"]] == ["a hidden", "not an i", "NIfTI fi"]
    check(tmp_path, DataSettings(source="data"), as_json=False, sheet=None)
    shown = capsys.readouterr().out
    assert shown.count("JPEG compression") == 3 and "and 27 more" in shown and 'data.masks: "masks/{id}.jpg"' in shown


def test_folders_that_may_be_scenes_ask_for_groups(tmp_path):
    for n in range(12):
        save(tmp_path / f"patient{n % 3}/images/{n}.jpg", photo(n))
        save(tmp_path / f"patient{n % 3}/masks/{n}.png", regions())
    found = surveyed(tmp_path)
    asked = [preview_splits(found, DataSettings(source="data", group_by=by)).problems for by in (None, "folder")]
    assert "data.group_by" in asked[0][0].message and asked[1] == []


def test_an_empty_split_list_is_an_error(tmp_path):
    (write_set(tmp_path, [regions()] * 3) / "test.txt").write_text("\n")
    with pytest.raises(ThriftsegError, match=r"test\.txt: lists no image"):
        surveyed(tmp_path)


def test_a_trace_of_black_among_colours_is_no_class(tmp_path):
    mask = np.uint8([(60, 16, 152), (132, 41, 246), (254, 221, 58)])[regions()]
    mask[0, :2] = 0
    assert len(surveyed(write_set(tmp_path, [mask])).catalog.classes) == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.json", '["background", "crop", "weed"]'),
        ("classes.json", '{"weed": 2, "crop": 1}'),
        ("id2label.json", '{"0": "background", "1": "crop", "2": "weed"}'),
        ("info.yaml", "classes:\n- {name: crop, id: 1}\n- {name: weed, id: 2}"),
    ],
)
def test_class_names_in_json_or_yaml(tmp_path, name, content):
    (write_set(tmp_path, [regions()]) / name).write_text(content)
    found = surveyed(tmp_path)
    assert (found.problems, class_names(found)) == ([], ["background", "crop", "weed"])


@pytest.mark.parametrize(
    ("name", "names", "bands", "splits"),
    [
        ("naip-rgbn", ["background", *(f"class_{n}" for n in range(1, 6))], 4, {"train": 129, "val": 43, "test": 43}),
        ("coffee-leaf", ["background", "leaf", "symptom"], 3, {"train": 133, "test": 50}),
    ],
)
def test_public_data_as_it_lies(real_data, name, names, bands, splits):
    found = surveyed(real_data / name)
    found.require_usable()
    assert (class_names(found), found.bands.count) == (names, bands)
    assert {split: sum(item.sample.split == split for item in found.labelled) for split in splits} == splits


def test_masks_of_two_namings_never_go_to_namesakes_in_the_pool(tmp_path):
    for n in range(6):
        save(tmp_path / f"images/{n}.jpg", photo(n))
        save(tmp_path / f"unlabelled/{n}.jpg", photo(9 + n))
        save(tmp_path / f"masks/{n}{'_mask' * (n > 3)}.png", regions())
    assert list(pairs_in(tmp_path)) == [f"images/{n}.jpg" for n in range(6)]


def test_a_class_may_show_in_both_its_folder_and_its_files_names(tmp_path):
    for n in (3, 4, 5):
        save(tmp_path / f"photos/eye_{n}.jpg", photo(n))
        for label, name in enumerate(("bleeding/eye_{}_BL.png", "spots/eye_{}_SP.png"), 1):
            save(tmp_path / "truth" / name.format(n), regions() == label)
    found = surveyed(tmp_path)
    assert class_names(found) == ["background", "bleeding", "spots"]
    assert np.array_equal(found.items[0].sample.mask(), regions())


def test_objects_that_are_named_by_hashes(tmp_path):
    for n in range(8):
        folder, *objects = (hashlib.sha256(bytes([n, part])).hexdigest() for part in range(3))
        save(tmp_path / f"{folder}/images/{folder}.png", photo(n))
        for label, name in enumerate(objects, 1):
            save(tmp_path / f"{folder}/masks/{name}.png", regions() == label)
    found = surveyed(tmp_path)
    assert found.problems == [] and found.class_pixels == [8 * np.sum(regions() == 0), 8 * np.sum(regions() > 0)]
