"""How much of a GPU's memory a training needs, from what its network keeps of a few small images."""

from functools import cache

import torch
from torch import Tensor

from thriftseg.formats.card import Architecture
from thriftseg.losses.segmentation import MOST_AT_ONCE, MOST_KEPT
from thriftseg.models.networks import build_network
from thriftseg.models.storage import SkipRandomInit
from thriftseg.runtime.hardware import autocast
from thriftseg.studies.plans import FinetunePlan, PretrainPlan
from thriftseg.training.task import recompute_activations

SIDE = 112
RESERVED_BYTES = 1.2e9
"""CUDA's context and cuDNN's workspace, and a pre-training's head."""
WEIGHT_COPIES = 6
"""The weights, their 16-bit copy and gradients, two moments, the best checkpoint, and a teacher."""
TEMPORARY_SHARE = 0.4
"""Of what is kept for the backward pass: gradients on their way, and memory lost between blocks."""
RECOMPUTED_SHARE = 0.4
"""Of the activations that are computed again, those of the largest block."""
RECONSTRUCTION_BYTES_PER_PIXEL = 300


def bytes_needed(plan: PretrainPlan | FinetunePlan, images: int, classes: int, *, half: bool, recompute: bool) -> float:
    """On a rank that has so many images of each batch."""
    half = half and plan.recipe.precision == "auto"
    outputs = classes if isinstance(plan, FinetunePlan) else plan.architecture.bands
    weights, kept = _footprint(plan.architecture, outputs, half, False)
    if recompute:
        least = _footprint(plan.architecture, outputs, half, True)[1]
        kept = least + RECOMPUTED_SHARE * (kept - least)
    pixels = images * plan.recipe.size**2 * plan.method.work
    if isinstance(plan, FinetunePlan):
        logits = images * plan.recipe.size**2 * classes * max(plan.method.work, 1)
        loss = 4 * (min(logits, MOST_KEPT) + 4 * min(logits, max(MOST_AT_ONCE, classes * plan.recipe.size**2)))
        loss += pixels * (classes + 40)  # the coarse logits in fp32, with their gradient; and each pixel's label
    else:
        loss = pixels * RECONSTRUCTION_BYTES_PER_PIXEL
    return RESERVED_BYTES + WEIGHT_COPIES * weights + (1 + TEMPORARY_SHARE) * kept * pixels + loss


@cache
def _footprint(architecture: Architecture, outputs: int, half: bool, recompute: bool) -> tuple[int, float]:
    """The bytes of the weights, and those that the backward pass keeps for each pixel."""
    with SkipRandomInit():
        network = build_network(architecture, outputs)
    if recompute:
        recompute_activations(network)

    def kept_for(images: int) -> int:
        kept = {}

        def keep(tensor: Tensor) -> Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor.detach()

        with (
            torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
            autocast(torch.device("cpu"), torch.bfloat16 if half else None),
        ):
            network.coarse(torch.zeros(images, architecture.bands, SIDE, SIDE))
        return sum(storage.nbytes() for storage in kept.values())

    return sum(weight.nbytes for weight in network.parameters()), (kept_for(3) - kept_for(2)) / SIDE**2
