import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from thriftseg.crf import refine
from thriftseg.errors import ThriftsegError


@pytest.fixture
def peer():
    pytest.importorskip("pydensecrf")
    from benchmarks.crf import refine_peer

    return lambda image, probabilities: torch.tensor(refine_peer(image.numpy(), probabilities.contiguous().numpy()))


def agreement(first, second):
    return (first.argmax(0) == second.argmax(0)).float().mean()


@pytest.mark.parametrize("classes", [2, 21, 200])
def test_agrees_with_pydensecrf(scene, peer, classes):
    image, logits, _ = scene(60, 76, classes)
    probabilities = logits.softmax(0)
    expected = peer(image, probabilities)
    assert agreement(probabilities, expected) < 0.99
    assert agreement(refine(image, probabilities), expected) >= 0.995


def test_agrees_with_pydensecrf_on_a_photo(reference, peer):
    image, probabilities = reference["image"], reference["probabilities"]
    assert agreement(refine(image, probabilities), peer(image, probabilities)) >= 0.995


@pytest.mark.parametrize("sigma", [1, 3])
def test_smoothness_follows_the_exact_update(scene, exact_affinity, sigma):
    image, logits, _ = scene(20, 30)
    affinity = exact_affinity(torch.zeros_like(image), sigma, 1)
    norm = affinity.sum(1).rsqrt()
    expected = (logits.flatten(1) + 3 * (logits.softmax(0).flatten(1) * norm) @ affinity * norm).softmax(0)
    refined = refine(image, logits.softmax(0), steps=1, appearance_weight=0, sigma_smoothness=sigma)
    torch.testing.assert_close(refined.flatten(1), expected, atol=0.03, rtol=0)


def test_moves_labels_to_the_edges(scene):
    image, logits, labels = scene(48, 64)
    errors_before = (logits.argmax(0) != labels).sum()
    assert (refine(image, logits.softmax(0)).argmax(0) != labels).sum() < errors_before / 2


@pytest.mark.parametrize("seed", range(3))
def test_settling_small_classes_changes_little(scene, seed):
    image, logits, _ = scene(48, 64, 40, seed)
    quick, full = refine(image, logits.softmax(0)), refine(image, logits.softmax(0), negligible=0)
    assert 0 < (quick - full).abs().sum(0).mean() < 0.01
    assert agreement(quick, full) >= 0.998


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 30), st.sampled_from([0, 1, 1000]))
def test_gives_probabilities_and_leaves_its_inputs(scene, height, width, classes, sharpness):
    image, logits, _ = scene(height, width, classes)
    probabilities = (sharpness * logits).softmax(0)
    originals = image.clone(), probabilities.clone()
    refined = refine(image, probabilities)
    assert refined.shape == probabilities.shape
    assert refined.min() >= 0
    torch.testing.assert_close(refined.sum(0), torch.ones(height, width))
    torch.testing.assert_close((image, probabilities), originals, rtol=0, atol=0)


def test_every_form_of_the_same_input_gives_the_same_bits(scene):
    image, logits, _ = scene(20, 24, 21)
    grey, probabilities = image[..., :1], logits.softmax(0)
    expected = refine(grey.repeat(1, 1, 3), probabilities)
    for form in (grey, grey[..., 0], grey.float()):
        assert torch.equal(refine(form, probabilities), expected)
    for form in (probabilities.double(), probabilities.permute(1, 2, 0).contiguous().permute(2, 0, 1)):
        assert torch.equal(refine(grey, form), expected)
    with torch.autocast("cpu"), torch.inference_mode():
        assert torch.equal(refine(grey, probabilities), expected)


IMAGE, EVEN = torch.zeros(4, 5, 3, dtype=torch.uint8), torch.full((2, 4, 5), 0.5)


@pytest.mark.parametrize(
    ("image", "probabilities", "settings", "message"),
    [
        (np.zeros((4, 5, 3), np.uint8), EVEN, {}, "takes tensors"),
        (IMAGE.permute(2, 0, 1), EVEN, {}, "same size"),
        (IMAGE[:0], EVEN[:, :0], {}, "same size"),
        (IMAGE + 0.5, EVEN, {}, "0..255"),
        (IMAGE - 2.0, EVEN, {}, "0..255"),
        (IMAGE, EVEN.log(), {}, "softmax"),
        (IMAGE, EVEN * torch.nan, {}, "NaN"),
        (IMAGE, EVEN, {"sigma_rgb": 0}, "sigma_rgb"),
        (IMAGE, EVEN, {"steps": -1}, "steps"),
        (IMAGE, EVEN, {"negligible": 1}, "negligible"),
        (IMAGE, EVEN, {"appearance_weight": 100}, "weights"),
    ],
)
def test_bad_input_is_named(image, probabilities, settings, message):
    with pytest.raises(ThriftsegError, match=message):
        refine(image, probabilities, **settings)
