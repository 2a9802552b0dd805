"""Make a network quicker once it will learn no more."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from thriftseg.models.encoders.from_timm import ResNetEncoder
from thriftseg.models.encoders.vgg import VggEncoder
from thriftseg.models.networks.base import Network
from thriftseg.models.networks.unet import UNetDecoder, UpsampleConcatConv

FOLDABLE = (ResNetEncoder, VggEncoder, UNetDecoder)
"""In these, a batch norm that is declared right after a convolution is the only reader of its output."""


@torch.no_grad()
def fold_for_inference(network: Network, dtype: torch.dtype | None = None) -> Network:
    """In place: folds batch norm into convolutions, and does once the casts that autocast to `dtype` would repeat."""
    network.eval().requires_grad_(False)
    for part in [part for part in network.modules() if isinstance(part, FOLDABLE)]:
        for parent in list(part.modules()):
            _fold_batch_norm(parent)
        for layer in part.modules():
            if isinstance(layer, UpsampleConcatConv):
                deep, skip = (
                    kernel.to(dtype).contiguous(memory_format=torch.channels_last) for kernel in layer.kernels()
                )
                layer.fixed_kernels = deep, skip
            if isinstance(layer, nn.Conv2d):
                layer.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def _fold_batch_norm(parent: nn.Module) -> None:
    for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
        if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
            assert norm.running_mean is not None and norm.running_var is not None
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            setattr(parent, name, nn.Identity())
