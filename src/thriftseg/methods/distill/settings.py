from thriftseg.methods.method import PretrainingMethod
from thriftseg.settings.values import CropSize, Rate


class Distill(PretrainingMethod):
    teacher: str = "vit_small_patch14_dinov2"
    teacher_side: CropSize = 224
    """The short side at which the teacher sees each image, once."""
    encoder_rate: Rate = 0.0003

    @property
    def taught_by(self) -> tuple[str, int]:
        return self.teacher, self.teacher_side


SETTINGS = Distill
