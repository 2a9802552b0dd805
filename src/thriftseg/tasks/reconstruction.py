"""Pre-training by restoring corrupted images."""

import pytorch_msssim
import torch
from torch import Tensor

from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.augment import resized_crops
from thriftseg.data.sampling.samples import CentreCrops, Crops, Samples
from thriftseg.losses.ms_ssim import ms_ssim
from thriftseg.losses.reduction import Total, batch_mean, full_precision, whole_batch
from thriftseg.models.card import Architecture, Normalisation
from thriftseg.models.network import Network, resize
from thriftseg.models.networks import build_network
from thriftseg.plan.recipes import Reconstruction
from thriftseg.plan.stages import PretrainPlan
from thriftseg.tasks.corrupting import Corrupter
from thriftseg.tasks.pretraining import PretrainingTask
from thriftseg.tasks.task import Batch, Step, picture_grid, unit_images, weighted_by_size


class ReconstructionTask(PretrainingTask):
    parts = ("encoder", "decoder")
    network: Network

    def __init__(self, plan: PretrainPlan, normalisation: Normalisation, colours: Normalisation) -> None:
        super().__init__(normalisation)
        assert isinstance(plan.recipe, Reconstruction) and plan.corruption
        self.recipe, self.overhead = plan.recipe, plan.overhead
        self.network = build_network(Architecture(network="unet", encoder=plan.encoder), outputs=3)
        self.corrupt = Corrupter(plan.corruption, plan.cutout, colours)

    def for_training(self, images: Samples) -> Samples:
        return Crops(images, resized_crops(self.recipe.size, self.overhead))

    def for_validation(self, images: Samples) -> Samples:
        # Validation is corrupted too, always alike: on clean images the best checkpoint would be the best copier.
        return CentreCrops(images, self.recipe.size)

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        truth, _, hidden, restored = self._restore(batch)
        return self._losses(truth, hidden, restored, step.total)

    def tally(self, batch: Batch) -> dict[str, Tensor]:
        truth, _, hidden, restored = self._restore(batch)
        with full_precision(truth):
            ssim = pytorch_msssim.ssim(restored.clamp(0, 1), truth, data_range=1)
        return weighted_by_size(self._losses(truth, hidden, restored, whole_batch) | {"ssim": ssim}, batch)

    def picture(self, batch: Batch) -> Pixels:
        truth, corrupted, _, restored = self._restore(batch)
        return picture_grid(unit_images(corrupted), truth, restored)

    def _restore(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The truth, the corrupted pixels, what is hidden, and the reconstruction."""
        truth = unit_images(batch["image"])
        corrupted, hidden = self.corrupt(batch["image"], batch["seed"])
        coarse = self.normalise.undo(self.network.coarse(self.normalise(corrupted)).float().contiguous())
        return truth, corrupted, hidden.permute(0, 3, 1, 2), resize(coarse, *truth.shape[2:])

    def _losses(self, truth: Tensor, hidden: Tensor, restored: Tensor, total: Total) -> dict[str, Tensor]:
        if self.recipe.hidden_only:
            restored = torch.where(hidden, restored, truth)
        counted = hidden.sum((1, 2, 3)).clamp(min=1) if self.recipe.hidden_only else truth[0].numel()
        per_image = torch.stack([(restored - truth).abs().sum((1, 2, 3)) / counted, ms_ssim(restored, truth)], 1)
        l1, similarity = batch_mean(per_image, total)
        return {"loss": l1 + 1 - similarity, "l1": l1, "ms_ssim": similarity}
