from collections import Counter

import numpy as np
import pytest

from thriftseg.data.images import image_size
from thriftseg.data.sources.demo import generate_demo
from thriftseg.data.sources.voc import is_pascal_voc, read_pascal_voc
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.settings.data import DataSettings


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("images", "sizes"), [(40, (5, 5, 5, 25)), (400, (10, 32, 48, 310))])
def test_reads_as_voc_with_its_own_classes_and_a_note(tmp_path, images, sizes):
    generate_demo(tmp_path, images, seed=0)
    catalog = read_pascal_voc(tmp_path, DataSettings(source="demo", voc_protocol="2012"))
    assert is_pascal_voc(tmp_path)
    assert "generated" in catalog.notes[0]
    assert Counter(sample.split for sample in catalog.samples) == dict(
        zip(("train", "val", "test", None), sizes, strict=True)
    )
    assert all(sample.mask().shape == image_size(sample.image) for sample in catalog.samples if sample.mask)
    for split in ("train", "val", "test"):
        labels = np.concatenate([sample.mask().ravel() for sample in catalog.samples if sample.split == split])
        assert np.unique(labels).tolist() == [*range(len(catalog.classes)), VOID]
    assert len({sample.image.read_bytes() for sample in catalog.samples}) == images


def test_depends_on_the_seed_and_not_on_what_was_there(tmp_path):
    generate_demo(tmp_path / "a", 60, seed=1)
    other_seed = contents(tmp_path / "a")
    for name in "ab":
        generate_demo(tmp_path / name, 40, seed=0)
    files = contents(tmp_path / "a")
    assert files == contents(tmp_path / "b")
    assert all(content != other_seed[path] for path, content in files.items() if path.suffix == ".jpg")


def test_leaves_real_data_alone(tmp_path):
    own = tmp_path / "VOCdevkit" / "VOC2007" / "JPEGImages"
    own.mkdir(parents=True)
    with pytest.raises(ThriftsegError, match="left alone"):
        generate_demo(tmp_path, 40, seed=0)
    assert own.is_dir()
