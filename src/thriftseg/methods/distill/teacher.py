"""A published transformer's features of whole images, kept on disk."""

from pathlib import Path

import torch

from thriftseg.data.sampling.samples import Samples
from thriftseg.formats.card import CARD_FILE, PretrainedCard, Scale
from thriftseg.inference.pixels import rescale
from thriftseg.models.feature_cache import FeatureCache, shuffled
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.normaliser import Normaliser
from thriftseg.models.transfer import transfer
from thriftseg.runtime.console import Progress
from thriftseg.runtime.hardware import default_device


class Teacher:
    """It sees each image once and whole. That costs a fraction of seeing every crop, and gives it the context."""

    def __init__(self, folder: Path, side: int, bands: int) -> None:
        card, self._device = PretrainedCard.read(folder / CARD_FILE), default_device()
        self.network, self._scale = Foundation(card.encoder, bands, 1).eval(), Scale(short_side=side)
        transfer(folder, self.network)
        self._normalise = Normaliser(card.normalisation.for_bands(bands)).to(self._device)
        self._cache = FeatureCache(self.network.to(self._device), bands, self._device)

    def files(self, images: Samples) -> list[Path]:
        """Each image's features."""
        files = {}
        with Progress("Computing features", len(images)) as progress:
            for number in shuffled(range(len(images))):
                image = torch.tensor(images[number, 0]["image"]).permute(2, 0, 1)
                scaled = rescale(image, self.network.working_size(self._scale, *image.shape[1:]))
                files[number] = self._cache.file_of(self._normalise(scaled.permute(1, 2, 0)[None].to(self._device))[0])
                progress.advance()
        return [files[number] for number in range(len(images))]
