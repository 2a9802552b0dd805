import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from tests.voc_archives import Ids, mask, sbd_members, write_files, year_members
from thriftseg.data.sources.voc import is_pascal_voc, read_pascal_voc
from thriftseg.errors import ThriftsegError
from thriftseg.settings.data import DataSettings

IDS, SIZE = Ids.small(3), (24, 32)
LISTS_2007 = {"train": IDS.train_2007, "val": IDS.val_2007, "test": IDS.test_2007}
MEMBERS = (
    year_members(2007, LISTS_2007, IDS.unlabelled_2007, SIZE)
    | year_members(2012, {"train": IDS.train, "val": IDS.val}, [*IDS.sbd, *IDS.unlabelled], SIZE)
    | sbd_members(IDS.sbd, SIZE)
)


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path, MEMBERS)


def read(root, protocol=None):
    return read_pascal_voc(root, DataSettings(source="x", voc_protocol=protocol))


def by_split(catalog):
    splits = {sample.split for sample in catalog.samples}
    assert all((sample.split is None) == (sample.mask is None) for sample in catalog.samples)
    return {split: [sample.name for sample in catalog.samples if sample.split == split] for split in splits}


@pytest.mark.parametrize("inner", ["", "VOCdevkit", "VOCdevkit/VOC2007"])
def test_2007_from_any_level(root, inner):
    assert is_pascal_voc(root / inner)
    assert by_split(read(root / inner, "2007")) == LISTS_2007 | {None: IDS.unlabelled_2007}


@pytest.mark.parametrize("protocol", ["2012", None])
def test_2012_tests_on_2007_and_notes_the_smaller_pool(root, protocol):
    catalog = read(root, protocol)
    pool = [*IDS.sbd[:3], *IDS.unlabelled]
    assert by_split(catalog) == {"train": IDS.train, "val": IDS.val, "test": IDS.test_2007, None: pool}
    assert "VOC2012test.tar" in catalog.notes[0]
    assert "gives 6 unlabelled" in catalog.notes[0]


def test_2012_alone_tests_on_its_val_and_says_so(root):
    catalog = read(root / "VOCdevkit" / "VOC2012")
    assert by_split(catalog)["test"] == IDS.val
    assert "VOC 2012 val" in catalog.notes[0]


def test_2012_aug_keeps_val_out_and_prefers_vocs_masks(root):
    catalog = read(root, "2012-aug")
    assert by_split(catalog) == {"train": [*IDS.train, *IDS.sbd[:3]], "test": IDS.val}
    for sample in catalog.samples:
        np.testing.assert_array_equal(sample.mask(), mask(sample.name, SIZE, void=sample.name not in IDS.sbd[:3]))


def test_a_damaged_sbd_mask_is_named(root):
    path = root / "benchmark_RELEASE/dataset/cls" / f"{IDS.sbd[0]}.mat"
    path.write_bytes(path.read_bytes()[:150])
    sample = next(sample for sample in read(root, "2012-aug").samples if sample.name == IDS.sbd[0])
    with pytest.raises(ThriftsegError, match=path.name):
        sample.mask()


@pytest.mark.parametrize(
    ("protocol", "removed", "named"),
    [
        ("2007", "VOCdevkit/VOC2007", "VOC2007"),
        ("2012", "VOCdevkit/VOC2007", "VOC2007.*test.txt"),
        ("2012", "VOCdevkit/VOC2012", "VOC2012"),
        ("2012-aug", "benchmark_RELEASE", "benchmark.tgz"),
    ],
)
def test_a_protocol_without_its_folders_is_an_error(root, protocol, removed, named):
    shutil.rmtree(root / removed)
    with pytest.raises(ThriftsegError, match=named):
        read(root, protocol)


def test_a_missing_mask_is_a_problem_and_its_image_stays_out_of_the_pool(root):
    path = root / "VOCdevkit/VOC2007/SegmentationClass" / f"{IDS.test_2007[0]}.png"
    path.unlink()
    catalog = read(root, "2007")
    assert [problem.file for problem in catalog.problems] == [str(path)]
    assert path.stem not in {sample.name for sample in catalog.samples}


def test_lists_saved_on_windows_read_the_same(root):
    clean = by_split(read(root))
    for path in root.rglob("*.txt"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    assert is_pascal_voc(root)
    assert by_split(read(root)) == clean


@pytest.mark.parametrize("own", ["labelmap.txt", "VOCdevkit/class_names.txt", "VOCdevkit/VOC2012/labelmap.txt"])
def test_an_export_with_its_own_classes_is_not_pascal(root, own):
    (root / own).write_text("background\nweed\n")
    assert not is_pascal_voc(root)


def test_other_images_in_a_folder_named_voc2007_are_not_pascal(tmp_path):
    assert not is_pascal_voc(tmp_path)
    assert not is_pascal_voc(write_files(tmp_path, year_members(2007, {"train": ["field_1"]}, [], SIZE)))


def test_real_voc_2007(real_data):
    catalog = read(real_data / "VOCdevkit")
    assert Counter(sample.split for sample in catalog.samples) == {"train": 209, "val": 213, "test": 210, None: 4589}
    first = catalog.samples[0].mask()
    assert {catalog.classes[number].name for number in np.unique(first)[1:-1]} == {"aeroplane", "person"}
    assert not any(is_pascal_voc(export) for export in (real_data / "exports").iterdir())


def test_public_data_needs_no_heavy_library():
    code = (
        "import sys, thriftseg.data.archives, thriftseg.data.weak, thriftseg.data.sources.demo;"
        "print({'torch', 'mlflow', 'dvc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
