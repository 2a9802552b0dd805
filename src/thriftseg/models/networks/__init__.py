"""Networks by name."""

from collections.abc import Callable

from thriftseg.formats.card import Architecture, NetworkName
from thriftseg.models.networks.base import Network
from thriftseg.models.networks.deeplab import DeepLab
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.networks.unet import UNet

NETWORKS: dict[NetworkName, Callable[..., Network]] = {
    "unet": UNet,
    "deeplab": DeepLab,
    "foundation": Foundation,
}


def build_network(architecture: Architecture, outputs: int) -> Network:
    options = {"decoder": architecture.decoder} if architecture.network == "foundation" else {}
    return NETWORKS[architecture.network](architecture.encoder, architecture.bands, outputs, **options)
