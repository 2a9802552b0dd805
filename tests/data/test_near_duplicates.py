import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.near_duplicates import EDITS, edited
from tests.data.drawn_data import photo, surveyed
from thriftseg.data.images import read_image
from thriftseg.data.splitting.near_duplicates import near_duplicates, signature
from thriftseg.data.splitting.splits import preview_splits
from thriftseg.settings.data import DataSettings

SIDE = 128
INSIDE = np.hypot(*np.ogrid[-64:64, -64:64])[..., None] < 60


def scene(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (20, 20, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def in_a_dark_frame(seed):
    return (scene(seed) // 6 + 150) * INSIDE


def on_a_backdrop(seed):
    pixels = scene(10_000)
    pixels[32:96, 32:96] = scene(seed)[32:96, 32:96]
    return pixels


def pairs_of(images):
    return near_duplicates([signature(np.ascontiguousarray(image)) for image in images])


@pytest.mark.parametrize("draw", [in_a_dark_frame, on_a_backdrop])
def test_a_common_frame_or_backdrop_pairs_only_the_real_copy(draw):
    images = [draw(seed) for seed in range(30)]
    assert pairs_of([*images, edited(images[7], "brighter", np.random.default_rng(0))]) == [(7, 30)]


@given(seed=st.integers(100, 10_000), edit=st.sampled_from(sorted(set(EDITS) - {"all"})), others=st.integers(0, 8))
def test_an_edited_copy_is_found_however_small_the_set(seed, edit, others):
    copy = edited(scene(seed), edit, np.random.default_rng(seed))
    assert pairs_of([scene(seed), *map(scene, range(others)), copy]) == [(0, others + 1)]


@pytest.mark.parametrize("turn", list(Image.Transpose))
def test_every_flip_and_quarter_turn_is_found(turn):
    images = [photo(seed) for seed in range(12)]
    assert pairs_of([*images, np.array(Image.fromarray(images[3]).transpose(turn))]) == [(3, 12)]


def test_flat_images_resemble_nothing():
    assert pairs_of([np.full((40, 40, 3), grey, np.uint8) for grey in (0, 0, 90, 255)] + [scene(0)]) == []


def test_different_leaves_on_white_are_not_paired(real_data):
    files = sorted((real_data / "coffee-leaf/images/test").iterdir())
    assert pairs_of(map(read_image, files)) == []


def test_a_photo_is_found_after_every_edit_at_once(real_data):
    photos = [read_image(file) for file in sorted((real_data / "kvasir-seg/test/images").iterdir())[:20]]
    copies = [edited(photo, "all", np.random.default_rng(number)) for number, photo in enumerate(photos)]
    assert sorted(pairs_of(photos + copies)) == [(number, number + 20) for number in range(20)]


def test_forty_endoscopy_masks_are_all_used(real_data, tmp_path):
    for number, image in enumerate(sorted((real_data / "kvasir-seg/train/images").iterdir())[:200]):
        for kind in ("images", "masks")[: 1 + (number % 5 == 0)]:
            (tmp_path / kind).mkdir(exist_ok=True)
            (tmp_path / kind / image.name).symlink_to(image.parents[1] / kind / image.name)
    splits = preview_splits(surveyed(tmp_path), DataSettings(source="polyps"))
    assert sum(map(len, splits.labelled.values())) == 40
    assert len(splits.left_out) <= 2
