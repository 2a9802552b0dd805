"""Checks an encoder's name without importing timm, which takes longer than all the rest of planning."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator


def _known_to_timm(name: str) -> str:
    """timm registers each architecture as a function of its name."""
    spec = find_spec("timm")
    assert spec and spec.origin
    definition = f"@register_model\ndef {name.partition('.')[0]}(".encode()
    if not any(definition in file.read_bytes() for file in Path(spec.origin).with_name("models").rglob("*.py")):
        raise ValueError("should be a name from timm.list_models(), such as resnet34")
    return name


EncoderName = Annotated[str, AfterValidator(_known_to_timm)]
