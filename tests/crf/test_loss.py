import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot, pad

from thriftseg.crf import DenseCRFLoss
from thriftseg.errors import ThriftsegError


def batch_of(image):
    return image.permute(2, 0, 1)[None]


def value_and_gradient(loss, images, logits, region=None):
    logits = logits.clone().requires_grad_()
    value = loss(images, logits.softmax(1), region)
    return value.detach(), torch.autograd.grad(value, logits)[0]


def test_gradient_is_the_published_one_over_the_total_affinity(reference):
    probabilities, filtered = reference["probabilities"][None].clone().requires_grad_(), reference["filtered"][None]
    loss = DenseCRFLoss(3, float(reference["sigma_rgb"]), float(reference["sigma_xy"]), scale=1)
    loss(batch_of(reference["image"]), probabilities).backward()
    torch.testing.assert_close(probabilities.grad * filtered.sum(), -2 * 3 * filtered, rtol=1e-3, atol=0)


def test_value_and_gradient_follow_the_exact_sum(scene, exact_affinity):
    image, logits, _ = scene(28, 36)
    affinity = exact_affinity(image, 10, 15)

    def exact(_images, probabilities, _region):
        soft = probabilities[0].flatten(1)
        return (soft @ affinity * (1 - soft)).sum() / affinity.sum()

    value, gradient = value_and_gradient(DenseCRFLoss(sigma_xy=10, scale=1), batch_of(image), logits[None])
    exact_value, exact_gradient = value_and_gradient(exact, None, logits[None])
    assert value == pytest.approx(exact_value.item(), rel=0.05)
    assert (gradient - exact_gradient).norm() < 0.2 * exact_gradient.norm()


@pytest.mark.parametrize("stride", [1, 4, 8])
def test_gradient_matches_finite_differences(scene, stride):
    images, logits = batch_of(scene(64, 64)[0]), scene(64 // stride, 64 // stride)[1][None]
    loss = DenseCRFLoss(sigma_xy=20)
    _, gradient = value_and_gradient(loss, images, logits)
    step = 0.02 * gradient / gradient.abs().max()
    change = loss(images, (logits + step).softmax(1)) - loss(images, (logits - step).softmax(1))
    # The lattice is only nearly symmetric, and the published gradient takes it as symmetric.
    assert change / 2 == pytest.approx((gradient * step).sum().item(), rel=0.03)


def test_value_is_the_share_of_disagreeing_pairs(scene):
    image, _, labels = scene(32, 32)
    loss = DenseCRFLoss(sigma_rgb=5)
    assert loss(batch_of(image), one_hot(labels, 4).permute(2, 0, 1)[None]) == pytest.approx(0, abs=1e-3)
    assert loss(batch_of(image), torch.full((1, 200, 4, 4), 1 / 200)) == pytest.approx(199 / 200)


@pytest.mark.parametrize(("size", "batch", "scale"), [(128, 1, 0.25), (256, 1, 0.25), (64, 5, 0.25), (64, 1, 1)])
def test_strength_holds_at_other_sizes(scene, size, batch, scale):
    logits = scene(16, 16)[1][None]

    def pull(size, batch, scale):
        images = batch_of(scene(size, size)[0])
        _, gradient = value_and_gradient(
            DenseCRFLoss(scale=scale), images.repeat(batch, 1, 1, 1), logits.repeat(batch, 1, 1, 1)
        )
        return gradient.abs().sum().item()

    # Unnormalised, the pull would grow many times over. What is left is the reach covering less of a larger crop.
    assert pull(size, batch, scale) == pytest.approx(pull(64, 1, 0.25), rel=0.25)


def test_padding_counts_for_nothing(scene):
    images, logits = batch_of(scene(32, 40)[0]).float(), scene(8, 10)[1][None]
    region = pad(torch.ones(1, 32, 40, dtype=torch.bool), (0, 8, 0, 16))
    value, gradient = value_and_gradient(DenseCRFLoss(), images, logits)
    padded = value_and_gradient(DenseCRFLoss(), pad(images, (0, 8, 0, 16), value=-9), pad(logits, (0, 2, 0, 4)), region)
    torch.testing.assert_close(padded, (value, pad(gradient, (0, 2, 0, 4))))


def test_nothing_but_padding_gives_zero(scene):
    image, logits, _ = scene(8, 8)
    value, gradient = value_and_gradient(DenseCRFLoss(), batch_of(image), logits[None], torch.zeros(1, 8, 8).bool())
    assert value == 0
    assert not gradient.any()


def test_images_of_a_batch_do_not_see_each_other():
    classes = torch.eye(2).view(2, 2, 1, 1)
    assert DenseCRFLoss()(torch.zeros(2, 3, 16, 16), classes) == pytest.approx(0, abs=1e-6)


@given(*[st.integers(1, 20)] * 4, st.sampled_from([2, 3, 200]), st.integers(0, 100))
def test_any_size_gives_a_share_and_grey_equals_rgb(scene, height, width, rows, columns, classes, seed):
    grey, logits = batch_of(scene(height, width, seed=seed)[0])[:, :1], scene(rows, columns, classes, seed)[1][None]
    value, gradient = value_and_gradient(DenseCRFLoss(), grey, logits)
    assert 0 <= value <= 1
    in_colour = value_and_gradient(DenseCRFLoss(), grey.repeat(1, 3, 1, 1).float(), logits)
    torch.testing.assert_close(in_colour, (value, gradient), rtol=0, atol=0)


def test_autocast_changes_nothing(scene):
    image, logits, _ = scene(32, 32)
    probabilities = logits[None].bfloat16().softmax(1)
    with torch.autocast("cpu"):
        value = DenseCRFLoss()(batch_of(image), probabilities)
    assert torch.equal(value, DenseCRFLoss()(batch_of(image), probabilities.float()))


IMAGES, EVEN = torch.zeros(2, 3, 8, 8), torch.full((2, 2, 4, 4), 0.5)


def test_an_overflow_upstream_comes_out_as_nan():
    assert DenseCRFLoss()(IMAGES, EVEN * torch.nan).isnan()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES.permute(0, 2, 3, 1), EVEN), "images"),
        ((IMAGES - 2, EVEN), "0..255"),
        ((IMAGES + 0.5, EVEN), "0..255"),
        ((IMAGES, EVEN[:1]), "probabilities"),
        ((IMAGES, EVEN[:, :1] * 2), "C > 1"),
        ((IMAGES, EVEN * 3), "softmax"),
        ((IMAGES, EVEN, torch.ones(2, 4, 4)), "region"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ThriftsegError, match=message):
        DenseCRFLoss()(*arguments)


@pytest.mark.parametrize("name", ["weight", "sigma_rgb", "sigma_xy", "scale"])
def test_bad_settings_are_named(name):
    with pytest.raises(ThriftsegError, match=name):
        DenseCRFLoss(**{name: -1})
