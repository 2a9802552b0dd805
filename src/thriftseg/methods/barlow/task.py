"""Pre-training by Barlow Twins (Zbontar et al. 2021)."""

from itertools import pairwise

from torch import Tensor, nn

from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.augment import barlow_views
from thriftseg.data.sampling.samples import Samples, TwoViews
from thriftseg.losses.barlow import barlow_terms
from thriftseg.methods.barlow.settings import BarlowTwins
from thriftseg.methods.pretraining import PretrainingSetup, PretrainingTask
from thriftseg.methods.reconstruction.corruptions import Corrupter
from thriftseg.models.encoders import build_encoder
from thriftseg.training.task import Batch, Step, picture_grid, unit_images


def build_projector(widths: list[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-2])


class BarlowTask(PretrainingTask):
    parts = ("encoder",)
    method: BarlowTwins

    def __init__(self, method: BarlowTwins, setup: PretrainingSetup) -> None:
        super().__init__(method, setup)
        encoder = build_encoder(setup.architecture.encoder, setup.architecture.bands, zero_init_residual=True)
        projector = build_projector([encoder.channels[-1], *method.projector])
        self.network: nn.ModuleDict = nn.ModuleDict({"encoder": encoder, "projector": projector})
        self.corrupt = Corrupter("cc", method.cutout, setup.colours) if method.cutout else None

    def for_training(self, images: Samples) -> Samples:
        return TwoViews(images, barlow_views(self.setup.size, self.setup.overhead))

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        first, second = (self._embed(view) for view in self._views(batch))
        invariance, redundancy = barlow_terms(first, second, step.total)
        loss = invariance + self.method.redundancy_weight * redundancy
        return {"loss": loss, "invariance": invariance, "redundancy": redundancy}

    def picture(self, batch: Batch) -> Pixels:
        return picture_grid(*map(unit_images, self._views(batch)))

    def _views(self, batch: Batch) -> list[Tensor]:
        views = [batch["first"], batch["second"]]
        if self.corrupt is None:
            return views
        return [self.corrupt(view, batch["seed"] + side)[0] for side, view in enumerate(views)]

    def _embed(self, images: Tensor) -> Tensor:
        return self.network["projector"](self.network["encoder"](self.normalise(images))[-1].mean((2, 3)))


TASK = BarlowTask
