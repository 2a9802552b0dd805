import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tests.voc_archives import Ids, build_archives, jpeg, png, scribble_xml, scribbles, write_files
from thriftseg.data.archives import provide
from thriftseg.data.catalog import Sample
from thriftseg.data.sources.voc import CLASS_NAMES, read_pascal_voc
from thriftseg.data.weak import simulate_clicks, simulate_scribbles, weak_label_note, weak_label_reader
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, LabelClass
from thriftseg.settings.data import DataSettings

SIZE = (24, 32)
CLASSES = [LabelClass(name=name, colour=(0, 0, 0)) for name in CLASS_NAMES]


def settings(kind, seed=0):
    return DataSettings(source="x", weak_labels=kind, seed=seed)


@pytest.fixture
def read(tmp_path):
    def read(files, *names, kind="labels"):
        reader = weak_label_reader(settings(kind), write_files(tmp_path / "labels", files), CLASSES)
        write_files(tmp_path, {f"{name}.jpg": jpeg(name, SIZE) for name in names})
        return [reader(Sample(name, tmp_path / f"{name}.jpg")) for name in names]

    return read


@pytest.mark.parametrize("simulate", [simulate_scribbles, simulate_clicks])
@given(
    blocks=arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 1, 200, VOID])),
    scale=st.tuples(st.sampled_from([1, 2, 17, 120]), st.sampled_from([1, 3, 90])),
    seed=st.integers(0, 99),
)
def test_simulated_labels_are_never_wrong_and_miss_no_class(simulate, blocks, scale, seed):
    mask = blocks.repeat(scale[0], 0).repeat(scale[1], 1)
    weak = simulate(mask, np.random.default_rng(seed))
    assert np.all((weak == mask) | (weak == VOID))
    assert {*np.unique(weak), VOID} == {*np.unique(mask), VOID}


@pytest.mark.parametrize("kind", ["scribbles", "clicks"])
def test_simulation_follows_the_seed_and_the_name_and_is_marked(tmp_path, kind):
    def simulated(seed, name):
        sample = Sample(name, tmp_path / "a.jpg", lambda: np.zeros((90, 120), np.uint8))
        return weak_label_reader(settings(kind, seed), None, CLASSES)(sample).tobytes()

    assert simulated(0, "a") == simulated(0, "a")
    assert len({simulated(0, "a"), simulated(1, "a"), simulated(0, "b")}) == 3
    assert "simulated" in weak_label_note(settings(kind))
    assert "simulated" not in weak_label_note(settings("scribblesup"))


def test_simulated_labels_are_as_sparse_as_real_ones(real_data):
    catalog = read_pascal_voc(real_data / "VOCdevkit", settings(None))

    def share(kind, folder=None):
        reader = weak_label_reader(settings(kind), folder, catalog.classes)
        return np.mean([(reader(sample) != VOID).mean() for sample in catalog.samples[:40]])

    assert 0.02 < share("scribbles") < 0.03
    assert share("clicks") == pytest.approx(share("folder", real_data / "voc2007-clicks"), rel=0.3)


def test_scribblesup_from_its_archive(tmp_path):
    name = Ids.small().train[0]
    write_files(tmp_path, build_archives(Ids.small(), keys=["scribblesup"]) | {f"{name}.jpg": jpeg(name, SIZE)})
    provide(settings("scribblesup").model_copy(update={"mirror": str(tmp_path)}), tmp_path, tmp_path / "unpacked")
    write_files(tmp_path / "unpacked", {f"VOC/SegmentationClass/{name}.png": png(np.zeros(SIZE, np.uint8))})
    reader = weak_label_reader(settings("scribblesup"), tmp_path / "unpacked", CLASSES)
    np.testing.assert_array_equal(reader(Sample(name, tmp_path / f"{name}.jpg")), scribbles(name, SIZE))


def test_full_masks_never_pass_as_scribblesup(read):
    with pytest.raises(ThriftsegError, match="not unpacked"):
        read({"VOC/SegmentationClass/a.png": png(np.zeros(SIZE, np.uint8))}, "a", kind="scribblesup")


def test_xml_strokes_are_open_lines_3_px_wide_with_scribblesups_names(read):
    strokes = [("plane", [(4, 4), (20, 4), (20, 20)]), ("background", [(3, 20)]), ("person", [(28, 10), (40, 10)])]
    files = {
        "scribble_annotation/pascal_2012/a.xml": scribble_xml(SIZE, strokes).encode(),
        "scribble_annotation/pascal_context/a.xml": scribble_xml(SIZE, [("sky", [(1, 1)])]).encode(),
    }
    (weak,) = read(files, "a")
    assert np.flatnonzero(weak[:, 12] != VOID).tolist() == [3, 4, 5]
    assert (weak[4, 12], weak[12, 20], weak[20, 3], weak[10, 31]) == (1, 1, 0, 15)


def test_subfolders_tell_equal_stems_apart(read):
    files = {f"{folder}/a.png": png(np.full(SIZE, number, np.uint8)) for number, folder in enumerate("xy")}
    assert [weak[0, 0] for weak in read(files, "y/a", "x/a")] == [1, 0]


def test_one_file_never_labels_two_images(read):
    with pytest.raises(ThriftsegError, match="could be the weak label of"):
        read({"a.png": png(scribbles("a", SIZE))}, "x/a", "y/a")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b.png": b""}, "no weak label a.png"),
        ({"a.png": png(np.zeros(SIZE[::-1], np.uint8))}, "a.png: is 24 x 32, but its image is 32 x 24"),
        ({"a.png": png(np.full(SIZE, 21, np.uint8))}, "a.png: unknown class 21"),
        ({"a.xml": scribble_xml(SIZE[::-1], []).encode()}, "a.xml: is 24 x 32"),
        ({"a.xml": scribble_xml(SIZE, [("sky", [(1, 1)])]).encode()}, "a.xml: unknown class 'sky'"),
        ({"a.xml": scribble_xml(SIZE, [("cat", [("inf", 1)])]).encode()}, "a.xml: not a readable"),
        ({"a.xml": b"<annotation>"}, "a.xml: not a readable"),
        ({"a.xml": b"", "a.png": b""}, "keep one"),
    ],
)
def test_bad_files_are_named(read, files, message):
    with pytest.raises(ThriftsegError, match=message):
        read(files, "a")


def test_a_misspelt_kind_is_an_error(tmp_path):
    with pytest.raises(ThriftsegError, match="scribles is not scribbles"):
        weak_label_reader(settings("scribles"), tmp_path / "scribles", CLASSES)
