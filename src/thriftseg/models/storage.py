"""A saved model: a folder with a JSON card and safetensors weights. Loading it runs no code and calls nowhere."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, ENCODER_FILE, WEIGHTS_FILE, ModelCard, PretrainedCard
from thriftseg.models.networks import build_network
from thriftseg.models.networks.base import Network
from thriftseg.runtime.files import replacing

RANDOM_FILLS = "normal_", "uniform_", "kaiming_uniform_", "erfinv_"


class SkipRandomInit(TorchFunctionMode):
    """For building a module whose weights are about to be replaced.

    The meta device would do the same, but lose the buffers that are computed rather than saved.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        # Only on the weights themselves: `trunc_normal_` draws into other tensors until all lie within its bounds.
        if isinstance(target, nn.Parameter) and getattr(func, "__name__", "") in RANDOM_FILLS:
            return target
        return func(*args, **kwargs)


def save_weights(
    folder: Path, card: ModelCard | PretrainedCard, tensors: Mapping[str, Tensor], *, encoder_apart: bool = False
) -> None:
    apart = {name: tensors[name] for name in tensors if encoder_apart and is_encoders(name)}
    if apart:
        save_tensors(folder / ENCODER_FILE, apart)
    save_tensors(folder / WEIGHTS_FILE, {name: tensors[name] for name in tensors if name not in apart})
    card.write(folder / CARD_FILE)


def is_encoders(name: str) -> bool:
    return name.startswith("encoder.")


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """The same values give the same bytes, whatever their device or memory layout."""
    with replacing(path) as file:
        file.write(
            safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
        )


def read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(file)
    except (OSError, safetensors.SafetensorError) as error:
        raise ThriftsegError(f"{file}: not readable as safetensors weights ({error})") from error


def check_fit(tensors: Mapping[str, Tensor], wanted: Mapping[str, Tensor], source: object, target: str) -> None:
    """Raises unless the two have the same names and shapes."""
    faults = {
        "missing": [name for name in wanted if name not in tensors],
        "not part of it": [name for name in tensors if name not in wanted],
        "of another shape": [name for name in wanted if name in tensors and tensors[name].shape != wanted[name].shape],
    }
    found = [f"{len(names)} {fault}, such as {names[0]}" for fault, names in faults.items() if names]
    if found:
        raise ThriftsegError(f"{source}: its tensors do not fit {target}: {'; '.join(found)}")


def load_learnt(network: Network, file: Path) -> None:
    """The file has all of the network's tensors, or all but a frozen encoder's."""
    tensors = read_tensors(file)
    whole = any(map(is_encoders, tensors))
    wanted = {name: tensor for name, tensor in network.state_dict().items() if whole or not is_encoders(name)}
    check_fit(tensors, wanted, file, "this network")
    network.load_state_dict(tensors, strict=False)


def load_model(folder: Path) -> tuple[ModelCard, Network]:
    """The network is on the CPU, in evaluation mode."""
    if not (folder / CARD_FILE).is_file():
        raise ThriftsegError(
            f"{folder}: not a model: give a folder that holds {CARD_FILE}, such as results/best. "
            "If a study's results are gone, `thriftseg run` in its folder writes them again without training."
        )
    card = ModelCard.read(folder / CARD_FILE)
    with SkipRandomInit():
        network = build_network(card.architecture, len(card.classes))
    apart = read_tensors(folder / ENCODER_FILE) if (folder / ENCODER_FILE).exists() else {}
    tensors = apart | read_tensors(folder / WEIGHTS_FILE)
    check_fit(tensors, network.state_dict(), folder / WEIGHTS_FILE, f"the network that {CARD_FILE} describes")
    network.load_state_dict(tensors)
    return card, network.eval()
