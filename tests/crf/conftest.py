import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate


@pytest.fixture(scope="session")
def scene():
    """Makes an (H, W, 3) image of noisy colour patches, and (C, H, W) logits that are blurred across their edges."""

    def make(height, width, classes=4, seed=0):
        generator = torch.Generator().manual_seed(seed)
        patches = torch.randint(classes, (4, 4), generator=generator)
        labels = interpolate(patches[None, None].float(), (height, width))[0, 0].long()
        palette = torch.randint(20, 230, (classes, 3), generator=generator)
        image = (palette[labels] + torch.randint(8, (height, width, 3), generator=generator)).to(torch.uint8)
        coarse = 4 * torch.eye(classes)[patches].permute(2, 0, 1) + torch.randn(classes, 4, 4, generator=generator)
        return image, interpolate(coarse[None], (height, width), mode="bilinear")[0], labels

    return make


@pytest.fixture(scope="session")
def exact_affinity():
    """The (pixels, pixels) Gaussian affinities of an (H, W, 3) image, straight from their definition."""

    def affinity(image, sigma_xy, sigma_rgb):
        positions = torch.cartesian_prod(torch.arange(image.shape[0]), torch.arange(image.shape[1]))
        points = torch.cat([positions / sigma_xy, image.flatten(0, 1) / sigma_rgb], 1).double()
        return torch.exp(-(torch.cdist(points, points) ** 2) / 2).float()

    return affinity


@pytest.fixture(scope="session")
def reference(real_data):
    with np.load(real_data / "crf-reference.npz") as arrays:
        return {name: torch.tensor(array) for name, array in arrays.items()}
