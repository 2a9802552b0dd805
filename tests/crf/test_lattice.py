import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from thriftseg.crf.lattice import Lattice
from thriftseg.crf.pixels import pixel_features
from thriftseg.errors import ThriftsegError


def features_of(image, sigma_xy, sigma_rgb):
    return pixel_features(image.permute(2, 0, 1)[None], sigma_xy, sigma_xy, sigma_rgb)


def test_matches_the_published_filter(reference):
    lattice = Lattice(features_of(reference["image"], float(reference["sigma_xy"]), float(reference["sigma_rgb"])))
    filtered = lattice(reference["probabilities"].flatten(1).T)
    torch.testing.assert_close(filtered, reference["filtered"].flatten(1).T, rtol=1e-3, atol=0)


@pytest.mark.parametrize(("sigma_xy", "sigma_rgb"), [(4, 15), (10, 5), (50, 40)])
def test_follows_the_exact_sum(scene, exact_affinity, sigma_xy, sigma_rgb):
    image, logits, _ = scene(28, 36)
    values = logits.softmax(0).flatten(1).T
    ours = Lattice(features_of(image, sigma_xy, sigma_rgb))(values)
    exact = exact_affinity(image, sigma_xy, sigma_rgb) @ values
    assert 0.3 < ours.sum() / exact.sum() < 0.8
    assert torch.cosine_similarity(ours.flatten(), exact.flatten(), 0) > 0.97
    assert (ours / ours.sum(1, True) - exact / exact.sum(1, True)).abs().mean() < 0.02


@given(st.integers(1, 6), st.integers(1, 80), st.floats(0.1, 10), st.integers(0, 1000))
def test_groups_are_filtered_as_if_alone(dimensions, points, spread, seed):
    generator = torch.Generator().manual_seed(seed)
    features = spread * torch.randn(dimensions, points, generator=generator)
    values = torch.rand(points, 3, generator=generator) + 0.1
    groups = torch.randint(3, (points,), generator=generator)
    together = Lattice(features, groups)(values)
    assert (together > 0).all()
    for group in groups.unique():
        own = groups == group
        torch.testing.assert_close(together[own], Lattice(features[:, own])(values[own]))


def test_far_corners_of_a_huge_image_stay_apart():
    # A patch at each corner of an image of 100,000 px a side, in colours that span the whole cube.
    generator = torch.Generator().manual_seed(0)
    sigmas = torch.tensor([67.0, 67, 3, 3, 3])
    corners = torch.cartesian_prod(*(torch.tensor([0, end]) for end in (100_000, 100_000, 250, 250, 250))) / sigmas
    patches = [corner[:, None] + torch.rand(5, 20, generator=generator) for corner in corners]
    together = Lattice(torch.cat(patches, 1))(torch.eye(32).repeat_interleave(20, 0))
    torch.testing.assert_close(together, torch.block_diag(*(Lattice(patch)(torch.ones(20, 1)) for patch in patches)))


def test_keys_that_would_overflow_are_refused():
    with pytest.raises(ThriftsegError, match="sigmas are too small"):
        Lattice(torch.tensor([[0.0, 1e6]]).expand(5, 2))


def test_more_points_than_the_indices_hold_are_refused():
    with pytest.raises(ThriftsegError, match="at most"):
        Lattice(torch.zeros(5, 1).expand(5, 200_000_000))
