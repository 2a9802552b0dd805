from pydantic import Field

from thriftseg.formats.card import Scale
from thriftseg.methods.method import FinetuningMethod

ZOOMS = 1, 2 / 3, 0.8, 1
"""Of an image's views in turn. The second, which is mirrored, adds variety at under half the cost."""


def pool_zoom(scale: Scale) -> float:
    """An unlabelled image is seen small if it is whole, which is cheap; a crop at `data.scale` as it is."""
    return 1 if scale.factor else ZOOMS[1]


class Frozen(FinetuningMethod):
    networks = ("foundation",)
    work = 0.045

    views: int = Field(default=2, ge=1, le=8)
    """Mirrored, smaller, recoloured and, for overhead images, turned copies of each image."""

    @property
    def cached_views(self) -> int:
        return self.views


SETTINGS = Frozen
