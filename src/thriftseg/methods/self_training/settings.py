from pydantic import Field

from thriftseg.methods.frozen.settings import Frozen
from thriftseg.runtime.workspace import POOL
from thriftseg.settings.values import Count, Share


class SelfTraining(Frozen):
    reads = (POOL,)
    work = 1.9 * Frozen.work  # from `start` on, a step has twice the windows, and the teacher's

    pool_images: Count = 1000
    """At the most."""
    confidence: Share = 0.7
    start: float = Field(default=0.4, ge=0, lt=1)
    """The share of the steps that are trained on the labels alone first."""

    @property
    def cached_pool(self) -> int:
        return self.pool_images


SETTINGS = SelfTraining
