"""What timm knows of an encoder's name. Its answers are kept, since importing it takes longer than all of planning."""

from importlib.metadata import version
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator

from thriftseg.models.published import CHECKPOINTS, IMAGENET_TAGS, TRANSFORMER_FAMILIES, encoder_of
from thriftseg.runtime.files import text_hash
from thriftseg.runtime.workspace import state_folder

Family = Literal["transformer", "other"]
KNOWN: dict[str, Family] = {
    **dict.fromkeys([*IMAGENET_TAGS, *(checkpoint.encoder for checkpoint in CHECKPOINTS.values())], "other"),
    "vit_small_patch14_dinov2": "transformer",
}


def family_of(encoder: str) -> Family | None:
    """None for an unknown name."""
    if (name := encoder_of(encoder)) in KNOWN:
        return KNOWN[name]
    kept = state_folder("encoders") / text_hash(name, version("timm"), TRANSFORMER_FAMILIES)
    family: Family
    for family in get_args(Family):
        if kept.with_suffix(f".{family}").exists():
            return family
    import timm

    if not timm.is_model(name):
        return None
    family = "transformer" if timm.models.is_model_in_modules(name, TRANSFORMER_FAMILIES) else "other"
    kept.with_suffix(f".{family}").touch()
    return family


def _known(name: str) -> str:
    if not family_of(name):
        raise ValueError("should be a name from timm.list_models(), such as resnet34")
    return name


EncoderName = Annotated[str, AfterValidator(_known)]
