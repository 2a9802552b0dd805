import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from thriftseg.data.packs import Pack, write_pack
from thriftseg.data.resize import resize_labels
from thriftseg.data.sampling.augment import resized_crops, zoomed_crops
from thriftseg.data.sampling.samples import Whole
from thriftseg.data.splitting.budgets import covering_order
from thriftseg.data.statistics import colour_statistics
from thriftseg.formats.card import Scale
from thriftseg.formats.labels import PADDING, VOID

seeds = st.integers(0, 2**30)


@pytest.fixture
def images():
    random = np.random.default_rng(0)
    return [random.integers(low, 256, (side, 90, 3), np.uint8) for low, side in ((0, 10), (200, 70), (100, 33))]


@pytest.mark.parametrize("compressed", [False, True])
def test_a_pack_returns_its_arrays_and_is_not_copied_to_workers(tmp_path, images, compressed):
    write_pack(tmp_path / "pack", ["a", "b", "c"], images, compressed=compressed)
    pack = Pack(tmp_path / "pack")
    assert np.array_equal(pack[1], images[1])
    sent = pickle.dumps(pack)
    assert len(sent) < 2000
    assert all(np.array_equal(pickle.loads(sent)[number], image) for number, image in enumerate(images))


def test_deviations_do_not_wrap_as_squared_bytes_would(tmp_path, images):
    write_pack(tmp_path / "pack", ["a", "b", "c"], images)
    pixels = np.concatenate([image.reshape(-1, 3) for image in images]) / 255
    colours = colour_statistics(Whole(Pack(tmp_path / "pack")))
    assert colours.mean == pytest.approx(pixels.mean(0), abs=1e-4)
    assert colours.std == pytest.approx(pixels.std(0), abs=1e-4)


@given(st.integers(0, 199), st.integers(8, 150))
def test_a_one_pixel_stroke_and_a_dot_survive_shrinking(row, side):
    mask = np.full((200, 200), VOID, np.uint8)
    mask[row, 100:], mask[77, 3] = 1, 2
    small = resize_labels(mask, side, side)
    assert (small == 2).any()
    assert ndimage.label(small == 1)[1] == 1
    assert (small == 1).any(0).sum() >= side // 2


@given(seeds, st.booleans(), st.booleans())
def test_crops_keep_image_and_mask_aligned(seed, zoomed, overhead):
    mask = np.kron(np.random.default_rng(seed).integers(0, 2, (3, 5)), np.ones((20, 20))).astype(np.uint8)
    crop = zoomed_crops(64, Scale(factor=1), (0.5, 2), overhead) if zoomed else resized_crops(64, overhead)
    sample = crop(seed, image=np.repeat(mask[..., None] * 255, 3, 2), mask=mask)
    inside = sample["mask"] != PADDING
    assert sample["image"].shape == (64, 64, 3)
    assert ((sample["image"][..., 0] > 127) == sample["mask"])[inside].mean() > 0.9


def test_only_overhead_imagery_is_turned():
    mask = np.zeros((40, 40), np.uint8)
    mask[:4, :8] = 1

    def orientations(overhead):
        crop = zoomed_crops(40, Scale(factor=1), (1, 1), overhead)
        return len(
            {crop(seed, image=np.zeros((40, 40, 3), np.uint8), mask=mask)["mask"].tobytes() for seed in range(60)}
        )

    assert (orientations(False), orientations(True)) == (2, 8)


@given(seeds)
def test_the_first_images_of_a_budget_cover_every_class(seed):
    pixels = np.random.default_rng(seed).random((60, 6)) < [0.9, 0.5, 0.1, 0.02, 0.02, 0]
    order = covering_order(pixels.astype(int), seed)
    assert sorted(order) == list(range(60))
    assert pixels[order[:5]].any(0).tolist() == pixels.any(0).tolist()
    assert order == covering_order(pixels.astype(int), seed) != covering_order(pixels.astype(int), seed + 1)
