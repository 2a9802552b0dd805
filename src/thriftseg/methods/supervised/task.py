"""Training on masks, whether full or sparse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from thriftseg.crf import DenseCRFLoss
from thriftseg.data.bands import visible_bands
from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.augment import Augmentation, resized_crops, zoomed_crops
from thriftseg.data.sampling.samples import CentreCrops, Crops, Subset
from thriftseg.formats.card import ModelCard
from thriftseg.formats.labels import PADDING
from thriftseg.formats.scores import mean_iou, pixel_counts
from thriftseg.inference.segmenter import Segmenter
from thriftseg.losses.segmentation import segmentation_losses
from thriftseg.methods.method import FinetuningMethod
from thriftseg.models.networks.base import Network
from thriftseg.models.resizing import resize
from thriftseg.settings.recipes import CrfLoss, Finetuning
from thriftseg.training.task import Batch, Step, Task

# Of cross-entropy and of the Jaccard loss.
LOSS_WEIGHTS = {"cross_entropy": (1, 0), "jaccard": (0, 1), "both": (1, 1)}
CRF_STRIDE = 4


@dataclass(frozen=True)
class FinetuningSetup:
    card: ModelCard
    """It gives the scale relative to the stored images."""
    network: Network
    recipe: Finetuning
    crf_loss: CrfLoss | None
    overhead: bool
    train: Subset
    val: Subset
    measure: str
    """What the validation score is called."""
    pool: Callable[[], Subset]
    """The unlabelled images that may teach this model; there may be none."""
    fold: int | None
    shared: dict[object, Any]
    """For what one of a stage's trainings can leave to the next."""


class SupervisedTask(Task):
    def __init__(self, method: FinetuningMethod, setup: FinetuningSetup) -> None:
        super().__init__(setup.card.normalisation)
        self.method, self.setup = method, setup
        self.card, self.network, self.recipe = setup.card, setup.network, setup.recipe
        self.training_samples = Crops(setup.train, self.augmentation())
        self.whole_images = self.recipe.zoom is not None
        self.validation_samples = setup.val if self.whole_images else CentreCrops(setup.val, self.recipe.size)
        self.validation_batch_size = 1 if self.whole_images else None

    def augmentation(self) -> Augmentation:
        if self.recipe.zoom is None:
            return resized_crops(self.recipe.size, self.setup.overhead)
        return zoomed_crops(self.recipe.size, self.card.scale, self.recipe.zoom, self.setup.overhead)

    def learner(self) -> Network:
        """What the optimiser changes. `network` is what is scored and saved."""
        return self.network

    def parameter_groups(self) -> list[dict[str, Any]]:
        network = self.learner()
        rest = [value for name, value in network.named_parameters() if not name.startswith("encoder.")]
        return [{"params": rest}, {"params": network.encoder.parameters(), "lr": self.recipe.encoder_rate}]

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        return self.losses(self.learner().coarse(self.normalise(batch["image"])), batch, step)

    def label_losses(self, logits: Tensor, batch: Batch, step: Step) -> tuple[Tensor, Tensor]:
        """The recipe's loss, and the cross-entropy alone."""
        cross_entropy, jaccard = segmentation_losses(logits, batch["mask"], step.total, self.recipe.label_smoothing)
        weights = LOSS_WEIGHTS[self.recipe.loss]
        return weights[0] * cross_entropy + weights[1] * jaccard, cross_entropy

    def losses(self, logits: Tensor, batch: Batch, step: Step) -> dict[str, Tensor]:
        """Of logits at the network's own stride."""
        loss, cross_entropy = self.label_losses(logits, batch, step)
        losses = {"loss": loss}
        if self.recipe.loss == "both" or self.setup.crf_loss:
            losses["cross_entropy"] = cross_entropy
        if self.setup.crf_loss and step.progress >= self.setup.crf_loss.start:
            losses["crf"] = crf_loss(self.setup.crf_loss, batch, logits, step)
            losses["loss"] = losses["loss"] + self.setup.crf_loss.weight * losses["crf"]
        return losses

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        counts = pixel_counts(batch["mask"].cpu().numpy(), self._predict(batch), len(self.card.classes))
        return {"counts": torch.from_numpy(counts)}

    def metrics(self, sums: dict[str, Tensor]) -> dict[str, float]:
        return {self.setup.measure: float(mean_iou(sums["counts"].numpy()))}

    def score(self, metrics: dict[str, float]) -> float:
        return metrics[self.setup.measure]

    def segmenter(self) -> Segmenter:
        return Segmenter(self.card, self.network, self.device)

    def _predict(self, batch: Batch) -> Pixels:
        if self.whole_images:
            _, height, width = batch["mask"].shape
            return next(self.segmenter().predict_many([(batch["image"][0].cpu().numpy(), (height, width))]))
        logits = self.network(self.normalise(batch["image"]))
        return logits.max(1).indices.byte().cpu().numpy()


def crf_loss(settings: CrfLoss, batch: Batch, logits: Tensor, step: Step) -> Tensor:
    finer = batch["image"].shape[1] // batch["mask"].shape[1]
    images = torch.stack([batch["image"][:, ::finer, ::finer, n] for n in visible_bands(batch["image"].shape[3])], 1)
    side = images.shape[-1]
    grid = max(logits.shape[-1], round(side / CRF_STRIDE))
    loss = DenseCRFLoss(1.0, settings.sigma_rgb, settings.sigma_xy * side, scale=grid / side)
    return loss(images, resize(logits.float(), grid, grid).softmax(1), batch["mask"] != PADDING, step.total)


TASK = SupervisedTask
