"""Turn published weights into a pretrained folder."""

import logging
from pathlib import Path

import timm
from torch import Tensor

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Normalisation, Origin, PretrainedCard
from thriftseg.models.checkpoint_files import fitted, read_checkpoint
from thriftseg.models.encoders import build_encoder
from thriftseg.models.published import CHECKPOINTS, IMAGENET_COLOURS, encoder_of
from thriftseg.models.storage import SkipRandomInit, save_weights
from thriftseg.runtime.download import fetch
from thriftseg.runtime.files import file_hash


def fetch_pretrained(weights: str, file: Path | None, cache: Path, out: Path, arm: str) -> None:
    """`weights` is a timm name or one of `CHECKPOINTS`; `file` takes their place, if there is one."""
    name = encoder_of(weights)
    with SkipRandomInit():
        wanted = build_encoder(name).body.state_dict()
    normalisation = _normalisation(weights)
    tensors = fitted(read_checkpoint(file) if file else _download(weights, cache, arm), wanted, file or weights, name)
    source = f"the file {file.name} (SHA-256 {file_hash(file)})" if file else f"the weights {weights}"
    origin = Origin(arm=arm, notes=[f"Started from {source}."])
    card = PretrainedCard(encoder=name, parts=["encoder"], normalisation=normalisation, origin=origin)
    save_weights(out, card, {f"encoder.body.{key}": tensor for key, tensor in tensors.items()})


def _normalisation(weights: str) -> Normalisation:
    if weights in CHECKPOINTS or weights == "vgg16_bn_sobel":
        return IMAGENET_COLOURS
    try:
        settings = timm.get_pretrained_cfg(weights)
    except RuntimeError:  # an unknown tag
        settings = None
    if settings is None:
        known = ", ".join(timm.list_pretrained(f"{encoder_of(weights)}.*")) or "none"
        raise ThriftsegError(f"unknown weights '{weights}': for this encoder timm has {known}")
    return Normalisation.model_validate({"mean": settings.mean, "std": settings.std})


def _download(weights: str, cache: Path, arm: str) -> dict[str, Tensor]:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if weights not in CHECKPOINTS:
            # Through timm, which brings each publisher's layout to its own.
            return timm.create_model(weights, pretrained=True).state_dict()
        file = cache / f"{weights}.pth"
        fetch(CHECKPOINTS[weights].url, file)
    except Exception as error:  # the hub's client, its HTTP library and timm share no base class
        cause = str(error).strip().partition("\n")[0]
        raise ThriftsegError(
            f"the weights '{weights}' could not be fetched ({cause}). Download them yourself and give the file in "
            f"params.yaml, in the setting weights.files.{arm}"
        ) from error
    return read_checkpoint(file)
