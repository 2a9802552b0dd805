from pathlib import Path
from typing import Annotated

from typer import Option

from thriftseg.cli.options import Model


def export(model: Model, out: Annotated[Path, Option(help="The file to write.")] = Path("model.onnx")) -> None:
    """Write a model as ONNX, for images of any size, and check it in onnxruntime."""
    from thriftseg.inference.export import export_onnx

    export_onnx(model, out)
