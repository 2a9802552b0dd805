"""Start a module from a pretrained folder."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE, PretrainedCard
from thriftseg.models.networks.unet import UNetDecoder
from thriftseg.models.storage import check_fit, read_tensors


def transfer(folder: Path, module: nn.Module) -> list[str]:
    """Loads the folder's parts into the submodules of the same names, and returns the names of the tensors that moved.

    A part moves whole or not at all: a tensor that is missing, spare or of another shape is an error, and then nothing
    has changed. A decoder moves only into a U-Net's.
    """
    card = PretrainedCard.read(folder / CARD_FILE)
    takes_decoder = isinstance(getattr(module, "decoder", None), UNetDecoder)
    prefixes = tuple(f"{part}." for part in card.parts if part != "decoder" or takes_decoder)
    if not prefixes:
        return []
    file = folder / WEIGHTS_FILE
    given = {name: tensor for name, tensor in read_tensors(file).items() if name.startswith(prefixes)}
    wanted = {name: tensor for name, tensor in module.state_dict().items() if name.startswith(prefixes)}
    given = {name: _for_bands(tensor, wanted.get(name, tensor)) for name, tensor in given.items()}
    check_fit(given, wanted, f"{file} (a {card.encoder})", "this network")
    module.load_state_dict(given, strict=False)
    return list(wanted)


def _for_bands(given: Tensor, wanted: Tensor) -> Tensor:
    """An RGB network's first kernels, for other bands. Further ones start at zero, so it begins as it was published."""
    if given.ndim != 4 or given.shape[1] != 3 or wanted.ndim != 4:
        return given
    if (bands := wanted.shape[1]) >= 3:
        return F.pad(given, (0, 0, 0, 0, 0, bands - 3))
    return given.new_zeros(len(given), bands, *given.shape[2:]).index_add_(
        1, torch.arange(3).clamp(max=bands - 1), given
    )
