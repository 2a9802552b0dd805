from pydantic import Field

from thriftseg.methods.method import PretrainingMethod
from thriftseg.methods.reconstruction.settings import Cutout
from thriftseg.settings.values import Count, Rate


class BarlowTwins(PretrainingMethod):
    work = 1.4  # two views, but no decoder

    projector: list[Count] = Field(default=[1024, 1024, 1024], min_length=1)
    redundancy_weight: Rate = 0.005
    cutout: Cutout | None = None
    """Hides parts of both views, as `cc` does."""


SETTINGS = BarlowTwins
