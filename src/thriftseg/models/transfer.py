"""Start a module from a pretrained folder."""

from pathlib import Path

from torch import nn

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
    check_fit(given, wanted, f"{file} (a {card.encoder})", "this network")
    module.load_state_dict(given, strict=False)
    return list(wanted)
