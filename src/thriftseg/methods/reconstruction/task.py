"""Pre-training by restoring corrupted images."""

from collections.abc import Callable
from functools import partial

import pytorch_msssim
import torch
from torch import Tensor

from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.augment import resized_crops
from thriftseg.data.sampling.samples import CentreCrops, Crops, Samples
from thriftseg.losses.ms_ssim import ms_ssim
from thriftseg.losses.reduction import Total, batch_mean, full_precision, whole_batch
from thriftseg.methods.pretraining import PretrainingSetup, PretrainingTask
from thriftseg.methods.reconstruction.corruptions import Corrupter
from thriftseg.methods.reconstruction.settings import Reconstruction
from thriftseg.models.networks import build_network
from thriftseg.models.networks.base import Network
from thriftseg.models.resizing import resize
from thriftseg.training.task import Batch, Step, picture_grid, unit_images, weighted_by_size

REFERENCE_MS_SSIM = partial(pytorch_msssim.ms_ssim, data_range=1, size_average=False)
SMALLEST_REFERENCE_SIDE = 160


class ReconstructionTask(PretrainingTask):
    parts = ("encoder", "decoder")
    network: Network
    method: Reconstruction

    def __init__(self, method: Reconstruction, setup: PretrainingSetup) -> None:
        super().__init__(method, setup)
        self.network = build_network(setup.architecture, outputs=setup.architecture.bands)
        self.corrupt = Corrupter(method.corruption, method.cutout, setup.colours)

    def for_training(self, images: Samples) -> Samples:
        return Crops(images, resized_crops(self.setup.size, self.setup.overhead))

    def for_validation(self, images: Samples) -> Samples:
        # Validation is corrupted too, always alike: on clean images the best checkpoint would be the best copier.
        return CentreCrops(images, self.setup.size)

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        truth, _, hidden, restored = self._restore(batch)
        return self._losses(truth, hidden, restored, step.total, ms_ssim)

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        truth, _, hidden, restored = self._restore(batch)
        # Held-out figures are the reference implementation's, wherever its five scales fit.
        measure = REFERENCE_MS_SSIM if self.setup.size > SMALLEST_REFERENCE_SIDE else ms_ssim
        with full_precision(truth):
            ssim = pytorch_msssim.ssim(restored.clamp(0, 1), truth, data_range=1)
            return weighted_by_size(self._losses(truth, hidden, restored, whole_batch, measure) | {"ssim": ssim}, batch)

    def picture(self, batch: Batch) -> Pixels:
        truth, corrupted, _, restored = self._restore(batch)
        return picture_grid(unit_images(corrupted), truth, restored)

    def _restore(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The truth, the corrupted pixels, what is hidden, and the reconstruction."""
        truth = unit_images(batch["image"])
        corrupted, hidden = self.corrupt(batch["image"], batch["seed"])
        coarse = self.normalise.undo(self.network.coarse(self.normalise(corrupted)).float().contiguous())
        return truth, corrupted, hidden.permute(0, 3, 1, 2), resize(coarse, *truth.shape[2:])

    def _losses(
        self, truth: Tensor, hidden: Tensor, restored: Tensor, total: Total, measure: Callable
    ) -> dict[str, Tensor]:
        if self.method.hidden_only:
            restored = torch.where(hidden, restored, truth)
        counted = hidden.sum((1, 2, 3)).clamp(min=1) if self.method.hidden_only else truth[0].numel()
        per_image = torch.stack([(restored - truth).abs().sum((1, 2, 3)) / counted, measure(restored, truth)], 1)
        l1, similarity = batch_mean(per_image, total)
        return {"loss": l1 + 1 - similarity, "l1": l1, "ms_ssim": similarity}


TASK = ReconstructionTask
