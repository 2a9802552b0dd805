"""Networks by name."""

from collections.abc import Callable

from thriftseg.errors import ThriftsegError
from thriftseg.models.card import Architecture
from thriftseg.models.deeplab import DeepLab
from thriftseg.models.foundation import Foundation
from thriftseg.models.network import Network
from thriftseg.models.unet import UNet

NETWORKS: dict[str, Callable[[str, int], Network]] = {
    "unet": UNet,
    "deeplab": DeepLab,
    "foundation": Foundation,
}
"""Each takes an encoder's name and the number of output channels."""


def build_network(architecture: Architecture, outputs: int) -> Network:
    if architecture.network not in NETWORKS:
        raise ThriftsegError(f"unknown network '{architecture.network}': choose from {', '.join(NETWORKS)}")
    return NETWORKS[architecture.network](architecture.encoder, outputs)
