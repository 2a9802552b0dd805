"""The names of published weights. Needs no torch, so that planning stays quick."""

from typing import NamedTuple

from thriftseg.errors import ThriftsegError


class Checkpoint(NamedTuple):
    encoder: str
    url: str


CHECKPOINTS = {
    "rotnet": Checkpoint("vgg16_bn", "https://dl.fbaipublicfiles.com/deepcluster/rotnet/rotnet_flickr.pth"),
    "deepercluster": Checkpoint("vgg16_bn_sobel", "https://dl.fbaipublicfiles.com/deepcluster/ours/ours.pth"),
}
"""The weights that timm does not have."""

IMAGENET_TAGS = {"resnet18": "a1_in1k", "resnet34": "tv_in1k", "resnet50": "tv_in1k", "vgg16_bn": "tv_in1k"}


def encoder_of(weights: str) -> str:
    return CHECKPOINTS[weights].encoder if weights in CHECKPOINTS else weights.partition(".")[0]


def imagenet_weights(encoder: str) -> str:
    """The weights that the papers used where there are such. timm reads a bare name as its default weights."""
    if encoder == "vgg16_bn_sobel":
        raise ThriftsegError("vgg16_bn_sobel has no ImageNet weights: use vgg16_bn, or the weights 'deepercluster'")
    return f"{encoder}.{IMAGENET_TAGS[encoder]}" if encoder in IMAGENET_TAGS else encoder
