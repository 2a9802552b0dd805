"""What every encoder offers."""

from torch import nn

STRIDES = (4, 8, 16, 32)


class Encoder(nn.Module):
    """Normalised images in; a list of four (N, C, H, W) maps at `STRIDES` out, or at 8 at the most if dilated."""

    traceable = True
    """Whether it does the same at every size, so that a trace at one size serves all."""

    def __init__(self, body: nn.Module, channels: list[int], size_multiple: int) -> None:
        super().__init__()
        self.body = body
        """Holds every tensor, named as its publisher names it."""
        self.channels = channels
        self.size_multiple = size_multiple
        """With sides that are multiples of this, the finest map covers the image exactly."""
