import torch

from thriftseg.formats.card import Architecture, ModelCard, Normalisation, Origin, Scale
from thriftseg.formats.labels import LabelClass, default_colour


def card_for(network="unet", encoder="resnet18", names=("soil", "crop", "weed"), decoder="blend", **scale):
    return ModelCard(
        architecture=Architecture(network=network, encoder=encoder, decoder=decoder),
        classes=[LabelClass(name=name, colour=default_colour(number)) for number, name in enumerate(names)],
        normalisation=Normalisation(mean=(0.4, 0.5, 0.6), std=(0.2, 0.25, 0.3)),
        scale=Scale(**scale or {"short_side": 64}),
        origin=Origin(arm="test"),
    )


@torch.no_grad()
def settled(network):
    """In evaluation mode, with batch statistics that are not the initial ones."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    network.train()(torch.randn(4, 3, 64, 64))
    return network.eval()
