import tempfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from tests.data.drawn_data import photo, regions, save, surveyed
from thriftseg.data.images import read_image
from thriftseg.data.tiff import open_tiff, pages_of
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Bands


def banded(bands, seed=0):
    return np.dstack([photo(seed + 100 * n) for n in range(5)])[..., :bands]


def write(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, values, **options)
    return path


@given(
    st.sampled_from([np.uint8, np.int16, np.float32]),
    st.integers(2, 9),
    st.sampled_from([{}, {"rowsperstrip": 5}, {"tile": (16, 48)}]),
    st.sampled_from([None, "lzw"]),
    st.booleans(),
    st.sampled_from("<>"),
    st.lists(st.integers(0, 48), min_size=2, max_size=2, unique=True).map(sorted),
)
def test_any_rows_of_any_layout(dtype, bands, layout, compression, planar, byteorder, rows):
    values = banded(bands).astype(dtype)
    options = {"planarconfig": "separate" if planar else "contig", "compression": compression, "byteorder": byteorder}
    with tempfile.TemporaryDirectory() as folder:
        stored = values.transpose(2, 0, 1) if planar else values
        with open_tiff(write(Path(folder, "a.tif"), stored, photometric="minisblack", **layout, **options)) as tiff:
            assert np.array_equal(tiff.stored(*rows), values[rows[0] : rows[1]])
            assert np.array_equal(tiff.stored(), values)


def test_channels_are_bands_and_other_pages_are_images(tmp_path):
    stack = np.stack([banded(5, seed).transpose(2, 0, 1) for seed in range(2)])
    pages = pages_of(write(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"}))
    assert [np.array_equal(read_image(page), banded(5, n)) for n, page in enumerate(pages)] == [True, True]
    assert np.array_equal(read_image(write(tmp_path / "b.tif", banded(5))), banded(5))
    with pytest.raises(ThriftsegError, match="has 2 pages"):
        read_image(tmp_path / "a.tif")


def test_white_is_zero_turns_an_image_and_leaves_a_masks_numbers(tmp_path):
    write(tmp_path / "images/a.tif", photo(0)[..., 0], photometric="miniswhite")
    write(tmp_path / "masks/a.tif", regions(), photometric="miniswhite")
    (item,) = surveyed(tmp_path).items
    assert np.array_equal(read_image(item.sample.image)[..., 1], 255 - photo(0)[..., 0])
    assert np.array_equal(item.sample.mask(), regions())


@pytest.mark.parametrize(
    ("classes", "dtype", "nodata", "void"),
    [(3, np.float32, -9999, True), (3, np.float32, np.nan, True), (2, np.uint8, 0, False)],
)
def test_a_masks_no_data_is_ignored_unless_it_is_the_only_background(tmp_path, classes, dtype, nodata, void):
    save(tmp_path / "images/a.png", photo(0))
    stored, expected = regions(classes).astype(dtype), regions(classes)
    stored[40:], expected[40:] = nodata, 255 * void
    write(tmp_path / "masks/a.tif", stored, extratags=[(42113, "s", 0, str(nodata), True)])
    found = surveyed(tmp_path)
    assert found.problems == [] and np.array_equal(found.items[0].sample.mask(), expected)


@pytest.mark.parametrize(("alpha", "bands"), [(photo(9)[..., 0], 4), (regions(2) * 255, 3), (regions(1) + 200, 3)])
def test_alpha_is_a_band_unless_it_is_transparency(tmp_path, alpha, bands):
    for n in range(3):
        last = alpha * (n > 0)  # a tile without data follows the others
        write(tmp_path / f"images/{n}.tif", np.dstack([photo(n), last]), photometric="rgb", extrasamples=["unassalpha"])
        save(tmp_path / f"masks/{n}.png", regions())
    found = surveyed(tmp_path)
    assert (found.problems, found.bands) == ([], Bands(stored=bands))
    assert read_image(tmp_path / "images/0.tif", bands=found.bands).shape[2] == bands


def test_each_band_keeps_its_contrast_and_bands_can_be_chosen(tmp_path):
    for n in range(3):
        values = banded(5, n) * np.float32([1, 1, 1, 0.001, 100])
        values[:20] = -9999
        write(tmp_path / f"images/{n}.tif", values, planarconfig="contig", extratags=[(42113, "s", 0, "-9999", True)])
        save(tmp_path / f"masks/{n}.png", regions())
    found = surveyed(tmp_path, bands=[5, 4])
    pixels = read_image(tmp_path / "images/0.tif", found.value_ranges, found.bands)[20:]
    for own, band in enumerate((4, 3)):
        assert (
            pixels[..., own].std() > 40
            and np.corrcoef(pixels[..., own].flat, banded(5)[20:, :, band].flat)[0, 1] > 0.999
        )
    save(tmp_path / "images/photo.jpg", photo(9))
    assert "has 3 bands, where most images have 5" in surveyed(tmp_path).problems[0].message


def test_a_stack_and_its_mask_need_the_same_pages(tmp_path):
    write(tmp_path / "images/a.tif", banded(5).transpose(2, 0, 1), photometric="minisblack")
    save(tmp_path / "masks/a.png", regions())
    assert "has 5 pages, but its mask has 1 page" in surveyed(tmp_path).problems[0].message


def test_phone_photos(tmp_path):
    flat = np.dstack([regions() * 100] * 3)
    for suffix in (".heic", ".avif"):
        assert np.abs(read_image(save(tmp_path / f"a{suffix}", flat, quality=95)).astype(int) - flat).mean() < 2
