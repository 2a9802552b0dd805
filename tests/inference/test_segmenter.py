import copy
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import thriftseg
from tests.inference.colour_model import colour_segmenter, stripes
from tests.models.cards import card_for, settled
from thriftseg.errors import ThriftsegError
from thriftseg.inference import upsampling
from thriftseg.inference.logits import OVERLAP, TiledLogits, WholeLogits, tile_spans
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.networks import build_network
from thriftseg.models.storage import save_weights


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


@pytest.fixture(scope="module")
def unet():
    torch.manual_seed(0)
    card = card_for()
    return Segmenter(card, settled(build_network(card.architecture, 3)), "cpu")


@given(*[st.integers(1, 9)] * 3, *[st.integers(1, 40)] * 2, st.integers(1, 3000))
def test_upsampling_in_bands_is_bilinear_upsampling_of_the_logits(classes, rows, columns, height, width, strip_values):
    torch.manual_seed(strip_values)
    coarse = torch.randn(classes, rows, columns) + 2 * torch.randn(classes, 1, 1)
    expected = F.interpolate(coarse[None], (height, width), mode="bilinear")[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(upsampling, "STRIP_VALUES", strip_values)
        strips = [strip.logits() for strip in upsampling.strips(WholeLogits(coarse), (height, width))]
        labels, confidence = upsampling.label_pixels(WholeLogits(coarse), (height, width), None)
    torch.testing.assert_close(torch.cat(strips, 1), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(expected.gather(0, labels.long()[None])[0], expected.amax(0), atol=1e-4, rtol=0)
    assert 1 / classes - 1e-5 <= confidence <= 1 + 1e-5


def test_a_class_that_wins_only_between_cells_is_kept():
    coarse = torch.tensor([[[3.0, -3]], [[-3, 3]], [[2, 2]]])
    labels, _ = upsampling.label_pixels(WholeLogits(coarse), (1, 8), None)
    assert labels.tolist() == [[0, 0, 0, 2, 2, 1, 1, 1]]


@given(st.integers(1, 20_000), st.integers(200, 1100), st.sampled_from([32, 224]))
def test_tiles_cover_and_overlap(length, side, unit):
    spans = tile_spans(length, side, unit)
    assert (spans[0][0], spans[-1][1]) == (0, length)
    assert all(end - start >= OVERLAP for (_, end), (start, _) in pairwise(spans))
    assert all(start % unit == 0 and end - start <= side + 2 * unit for start, end in spans)


@pytest.mark.parametrize("size", [(640, 904), (40, 3000)])
def test_tiles_give_what_the_whole_image_gives(size, monkeypatch):
    monkeypatch.setattr(upsampling, "STRIP_VALUES", 100_000)
    segmenter, image = colour_segmenter(), noise(*size, 3)
    whole = segmenter.probabilities(image)
    segmenter.network.tile_side = 256
    sizes = []
    segmenter.network.encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[2:]))
    torch.testing.assert_close(segmenter.probabilities(image), whole, atol=1e-4, rtol=0)
    assert len(sizes) > 4 and max(map(max, sizes)) <= 256


