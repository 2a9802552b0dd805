import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.data.drawn_data import exif, photo, regions, save
from thriftseg.data.images import image_size, list_files, read_image
from thriftseg.data.masks import read_index_mask
from thriftseg.data.overlay import overlay
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, LabelClass


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_exif_orientation_is_applied_once(tmp_path, suffix):
    for orientation in range(1, 9):
        path = save(tmp_path / f"a{suffix}", photo(0), exif=exif(orientation))
        with Image.open(path) as image:
            expected = np.array(ImageOps.exif_transpose(image))
        assert np.array_equal(read_image(path), expected)
        assert image_size(path) == expected.shape[:2] == ((64, 48) if orientation > 4 else (48, 64))


@pytest.mark.parametrize("kind", ["L.png", "LA.png", "RGBA.png", "P.png", "CMYK.tif", "CMYK.jpg", "RGB.BMP", "P.gif"])
def test_every_kind_of_image_reads_as_rgb(tmp_path, kind):
    grey = regions() * 100
    path = save(tmp_path / kind, Image.fromarray(grey).convert(kind.split(".")[0]), quality=100)
    pixels = read_image(path)
    assert pixels.dtype == np.uint8
    assert np.abs(pixels.astype(int) - np.dstack([grey] * 3)).max() <= 2


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits_are_scaled(tmp_path, suffix):
    levels = np.arange(256, dtype=np.uint16).reshape(16, 16)
    assert np.array_equal(read_image(save(tmp_path / f"a{suffix}", levels * 257))[..., 1], levels)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, suffix):
    path = save(tmp_path / f"cut{suffix}", photo(0))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ThriftsegError, match="cut"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    path = save(tmp_path / "huge.png", photo(0))
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ThriftsegError, match="250 megapixels"):
        image_size(path)


def test_listing_skips_litter_and_follows_links_without_looping(tmp_path):
    for name in ("data/b.jpg", "data/._b.jpg", "data/.git/c.jpg", "data/__MACOSX/b.jpg", "elsewhere/a.jpg"):
        save(tmp_path / name, photo(0))
    (tmp_path / "data/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/up").symlink_to(tmp_path)
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "data")
    assert list_files(tmp_path / "data") == [tmp_path / "data/b.jpg", tmp_path / "data/linked/a.jpg"]


def test_an_index_mask_keeps_its_numbers(tmp_path):
    assert np.array_equal(read_index_mask(save(tmp_path / "a.png", regions(), [(9, 9, 9)] * 3)), regions())
    with pytest.raises(ThriftsegError, match="not RGB"):
        read_index_mask(save(tmp_path / "b.png", photo(0)))


def test_an_overlay_tints_objects_only():
    classes = [LabelClass(name="background", colour=(0, 0, 0)), LabelClass(name="weed", colour=(200, 0, 0))]
    painted = overlay(np.full((1, 3, 3), 100, np.uint8), np.array([[0, 1, VOID]], np.uint8), classes)
    assert painted.tolist() == [[[100, 100, 100], [150, 50, 50], [100, 100, 100]]]
