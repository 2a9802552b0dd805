import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.data.drawn_data import exif, photo, regions, save, surveyed
from thriftseg.data.bit_depth import common_ranges, span_of, to_eight_bits
from thriftseg.data.images import read_image, read_stored
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Bands, ValueRanges
from thriftseg.inference.pixels import as_tensor

GREY = photo(0)[..., :1].astype(np.uint16)
TWELVE_BITS = ValueRanges(integer=(0, 4095))


def levels(pixels):
    return len(np.unique(pixels))


@given(st.sampled_from([1, 4, 16, 64]), st.integers(0, 40_000), st.sampled_from([np.uint16, np.int32, np.float32]))
def test_any_part_of_the_range_keeps_its_contrast_despite_a_hot_pixel_and_a_flash(gain, offset, dtype):
    values = (GREY * gain + offset).astype(dtype)
    values[0, 0] = 65535
    flash = values.astype(np.float32) * 1000 if dtype == np.float32 else values.astype(np.int32) * 1000
    ranges = common_ranges(map(span_of, [values] * 9 + [flash]))
    assert levels(to_eight_bits(values, ranges)) >= 128


def test_equal_values_are_equally_bright_in_every_image_of_a_study(tmp_path):
    for number, gain in enumerate((16, 8, 4)):
        save(tmp_path / f"images/{number}.tif", photo(number)[..., 0].astype(np.uint16) * gain)
        save(tmp_path / f"masks/{number}.png", regions())
    ranges = surveyed(tmp_path).value_ranges
    assert ranges == TWELVE_BITS
    assert [read_image(tmp_path / f"images/{number}.tif", ranges).max() for number in range(3)] == [254, 127, 64]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [3, 4])
def test_twelve_bit_colour_keeps_its_depth(tmp_path, suffix, channels):
    values = photo(0).astype(np.uint16) * 16
    stored = np.dstack([values[..., ::-1], np.full_like(GREY, 65535)])[..., :channels]
    cv2.imwrite(str(tmp_path / f"a{suffix}"), stored)
    assert np.array_equal(read_stored(tmp_path / f"a{suffix}").chosen(), values)
    assert np.abs(read_image(tmp_path / f"a{suffix}").astype(int) - photo(0)).max() <= 1


def test_no_data_in_floats_is_black():
    values = np.where(regions()[..., None] == 1, np.float32([np.nan]), GREY / np.float32(1000))
    values[0] = -3.4e38
    pixels = to_eight_bits(values, common_ranges([span_of(values)]))
    assert levels(pixels) >= 128 and not pixels[regions() == 1].any()


@pytest.mark.parametrize("name", ["grey.png", "grey.tif", "colour.jpg"])
def test_python_callers_get_the_pixels_that_the_command_reads(tmp_path, name):
    file = save(tmp_path / name, GREY[..., 0] * 16 if "grey" in name else photo(0), exif=exif(6))
    expected = read_image(file, TWELVE_BITS)
    assert expected.shape == (64, 48, 3) and levels(expected) > 200
    for image in (Image.open(file), read_stored(file).chosen()):
        assert np.array_equal(as_tensor(image, TWELVE_BITS, Bands()).permute(1, 2, 0), expected)


def test_an_image_far_outside_the_trained_range_is_refused():
    with pytest.raises(ThriftsegError, match="trained on 0 to 4095"):
        as_tensor(GREY * 257, TWELVE_BITS, Bands())
