"""Finds an encoder's tensors in a checkpoint that someone else's training wrote."""

import pickle
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from thriftseg.errors import ThriftsegError
from thriftseg.models.storage import check_fit, read_tensors
from thriftseg.runtime.phrases import some_of

MOVING_AVERAGE = re.compile(r"encoder_k|momentum|target|(?<![a-z])ema(?![a-z])")
"""MoCo, BYOL and timm save one beside the encoder that was trained."""


def read_checkpoint(file: Path) -> dict[str, Tensor]:
    """Nested dictionaries become dotted names."""
    if file.suffix.lower() == ".safetensors":
        return read_tensors(file)
    try:
        with torch.serialization.safe_globals([Namespace]):  # many trainings save their arguments
            return dict(_tensors(torch.load(file, map_location="cpu", weights_only=True), ""))
    except (pickle.UnpicklingError, EOFError, IndexError, KeyError, OSError, RuntimeError, ValueError) as error:
        raise ThriftsegError(
            f"{file}: damaged, or holds more than tensors and so could run code. Give the weights as .safetensors"
        ) from error


def _tensors(content: object, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(content, Tensor):
        yield name[1:], content
    elif isinstance(content, dict):
        for key, value in content.items():
            yield from _tensors(value, f"{name}.{key}")


def fitted(found: dict[str, Tensor], wanted: dict[str, Tensor], source: object, encoder: str) -> dict[str, Tensor]:
    """The tensors under whichever prefix has most of the wanted names."""
    ours = {_spelling(key): key for key in wanted}
    splits = ((key, place) for key in found for place in (0, *(dot.end() for dot in re.finditer(r"\.", key))))
    matches = Counter(key[:place] for key, place in splits if _spelling(key[place:]) in ours)
    most = max(matches.values(), default=0)
    prefixes = [prefix for prefix, count in matches.items() if count == most]
    prefix, *rivals = [prefix for prefix in prefixes if not MOVING_AVERAGE.search(prefix)] or prefixes or [""]
    given = {_spelling(key[len(prefix) :]): tensor for key, tensor in found.items() if key.startswith(prefix)}
    # Older files lack this counter, and no computation reads it.
    tensors = {key: blank for key, blank in wanted.items() if key.endswith("num_batches_tracked")}
    tensors |= {key: given[spelt].to(wanted[key].dtype) for spelt, key in ours.items() if spelt in given}
    try:
        check_fit(tensors, wanted, source, f"the encoder {encoder}")
    except ThriftsegError as error:
        raise ThriftsegError(f"{error}. It holds: {some_of(list(found), 8) or 'no tensors'}") from error
    if rivals:
        raise ThriftsegError(f"{source}: holds a {encoder} under both `{prefix}` and `{rivals[0]}`: save one alone")
    # A ResNet34's file holds every tensor of a ResNet18, and would load into one to no purpose.
    patterns = {re.sub(r"\d+", "#", key) for key in ours}
    if deeper := [key for key in given if key not in ours and re.sub(r"\d+", "#", key) in patterns]:
        raise ThriftsegError(
            f"{source}: these are the weights of a deeper network than {encoder}: it has no {deeper[0]}"
        )
    return tensors


def _spelling(key: str) -> str:
    """The same for a tensor in a checkpoint and in timm's feature extractor, which flattens `a.0` to `a_0`."""
    return key.replace(".", "_")