def test_tiles_that_disagree_fade_into_each_other():
    answers = iter([0.0, 1.0] * 20)
    image = torch.zeros(3, 896, 896, dtype=torch.uint8)

    def run(tile):
        return torch.full((1, tile.shape[1] // 4, tile.shape[2] // 4), next(answers))

    blended = TiledLogits(image, run, 384, 4).rows(0, 224)[0, 16:-16, 16:-16]
    assert (blended.min(), blended.max()) == (0, 1)
    assert max(blended.diff(dim=0).abs().max(), blended.diff(dim=1).abs().max()) < 0.1


@pytest.mark.parametrize("flip", [False, True])
def test_results_do_not_depend_on_the_batch(unet, flip):
    images = [
        noise(*size, 3, seed=seed) for seed, size in enumerate([(64, 80), (90, 70), (64, 80), (128, 160), (5, 4)])
    ]
    together = list(unet.predict_many(images, flip=flip))
    assert len(np.unique(together[0])) > 1
    for image, mask in zip(images, together, strict=True):
        assert mask.dtype == np.uint8 and mask.shape == image.shape[:2]
        assert (
            mask == unet.predict(image, flip=flip)
        ).mean() > 0.99  # kernels for other batch sizes may round otherwise


def test_flip_averaging_is_symmetric(unet):
    image = noise(64, 80, 3)
    mirrored = unet.probabilities(image[:, ::-1], flip=True).flip(2)
    torch.testing.assert_close(unet.probabilities(image, flip=True), mirrored)
    assert not torch.allclose(unet.probabilities(image), mirrored, atol=0.01)


def test_a_network_in_training_is_left_as_it_was(unet):
    network = copy.deepcopy(unet.network).train()
    network.encoder.body.bn1.eval()
    modes = [module.training for module in network.modules()]
    image = noise(64, 80, 3)
    for mask in Segmenter(unet.card, network, "cpu").predict_many([image]):
        assert torch.is_grad_enabled()
        assert np.array_equal(mask, unet.predict(image))
    assert [module.training for module in network.modules()] == modes
    torch.testing.assert_close(network.state_dict(), unet.network.state_dict(), atol=0, rtol=0)


def test_load_gives_the_same_probabilities(unet, tmp_path):
    save_weights(tmp_path, unet.card, unet.network.state_dict())
    image = noise(64, 80, 3)
    loaded = thriftseg.load(str(tmp_path), "cpu")
    assert (loaded.probabilities(image) - unet.probabilities(image)).abs().mean() < 0.01
    with pytest.raises(ThriftsegError, match="device 'abacus'"):
        thriftseg.load(tmp_path, "abacus")


def test_the_network_sees_the_cards_scale_and_results_take_the_size_asked_for():
    segmenter, seen = colour_segmenter(factor=0.5), []
    segmenter.network.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[2:]))
    (mask,) = segmenter.predict_many([(stripes(96, 144)[0], (192, 288))])
    assert seen == [(48, 72)]
    assert (mask == stripes(192, 288)[1]).mean() > 0.98


def test_streaming_reads_only_a_little_ahead():
    images = iter([stripes()[0]] * 1000)
    next(colour_segmenter().predict_many(images))
    assert len(list(images)) > 900


@pytest.mark.parametrize("core", [640, 30])
def test_crf_snaps_to_edges_in_one_window_or_many(core, monkeypatch):
    monkeypatch.setattr(upsampling, "CRF_CORE", core)
    monkeypatch.setattr(upsampling, "CRF_MARGIN", 12)
    truth = (np.add.outer(np.arange(64), np.arange(96)) % 96 > 45).astype(np.uint8)
    image = np.array([[150, 140, 0], [100, 190, 0]], np.uint8)[truth]
    segmenter = colour_segmenter(factor=0.25)
    assert (segmenter.predict(image, crf=True) != truth).sum() < (segmenter.predict(image) != truth).sum() / 4


def test_grey_rgba_and_read_only_arrays(unet):
    grey = noise(40, 50)
    rgb = np.stack([grey] * 3, axis=2)
    expected = unet.predict(rgb)
    rgb.flags.writeable = False
    for image in (grey, grey[..., None], rgb, np.dstack([rgb, grey])):
        assert np.array_equal(unet.predict(image), expected)


@pytest.mark.parametrize("image", [np.zeros((8, 8, 3)), noise(3, 8, 8), noise(0, 8, 3), noise(1, 8, 8, 3), "photo.jpg"])
def test_other_arrays_are_refused(image):
    with pytest.raises(ThriftsegError, match="uint8 array of shape"):
        colour_segmenter().predict(image)


def test_a_sliver_that_would_grow_without_bound_is_refused():
    with pytest.raises(ThriftsegError, match="megapixels"):
        colour_segmenter(short_side=256).predict(noise(1, 10_000, 3))
