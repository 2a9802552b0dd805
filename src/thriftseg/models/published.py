"""The names of published weights. Needs no torch, so that planning stays quick."""

from typing import NamedTuple

from thriftseg.formats.card import Normalisation


class Checkpoint(NamedTuple):
    encoder: str
    url: str


CHECKPOINTS = {
    "rotnet": Checkpoint("vgg16_bn", "https://dl.fbaipublicfiles.com/deepcluster/rotnet/rotnet_flickr.pth"),
    "deepercluster": Checkpoint("vgg16_bn_sobel", "https://dl.fbaipublicfiles.com/deepcluster/ours/ours.pth"),
}
"""The weights that timm does not have."""

TRANSFORMER_FAMILIES = ("vision_transformer", "deit", "eva")
"""timm's modules whose networks give one map of patch tokens, at any image size."""
IMAGENET_COLOURS = Normalisation(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
IMAGENET_TAGS = {"resnet18": "a1_in1k", "resnet34": "tv_in1k", "resnet50": "tv_in1k", "vgg16_bn": "tv_in1k"}


def encoder_of(weights: str) -> str:
    return CHECKPOINTS[weights].encoder if weights in CHECKPOINTS else weights.partition(".")[0]


def imagenet_weights(encoder: str) -> str:
    """The weights that the papers used where there are such. timm reads a bare name as its default weights."""
    return f"{encoder}.{IMAGENET_TAGS[encoder]}" if encoder in IMAGENET_TAGS else encoder
