from typing import Annotated, Literal, Self

from pydantic import model_validator

from thriftseg.formats.records import Record
from thriftseg.methods.method import PretrainingMethod
from thriftseg.settings.values import Count, NoneIs, Range, Share

Corruption = Literal["orig", "cc", "has"]


class Cutout(Record):
    sides: Range[Count] = (2, 16)
    """Of `cc`'s rectangles."""
    cells: Range[Count] = (4, 32)
    """Of `has`'s grid."""
    share: Annotated[Range[Share] | None, NoneIs("none")] = None
    """Replaces both with shares of the crop's side."""
    shape: Literal["rectangle", "superpixel"] = "rectangle"
    placement: Literal["uniform", "detail"] = "uniform"

    def pixels(self, bounds: tuple[int, int], side: int) -> tuple[int, int]:
        low, high = (share * side for share in self.share) if self.share else bounds
        return min(max(round(low), 1), side), min(max(round(high), 1), side)

    @model_validator(mode="after")
    def _only_rectangles_are_placed(self) -> Self:
        if self.shape == "superpixel" and self.placement == "detail":
            raise ValueError("`placement: detail` needs `shape: rectangle`")
        return self

    def for_corruption(self, corruption: Corruption | None) -> "Cutout":
        """Only what that one reads, so that another's setting doesn't retrain it."""
        read = {"cc": {"sides", "share", "shape", "placement"}, "has": {"cells", "share"}}.get(str(corruption), set())
        return Cutout(**self.model_dump(include=read))


class Reconstruction(PretrainingMethod):
    corruption: Corruption = "cc"
    cutout: Cutout = Cutout()
    hidden_only: bool = False


SETTINGS = Reconstruction
