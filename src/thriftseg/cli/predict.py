from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from thriftseg.cli.options import Crf, Flip, Model
from thriftseg.runtime.host import tune_allocator


def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    out: Annotated[Path, Option(help="The folder for the masks: palette PNGs of class numbers.")],
    overlay: Annotated[bool, Option("--overlay", help="Also write each mask painted over its image.")] = False,
    flip: Flip = False,
    crf: Crf = False,
    csv: Annotated[Path | None, Option(help="Write each image's class cover and confidence here.")] = None,
    exact: Annotated[bool, Option("--exact", help="Compute in fp32, as the exported file does: slower.")] = False,
) -> None:
    """Segment images. Exits with 1 if a file failed; the others are done all the same."""
    tune_allocator()
    from thriftseg.inference.predict import predict_files

    raise typer.Exit(predict_files(model, inputs, out, overlay=overlay, flip=flip, crf=crf, table=csv, exact=exact))
