"""Training on masks, whether full or sparse."""

from typing import Any

import torch
from torch import Tensor

from thriftseg.crf import DenseCRFLoss
from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.augment import Augmentation, resized_crops, zoomed_crops
from thriftseg.data.sampling.samples import CentreCrops, Crops, Samples
from thriftseg.inference.segmenter import Segmenter
from thriftseg.labels import PADDING
from thriftseg.losses.reduction import batch_mean
from thriftseg.losses.segmentation import segmentation_losses
from thriftseg.models.card import ModelCard
from thriftseg.models.network import Network, resize
from thriftseg.plan.recipes import CrfLoss
from thriftseg.plan.stages import FinetunePlan
from thriftseg.scores import mean_iou, pixel_counts
from thriftseg.tasks.task import Batch, Step, Task

# Of cross-entropy and of the Jaccard loss.
LOSS_WEIGHTS = {"cross_entropy": (1, 0), "jaccard": (0, 1), "both": (1, 1)}
CRF_STRIDE = 4


class SegmentationTask(Task):
    measure = "miou"
    """What the validation score is called."""

    def __init__(self, plan: FinetunePlan, card: ModelCard, network: Network, train: Samples, val: Samples) -> None:
        """`card` gives the scale relative to the stored images."""
        super().__init__(card.normalisation)
        self.plan, self.card = plan, card
        self.network = network
        self.training_samples = Crops(train, self.augmentation())
        self.whole_images = plan.zoom is not None
        self.validation_samples = val if self.whole_images else CentreCrops(val, plan.recipe.size)
        self.validation_batch_size = 1 if self.whole_images else None

    def augmentation(self) -> Augmentation:
        plan = self.plan
        if plan.zoom is None:
            return resized_crops(plan.recipe.size, plan.overhead)
        return zoomed_crops(plan.recipe.size, self.card.scale, plan.zoom, plan.overhead)

    def learner(self) -> Network:
        """What the optimiser changes. `network` is what is scored and saved."""
        return self.network

    def parameter_groups(self) -> list[dict[str, Any]]:
        network = self.learner()
        rest = [value for name, value in network.named_parameters() if not name.startswith("encoder.")]
        return [{"params": rest}, {"params": network.encoder.parameters(), "lr": self.plan.recipe.encoder_rate}]

    def logits(self, batch: Batch) -> Tensor:
        """At the network's own stride."""
        return self.learner().coarse(self.normalise(batch["image"]))

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        logits = self.logits(batch)
        cross_entropy, jaccard = segmentation_losses(
            logits, batch["mask"], step.total, self.plan.recipe.label_smoothing
        )
        weights = LOSS_WEIGHTS[self.plan.recipe.loss]
        losses = {"loss": weights[0] * cross_entropy + weights[1] * jaccard}
        if all(weights) or self.plan.crf_loss:
            losses["cross_entropy"] = cross_entropy
        if self.plan.crf_loss and step.progress >= self.plan.crf_loss.start:
            losses["crf"] = crf_loss(self.plan.crf_loss, batch, logits, step)
            losses["loss"] = losses["loss"] + self.plan.crf_loss.weight * losses["crf"]
        return losses

    def tally(self, batch: Batch) -> dict[str, Tensor]:
        counts = pixel_counts(batch["mask"].cpu().numpy(), self._predict(batch), len(self.card.classes))
        return {"counts": torch.from_numpy(counts)}

    def metrics(self, sums: dict[str, Tensor]) -> dict[str, float]:
        return {self.measure: float(mean_iou(sums["counts"].numpy()))}

    def merit(self, metrics: dict[str, float]) -> float:
        return metrics[self.measure]

    def segmenter(self) -> Segmenter:
        return Segmenter(self.card, self.network, self.device)

    def _predict(self, batch: Batch) -> Pixels:
        if self.whole_images:
            _, height, width = batch["mask"].shape
            return next(self.segmenter().predict_many([(batch["image"][0].cpu().numpy(), (height, width))]))
        logits = self.network(self.normalise(batch["image"]))
        return logits.max(1).indices.byte().cpu().numpy()


def crf_loss(settings: CrfLoss, batch: Batch, logits: Tensor, step: Step) -> Tensor:
    images = batch["image"].permute(0, 3, 1, 2)
    side = images.shape[-1]
    grid = max(logits.shape[-1], round(side / CRF_STRIDE))
    loss = DenseCRFLoss(1.0, settings.sigma_rgb, settings.sigma_xy * side, scale=grid / side)
    own = loss(images, resize(logits.float(), grid, grid).softmax(1), batch["mask"] != PADDING)
    return batch_mean(own.expand(len(images)), step.total)
