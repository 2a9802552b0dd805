"""Images in, class numbers out."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from thriftseg.data.catalog import Pixels
from thriftseg.data.images import MAX_PIXELS
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import ModelCard
from thriftseg.inference.logits import Logits, TiledLogits, WholeLogits, Window
from thriftseg.inference.pixels import as_tensor, rescale
from thriftseg.inference.upsampling import label_pixels, strips
from thriftseg.models.conversion import accelerate
from thriftseg.models.folding import fold_for_inference
from thriftseg.models.int8 import read_int8
from thriftseg.models.networks.base import Network
from thriftseg.models.normaliser import Normaliser
from thriftseg.models.openvino_runtime import Graph, OpenVinoTrunk
from thriftseg.models.storage import load_model
from thriftseg.runtime.hardware import autocast, autocast_dtype, default_device, precision_name

Size = tuple[int, int]
Item = ArrayLike | tuple[ArrayLike, Size | None]
"""An image, or an image and the (height, width) that its result should have."""

WAITING_IMAGES = 64
WAITING_PIXELS = 8_000_000
"""How much is read ahead in search of images of one size."""
BATCH_PIXELS = {"cpu": 400_000, "cuda": 4_000_000}


class Segmentation(NamedTuple):
    mask: Pixels
    confidence: float
    """The mean probability that the network gives its likeliest class, before any CRF."""


class _Job(NamedTuple):
    image: Tensor
    scaled: Tensor
    size: Size


class Segmenter:
    def __init__(self, card: ModelCard, network: Network, device: torch.device | str) -> None:
        """`network` is on `device` already. It is used as it is at each call, and left as it was found."""
        self.card, self.network, self.device = card, network, torch.device(device)
        self.dtype = autocast_dtype(self.device)
        """The 16-bit type to compute in; None for fp32."""
        self.runtime = precision_name(self.dtype)
        self._normalise = Normaliser(card.normalisation).to(self.device)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | None = None, *, exact: bool = False) -> Self:
        card, network = load_model(Path(path))
        try:
            chosen = torch.device(device) if device else default_device()
            network.to(chosen)
        except (AssertionError, RuntimeError) as error:
            raise ThriftsegError(f"the device '{device}' cannot be used: {error}") from error
        if exact:
            segmenter = cls(card, fold_for_inference(network), chosen)
            segmenter.dtype, segmenter.runtime = None, "fp32"
            return segmenter
        return cls.quickest(card, network, chosen, read_int8(Path(path)) if chosen.type == "cpu" else None)

    @classmethod
    def quickest(cls, card: ModelCard, network: Network, device: torch.device, int8: Graph | None = None) -> Self:
        """Changes `network`, which can then learn no more."""
        segmenter = cls(card, fold_for_inference(network), device)
        if int8 is not None:
            network.replace_trunk(OpenVinoTrunk(int8))
            segmenter.runtime = "int8 in OpenVINO"
        elif device.type == "cpu" and accelerate(network, card.architecture.bands):
            segmenter.runtime += " in OpenVINO"
        else:
            fold_for_inference(network, segmenter.dtype)
        return segmenter

    def probabilities(self, image: ArrayLike, *, flip: bool = False, size: Size | None = None) -> Tensor:
        """(C, H, W) float32 at `size` or the image's own, on the segmenter's device."""
        ((job, logits),) = self._logits([(image, size)], flip)
        probabilities = torch.empty(logits.shape[0], *job.size, device=self.device)
        for strip in strips(logits, job.size):
            probabilities[:, strip.rows] = strip.logits().softmax(0)
        return probabilities

    def predict(self, image: ArrayLike, *, flip: bool = False, crf: bool = False) -> Pixels:
        """(H, W) class numbers. `flip` averages with the mirror image; `crf` snaps the result to colour edges."""
        return next(self.predict_many([(image, None)], flip=flip, crf=crf))

    def predict_many(self, items: Iterable[Item], *, flip: bool = False, crf: bool = False) -> Iterator[Pixels]:
        """`predict` for each item, in order, in batches and in bounded memory."""
        return (result.mask for result in self.segment_many(items, flip=flip, crf=crf))

    def segment_many(self, items: Iterable[Item], *, flip: bool = False, crf: bool = False) -> Iterator[Segmentation]:
        for job, logits in self._logits(items, flip):
            labels, confidence = label_pixels(logits, job.size, rescale(job.image, job.size) if crf else None)
            yield Segmentation(labels.numpy(), confidence)

    def working_size(self, height: int, width: int) -> Size:
        if math.prod(self.card.scale.size_for(height, width)) > MAX_PIXELS:
            raise ThriftsegError(
                f"at the model's scale this {width} x {height} image would pass the limit of "
                f"{MAX_PIXELS // 10**6} megapixels; cut it into parts"
            )
        return self.network.working_size(self.card.scale, height, width)

    def _logits(self, items: Iterable[Item], flip: bool) -> Iterator[tuple[_Job, Logits]]:
        waiting: list[_Job] = []
        pixels = 0
        for item in items:
            image, size = item if isinstance(item, tuple) else (item, None)
            own = as_tensor(image, self.card.value_ranges, self.card.bands)
            own_size = own.shape[1], own.shape[2]
            job = _Job(own, rescale(own, self.working_size(*own_size)), (size[0], size[1]) if size else own_size)
            waiting.append(job)
            pixels += max(own[0].numel(), job.scaled[0].numel())
            if pixels >= WAITING_PIXELS or len(waiting) == WAITING_IMAGES:
                yield from self._logits_of(waiting, flip)
                waiting, pixels = [], 0
        yield from self._logits_of(waiting, flip)

    def _logits_of(self, jobs: list[_Job], flip: bool) -> Iterator[tuple[_Job, Logits]]:
        # Only images of one size share a batch: padding one to another's size would change its result.
        by_size = defaultdict(list)
        for index, job in enumerate(jobs):
            by_size[job.scaled.shape[1:]].append(index)
        ready: dict[int, Tensor] = {}
        for index, job in enumerate(jobs):
            size = job.scaled.shape[1:]
            if self.network.needs_tiles(size):
                yield job, self.logits(job.scaled, flip)
                continue
            if index not in ready:
                count = self.batch_size(size)
                batch, by_size[size] = by_size[size][:count], by_size[size][count:]
                ready.update(zip(batch, self._run([jobs[other].scaled for other in batch], flip), strict=True))
            yield job, WholeLogits(ready.pop(index))

    def logits(self, scaled: Window, flip: bool) -> Logits:
        """Of one image at its working size."""
        if not self.network.needs_tiles(scaled.shape[1:]):
            return WholeLogits(self._run([scaled[:, :, :]], flip)[0])
        side, multiple = self.network.tile_side, self.network.size_multiple
        return TiledLogits(scaled, lambda tile: self._run([tile], flip)[0], side, multiple)

    def batch_size(self, size: Iterable[int]) -> int:
        return max(BATCH_PIXELS.get(self.device.type, BATCH_PIXELS["cpu"]) // math.prod(size), 1)

    def _run(self, images: list[Tensor], flip: bool) -> Tensor:
        batch = self._normalise(torch.stack([image.permute(1, 2, 0) for image in images]).to(self.device))
        if not flip:
            return self._coarse(batch)
        from pytorch_toolbelt.inference.tta import fliplr_image_augment, fliplr_image_deaugment  # brings OpenCV

        return fliplr_image_deaugment(torch.cat([self._coarse(half) for half in fliplr_image_augment(batch).chunk(2)]))

    @torch.no_grad()
    def _coarse(self, batch: Tensor) -> Tensor:
        with _evaluating(self.network), autocast(self.device, self.dtype):
            logits = self.network.coarse(batch.contiguous(memory_format=torch.channels_last))
        return logits.to(torch.float32, memory_format=torch.contiguous_format)


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    """Module by module, because a training may keep some of them in evaluation mode."""
    learning = [module for module in network.modules() if module.training]
    for module in learning:
        module.training = False
    try:
        yield
    finally:
        for module in learning:
            module.training = True
