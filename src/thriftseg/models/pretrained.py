"""Turn published weights into a pretrained folder."""

import logging
import pickle
import re
from pathlib import Path

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from thriftseg.data.fetching.download import fetch
from thriftseg.errors import ThriftsegError
from thriftseg.files import file_hash
from thriftseg.models.card import Normalisation, Origin, PretrainedCard
from thriftseg.models.encoders import build_encoder
from thriftseg.models.published import CHECKPOINTS, encoder_of
from thriftseg.models.storage import SkipRandomInit, check_fit, read_tensors, save_weights

WRAPPERS = re.compile(r"^((module|body|model)\.)+")


def fetch_pretrained(weights: str, file: Path | None, cache: Path, out: Path, arm: str) -> None:
    """`weights` is a timm name or one of `CHECKPOINTS`; `file` is the user's own copy of them, if there is one."""
    name = encoder_of(weights)
    with SkipRandomInit():
        wanted = build_encoder(name).state_dict()
    normalisation = _normalisation(weights)
    published = {
        _spelling(key): value for key, value in (_read(file) if file else _download(weights, cache, arm)).items()
    }
    tensors = {}
    for key, blank in wanted.items():
        if _spelling(key) in published:
            tensors[key] = published[_spelling(key)].to(blank.dtype)
        elif key.endswith("num_batches_tracked"):  # a counter that older files lack and no computation reads
            tensors[key] = blank
    check_fit(tensors, wanted, file or weights, f"the encoder {name}")
    _refuse_deeper_network(published, wanted, file or weights, name)
    source = f"the file {file.name} (SHA-256 {file_hash(file)})" if file else f"the weights {weights}"
    origin = Origin(arm=arm, notes=[f"Started from {source}."])
    card = PretrainedCard(encoder=name, parts=["encoder"], normalisation=normalisation, origin=origin)
    save_weights(out, card, {f"encoder.{key}": tensor for key, tensor in tensors.items()})


def _spelling(key: str) -> str:
    """The same for a tensor in a checkpoint and in timm's feature extractor, which flattens `a.0` to `a_0`."""
    return WRAPPERS.sub("", key).replace(".", "_")


def _refuse_deeper_network(published: dict[str, Tensor], wanted: dict[str, Tensor], source: object, name: str) -> None:
    """A ResNet34's file holds every tensor of a ResNet18, and would load into one to no purpose."""
    ours = set(map(_spelling, wanted))
    patterns = {re.sub(r"\d+", "#", key) for key in ours}
    for key in published:
        if key not in ours and re.sub(r"\d+", "#", key) in patterns:
            raise ThriftsegError(f"{source}: these are the weights of a deeper network than {name}: it has no {key}")


def _normalisation(weights: str) -> Normalisation:
    if weights in CHECKPOINTS:
        return Normalisation(mean=IMAGENET_DEFAULT_MEAN, std=IMAGENET_DEFAULT_STD)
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
    return _read(file)


def _read(file: Path) -> dict[str, Tensor]:
    if file.suffix.lower() == ".safetensors":
        return read_tensors(file)
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
    except FileNotFoundError as error:
        raise ThriftsegError(f"{file}: no such file (see the setting weights.files)") from error
    except (pickle.UnpicklingError, EOFError, IndexError, KeyError, OSError, RuntimeError, ValueError) as error:
        raise ThriftsegError(
            f"{file}: damaged, or holds more than tensors and so could run code. Give the weights as .safetensors"
        ) from error
    if isinstance(content, dict):
        content = content.get("state_dict", content)
    if not isinstance(content, dict):
        raise ThriftsegError(f"{file}: holds no state dict")
    return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
