"""Encoders by name."""

from thriftseg.models.encoders.base import Encoder
from thriftseg.models.encoders.from_timm import build_timm_encoder
from thriftseg.models.encoders.vgg import VggEncoder


def build_encoder(name: str, bands: int = 3, *, dilated: bool = False, zero_init_residual: bool = False) -> Encoder:
    """A randomly initialised encoder. Neither option changes its tensors' names or shapes.

    `dilated` keeps the stride at 8. `zero_init_residual` starts each residual block's last batch norm at zero: without
    it a ResNet starts as torchvision's does, not as timm's.
    """
    if name in ("vgg16_bn", "vgg16_bn_sobel"):
        return VggEncoder(bands, sobel=name.endswith("sobel"), dilated=dilated)
    return build_timm_encoder(name, bands, dilated=dilated, zero_init_residual=zero_init_residual)
