"""Encoders by name."""

from thriftseg.models.encoder import Encoder
from thriftseg.models.timm_encoders import build_timm_encoder
from thriftseg.models.vgg import VggEncoder


def build_encoder(name: str, *, dilated: bool = False, zero_init_residual: bool = False) -> Encoder:
    """A randomly initialised encoder. Neither option changes its tensors' names or shapes.

    `dilated` keeps the stride at 8. `zero_init_residual` starts each residual block's last batch norm at zero: without
    it a ResNet starts as torchvision's does, not as timm's.
    """
    if name in ("vgg16_bn", "vgg16_bn_sobel"):
        return VggEncoder(sobel=name.endswith("sobel"), dilated=dilated)
    return build_timm_encoder(name, dilated=dilated, zero_init_residual=zero_init_residual)
