"""From archives with the official id lists to the papers' splits."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.voc_archives import Ids, as_tar, build_archives, jpeg, serve, trust, write_files
from thriftseg.data.archives import provide
from thriftseg.data.checking.survey import survey
from thriftseg.data.sources.voc import read_pascal_voc
from thriftseg.data.splitting.splits import assign_splits
from thriftseg.settings.data import DataSettings

POOL = [f"2012_{number:06d}" for number in range(100)]


@pytest.fixture(scope="module")
def official(real_data):
    paths = {name: real_data / "voc2012-lists" / f"{name}.txt" for name in ("train", "val", "train_aug")}
    paths["test"] = real_data / "VOCdevkit/VOC2007/ImageSets/Segmentation/test.txt"
    return {name: path.read_text().split() for name, path in paths.items()}


@pytest.fixture(scope="module")
def downloaded(official, tmp_path_factory):
    """The unpacked folder. SBD's lists overlap VOC's train and val, as they really do; its files are empty."""
    train, val, test = official["train"], official["val"], official["test"]
    ids = replace(Ids.small(), train=train, val=val, test_2007=test, sbd=[], unlabelled=POOL)
    files = build_archives(ids, keys=["voc2012", "voc2007-test"])
    sbd = sorted({*official["train_aug"], *val[:900]} - set(train[:300]))
    members = {"train.txt": "\n".join(sbd[::2]).encode(), "val.txt": "\n".join(sbd[1::2]).encode()}
    members |= {path: b"" for name in sbd for path in (f"img/{name}.jpg", f"cls/{name}.mat")}
    files["benchmark.tgz"] = as_tar({f"benchmark_RELEASE/dataset/{path}": members[path] for path in members}, "w:gz")

    folder = tmp_path_factory.mktemp("voc")
    disguised = {"VOCdevkit/VOC2012/JPEGImages/2012_999999.jpg": jpeg(test[0], (24, 32))}
    write_files(folder / "archives", {"VOC2012test.tar": as_tar(disguised)})
    with pytest.MonkeyPatch.context() as monkeypatch, serve(files) as server:
        trust(monkeypatch, files)
        for protocol in ("2012", "2012-aug"):
            settings = DataSettings(source="voc", voc_protocol=protocol, mirror=server.url)
            provide(settings, folder / "archives", folder / "unpacked")
    return folder / "unpacked"


@pytest.fixture(scope="module")
def surveyed(downloaded):
    settings = DataSettings(source="voc")
    return survey(read_pascal_voc(downloaded, settings), settings)


@pytest.mark.parametrize(
    ("keep_overlap", "sizes", "leaked"), [(False, [1358, 1345, 210], 0), (True, [1464, 1449, 210], 210)]
)
def test_2012_comes_to_the_published_sizes(surveyed, keep_overlap, sizes, leaked):
    surveyed.require_usable()
    splits = assign_splits(surveyed, DataSettings(source="voc", keep_overlap=keep_overlap), None)
    train, val, test = ([item.digest for item in items] for items in splits.labelled.values())
    assert [len(train), len(val), len(test)] == sizes
    assert len(set(test) & {*train, *val}) == leaked
    assert any("inflated" in note for note in splits.notes) == keep_overlap

    assert sum(item.sample.mask is None for item in surveyed.items) == len(POOL) + 1
    assert [len(items) for items in splits.pool.values()] == [70, 15, 15]
    assert not {item.digest for items in splits.pool.values() for item in items} & {*train, *val, *test}


def test_train_aug_is_the_official_list(downloaded, official):
    catalog = read_pascal_voc(downloaded, DataSettings(source="voc", voc_protocol="2012-aug"))
    assert Counter(sample.split for sample in catalog.samples) == {"train": 10_582, "test": 1449}
    assert {sample.name for sample in catalog.samples if sample.split == "train"} == set(official["train_aug"])
    assert catalog.problems == []
