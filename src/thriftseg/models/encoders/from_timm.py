"""timm's architectures behind the one `Encoder` interface."""

import math
import re
from typing import Any

import timm
import torch
from torch import Tensor

from thriftseg.errors import ThriftsegError
from thriftseg.models.encoders.base import STRIDES, Encoder
from thriftseg.models.resizing import resize, stretch_to_multiple

PLAIN_RESNET = re.compile(r"(wide_)?res(net|next)\d+(_\d+(x\d+d)?)?")
FREE_SIZE_OPTIONS = ("dynamic_img_size", True), ("strict_img_size", False)


class ResNetEncoder(Encoder):
    """Its maps' sides are the image's divided by the stride and rounded up, so it needs no resampling."""

    def __init__(self, name: str, bands: int, *, dilated: bool, zero_init_residual: bool) -> None:
        body: Any = timm.create_model(
            name,
            in_chans=bands,
            features_only=True,
            out_indices=(1, 2, 3, 4),
            output_stride=8 if dilated else 32,
            zero_init_last=zero_init_residual,
        )
        super().__init__(body, body.feature_info.channels(), size_multiple=8 if dilated else 4)

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body(images)


class ResampledEncoder(Encoder):
    """Any other architecture: the map nearest to each of our strides, resampled to it where they differ."""

    traceable = False

    def __init__(self, name: str, bands: int, *, dilated: bool) -> None:
        options = {"in_chans": bands} | ({"output_stride": 8} if dilated else {})
        body = _create_for_any_size(name, num_classes=0, **options)
        stages = getattr(body, "feature_info", None)
        isotropic = isinstance(stages, list) and len({stage["reduction"] for stage in stages}) == 1
        if isotropic:
            stages = body.feature_info
            picks = [max(len(stages) * quarter // 4 - 1, 0) for quarter in (1, 2, 3, 4)]
            body.prune_intermediate_layers(1, prune_norm=False, prune_head=True)
        else:
            body = _create_for_any_size(name, features_only=True, **options)
            stages = body.feature_info.get_dicts()
            picks = [_nearest_stage(stages, stride) for stride in STRIDES[:-1]] + [len(stages) - 1]
        super().__init__(body, [stages[pick]["num_chs"] for pick in picks], size_multiple=8 if dilated else 32)
        self.isotropic, self.picks = isotropic, picks
        self.strides = [min(stride, self.size_multiple) for stride in STRIDES]
        self.own_multiple = max(stage["reduction"] for stage in stages)
        self.channels_last = getattr(body, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        height, width = images.shape[-2:]
        images = stretch_to_multiple(images, self.own_multiple)
        body: Any = self.body
        if self.isotropic:
            blocks = sorted(set(self.picks))
            found = body.forward_intermediates(images, blocks, norm=True, intermediates_only=True)
            maps = [found[blocks.index(pick)] for pick in self.picks]
        else:
            found = body(images)
            maps = [found[pick].permute(0, 3, 1, 2) if self.channels_last else found[pick] for pick in self.picks]
        return [
            resize(features, (height + stride - 1) // stride, (width + stride - 1) // stride)
            for features, stride in zip(maps, self.strides, strict=True)
        ]


def build_timm_encoder(name: str, bands: int, *, dilated: bool, zero_init_residual: bool) -> Encoder:
    if not timm.is_model(name):  # also refuses `hf-hub:` names, which would make timm call out
        raise ThriftsegError(f"unknown encoder '{name}': give a name from timm.list_models(), such as resnet34")
    if PLAIN_RESNET.fullmatch(name):
        return ResNetEncoder(name, bands, dilated=dilated, zero_init_residual=zero_init_residual)
    try:
        encoder = ResampledEncoder(name, bands, dilated=dilated)
        _check_free_size(encoder, bands)
    except (AssertionError, AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        need = "at output stride 8, which DeepLab needs" if dilated else "for images of any size"
        raise ThriftsegError(f"the encoder '{name}' gives no feature maps {need} ({error}): choose another") from error
    if zero_init_residual:
        for block in encoder.modules():
            if callable(zero := getattr(block, "zero_init_last", None)):
                zero()
    return encoder


def _create_for_any_size(name: str, **options: Any) -> Any:
    """Transformers fix their input size unless told not to, and each family has its own word for that."""
    for option, value in FREE_SIZE_OPTIONS:
        try:
            return timm.create_model(name, **options, **{option: value})  # type: ignore[arg-type]
        except TypeError:
            continue
    return timm.create_model(name, **options)


def _nearest_stage(stages: list[dict[str, Any]], stride: int) -> int:
    """The deepest of those that are equally near."""
    return min(reversed(range(len(stages))), key=lambda index: abs(math.log2(stages[index]["reduction"] / stride)))


@torch.no_grad()
def _check_free_size(encoder: Encoder, bands: int) -> None:
    maps = encoder.eval()(torch.zeros(1, bands, 96, 128))
    encoder.train()
    if [features.shape[1] for features in maps] != encoder.channels:
        raise ValueError("its maps are not the ones that it declares")
