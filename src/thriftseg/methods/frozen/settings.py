from pydantic import Field

from thriftseg.methods.method import FinetuningMethod


class Frozen(FinetuningMethod):
    networks = ("foundation",)
    work = 0.045

    views: int = Field(default=2, ge=1, le=8)
    """Mirrored and, for overhead images, turned copies of each image."""

    @property
    def cached_views(self) -> int:
        return self.views


SETTINGS = Frozen
