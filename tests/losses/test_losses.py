import numpy as np
import pytest
import pytorch_msssim
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from pytorch_toolbelt.losses import JaccardLoss
from sklearn.metrics import jaccard_score

from thriftseg.formats.labels import PADDING, VOID
from thriftseg.formats.scores import class_iou, mean_iou, pixel_counts
from thriftseg.losses.barlow import barlow_terms
from thriftseg.losses.ms_ssim import ms_ssim
from thriftseg.losses.segmentation import segmentation_losses
from thriftseg.losses.separable import multiplied

seeds = st.integers(0, 2**31)


@given(seeds, st.integers(2, 9), st.sampled_from([0, 0.1]))
def test_segmentation_losses_and_gradients_match_torch_and_toolbelt_on_the_labelled_pixels(seed, classes, smoothing):
    torch.manual_seed(seed)
    logits = torch.randn(3, classes, 4, 5, requires_grad=True)
    labels = torch.randint(0, classes - 1, (3, 16, 20), dtype=torch.uint8)  # the last class is absent
    labels[:, :3], labels[0, :, :4] = VOID, PADDING
    known = labels < classes
    pixels = F.interpolate(logits, (16, 20), mode="bilinear").permute(0, 2, 3, 1)[known]
    truth = labels[known].long()
    expected = (
        F.cross_entropy(pixels, truth, label_smoothing=smoothing),
        JaccardLoss("multiclass", smooth=1e-3)(pixels.T[None], truth[None]),
    )
    for ours, theirs in zip(segmentation_losses(logits, labels, label_smoothing=smoothing), expected, strict=True):
        torch.testing.assert_close(ours, theirs)
        gradients = (torch.autograd.grad(loss, logits, retain_graph=True) for loss in (ours, theirs))
        torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-3)


@given(seeds, st.integers(1, 100), st.integers(1, 100), st.sampled_from([-1, -2]))
def test_a_band_multiplies_as_its_whole_matrix_does(seed, inputs, outputs, axis):
    torch.manual_seed(seed)
    distance = (torch.arange(inputs)[:, None] - torch.arange(outputs) * inputs / outputs).abs()
    matrix = torch.randn(inputs, outputs) * (distance < 3)
    maps = torch.randn(2, 3, 5, inputs).transpose(-1, axis).contiguous().requires_grad_()
    results = multiplied(maps, axis, lambda device: matrix), maps @ matrix if axis == -1 else matrix.T @ maps
    torch.testing.assert_close(*results)
    slopes = torch.randn_like(results[0])
    torch.testing.assert_close(*(torch.autograd.grad(result, maps, slopes) for result in results))


def test_a_crop_without_labels_gives_zero_loss_and_gradient():
    logits = torch.randn(2, 3, 4, 4, requires_grad=True)
    losses = segmentation_losses(logits, torch.full((2, 8, 8), VOID, dtype=torch.uint8))
    sum(losses).backward()
    assert [loss.item() for loss in losses] == [0, 0]
    assert not logits.grad.any()


@pytest.mark.parametrize("side", [161, 200])
def test_ms_ssim_matches_pytorch_msssim(side):
    torch.manual_seed(0)
    truth = F.interpolate(torch.rand(2, 3, 30, 30), (side, side), mode="bilinear")
    restored = (truth + 0.1 * torch.randn_like(truth)).requires_grad_()
    ours, theirs = ms_ssim(restored, truth), pytorch_msssim.ms_ssim(restored, truth, data_range=1, size_average=False)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), restored) for v in (ours, theirs)), atol=1e-7, rtol=1e-2)


@pytest.mark.parametrize("side", [32, 65, 176])
@pytest.mark.parametrize("kind", ["flat", "anti-correlated", "equal", "far out of range"])
def test_ms_ssim_and_its_gradient_stay_finite(side, kind):
    truth = torch.rand(2, 3, side, side) * (kind != "flat")
    restored = {"anti-correlated": 1 - truth, "far out of range": 300 - truth}.get(kind, truth.clone()).requires_grad_()
    similarity = ms_ssim(restored, truth)
    similarity.sum().backward()
    assert restored.grad.isfinite().all()
    assert (similarity > 0.999).all() if kind in ("flat", "equal") else (similarity < 0.9).all()


@given(seeds)
def test_barlow_terms_match_numpys_correlation(seed):
    torch.manual_seed(seed)
    first, second = torch.randn(2, 12, 5) * 3 + 7
    correlation = np.corrcoef(first.T, second.T)[:5, 5:]
    expected = ((1 - np.diag(correlation)) ** 2).sum(), (correlation[~np.eye(5, dtype=bool)] ** 2).sum()
    assert [term.item() for term in barlow_terms(first, second)] == pytest.approx(expected, rel=1e-3)


def test_losses_are_computed_in_fp32_under_autocast():
    torch.manual_seed(0)
    images, embeddings = torch.rand(2, 2, 3, 32, 32), torch.randn(2, 8, 4)
    labels = torch.randint(3, (2, 32, 32), dtype=torch.uint8)

    def all_losses():
        return [*ms_ssim(*images), *barlow_terms(*embeddings), *segmentation_losses(images[0], labels)]

    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = all_losses()
    assert under_autocast == all_losses()


@given(seeds)
def test_miou_comes_from_one_confusion_matrix_and_leaves_out_absent_classes(seed):
    random = np.random.default_rng(seed)
    truth = random.choice(np.uint8([0, 1, 3, VOID]), (4, 9, 9))
    prediction = random.choice(np.uint8([0, 1, 2, 3]), (4, 9, 9))
    counts = sum(pixel_counts(*pair, 5) for pair in zip(truth, prediction, strict=True))
    known = truth != VOID
    assert mean_iou(counts) == pytest.approx(jaccard_score(truth[known], prediction[known], average="macro"))
    assert np.isnan(class_iou(counts)).tolist() == [False] * 4 + [True]
