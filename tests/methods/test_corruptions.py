import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from thriftseg.data.sampling.noise import uniform
from thriftseg.formats.card import Normalisation
from thriftseg.methods.reconstruction.corruptions import CORRUPTIONS, Corrupter
from thriftseg.methods.reconstruction.settings import Cutout


def hidden(name, count=200, side=64, images=None, **cutout):
    images = torch.zeros(count, 3, side, side) if images is None else images.expand(count, -1, -1, -1)
    pixels = (255 * images).byte().permute(0, 2, 3, 1).contiguous()
    return CORRUPTIONS[name](pixels, torch.arange(count), Cutout(**cutout)).permute(0, 3, 1, 2)


def whole_pixels(masks):
    return (masks == masks[:, :1]).flatten(1).all(1)


def test_noise_is_uniform_and_unrelated_between_neighbouring_seeds_and_streams():
    draws = torch.cat([uniform(torch.arange(8), stream, 20_000) for stream in (0, 1)])
    assert torch.histc(draws, 10, 0, 1).div(draws.numel()).tolist() == pytest.approx([0.1] * 10, abs=0.003)
    assert (torch.corrcoef(draws) - torch.eye(16)).abs().max() < 0.03


def test_orig_is_one_of_three_equally_likely_corruptions():
    masks = hidden("orig", count=600, side=32)
    nails = torch.ones(32, 32, dtype=torch.bool)
    nails[::2, ::2] = False
    is_nails = (masks == nails).flatten(1).all(1)
    shares = [kind.float().mean().item() for kind in (is_nails, ~whole_pixels(masks))]
    assert shares == pytest.approx([1 / 3, 1 / 3], abs=0.06)
    assert masks[~is_nails].float().mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("name", "share", "options"), [("cc", 0.39, {}), ("has", 0.5, {}), ("cc", 0.39, {"shape": "superpixel"})]
)
def test_cutouts_hide_the_published_share_by_pixel_or_by_channel(name, share, options):
    masks = hidden(name, count=600 if name == "has" else 60, side=128, **options)
    by_pixel = whole_pixels(masks)
    assert 0.3 < by_pixel.float().mean() < 0.7
    assert [masks[kind].float().mean().item() for kind in (by_pixel, ~by_pixel)] == pytest.approx([share] * 2, abs=0.03)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_hidden_values_take_the_mean_colour_and_the_rest_stay(name):
    images = torch.randint(256, (6, 33, 33, 3), dtype=torch.uint8)
    corrupter = Corrupter(name, Cutout(), Normalisation(mean=(0.2, 0.4, 1), std=(1, 1, 1)))
    corrupted, masks = corrupter(images, torch.arange(6))
    assert corrupted.equal(torch.where(masks, torch.tensor([51, 102, 255]), images).byte())


def test_hide_and_seek_uses_square_cells_of_varying_size_and_offset():
    grids = set()
    for mask in hidden("has", count=30, cells=(4, 8)).numpy():
        down, across = (np.flatnonzero(np.diff(mask, axis=axis).any((0, 3 - axis))) for axis in (1, 2))
        (cell,) = {np.gcd.reduce(np.diff(edges)) for edges in (down, across)}
        grids.add((cell, down[0] % cell))
    assert {cell for cell, _ in grids} == {4, 5, 6, 7, 8}
    assert len(grids) > 10


@pytest.mark.parametrize("name", ["cc", "has"])
def test_sizes_can_be_a_share_of_the_image(name):
    for side in (40, 80):
        masks = hidden(name, count=4, side=side, share=(0.25, 0.25))
        assert masks.equal(hidden(name, count=4, side=side, sides=(side // 4,) * 2, cells=(side // 4,) * 2))


def test_cutouts_can_be_placed_where_there_is_detail():
    image = torch.zeros(1, 3, 64, 64)
    image[..., :32] = torch.rand(64, 32)
    masks = hidden("cc", count=20, images=image, placement="detail").float()
    assert masks[..., :24].mean() > 10 * masks[..., 44:].mean()


def test_superpixel_cutouts_follow_colour_edges():
    disc = torch.from_numpy(np.hypot(*np.ogrid[-32:32, -32:32]) < 19)
    image = disc.float().expand(1, 3, -1, -1)
    rim = torch.from_numpy(disc.numpy() & ~ndimage.binary_erosion(disc.numpy()))

    def border_on_rim(**options):
        masks = hidden("cc", count=20, images=image, **options).float()
        return (F.max_pool2d(masks, 3, 1, 1) + F.max_pool2d(-masks, 3, 1, 1))[..., rim].mean()

    assert border_on_rim(shape="superpixel") > 1.3 * border_on_rim()


@given(st.sampled_from(list(CORRUPTIONS)), st.integers(32, 70), st.lists(st.integers(0, 2**30), min_size=2, max_size=4))
def test_a_corruption_depends_on_its_own_seed_alone(name, side, seeds):
    images = torch.zeros(len(seeds), side, side, 3, dtype=torch.uint8)
    together = CORRUPTIONS[name](images, torch.tensor(seeds), Cutout())
    assert together.shape == images.shape
    assert together[-1:].equal(CORRUPTIONS[name](images[-1:], torch.tensor(seeds[-1:]), Cutout()))


@pytest.mark.parametrize("bands", [1, 4, 6])
@pytest.mark.parametrize(("name", "share"), [("orig", 0.58), ("cc", 0.39), ("has", 0.5)])
def test_every_band_is_hidden_alike(name, share, bands):
    hidden = CORRUPTIONS[name](torch.zeros(200, 48, 48, bands, dtype=torch.uint8), torch.arange(200), Cutout())
    assert hidden.float().mean((0, 1, 2)).tolist() == pytest.approx([share] * bands, abs=0.04)
