"""A network whose right answer is known: the class is the brightest colour channel."""

import numpy as np
import torch
from torch import nn

from tests.models.cards import card_for
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.networks.base import Network


class BrightestChannel(Network):
    size_multiple = 4

    def __init__(self):
        super().__init__()
        self.encoder, self.decoder, self.head = nn.AvgPool2d(4), nn.Identity(), nn.Identity()


def colour_segmenter(names=("soil", "crop", "weed"), **scale):
    return Segmenter(card_for(names=names, **scale or {"factor": 1}), BrightestChannel(), torch.device("cpu"))


def stripes(height=48, width=72):
    """An image and its mask: a half of class 0, a third of class 1 and a sixth of class 2."""
    mask = np.zeros((height, width), np.uint8)
    mask[:, width // 2 :] = 1
    mask[:, width * 5 // 6 :] = 2
    return np.eye(3, dtype=np.uint8)[mask] * 255, mask
