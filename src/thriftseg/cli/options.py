"""What several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(help="A model's folder, such as results/best.")]
Data = Annotated[Path, Argument(help="A folder of images and masks, or a labelling tool's export.")]
Flip = Annotated[bool, Option("--flip", help="Average with the mirrored image: twice the time.")]
Crf = Annotated[bool, Option("--crf", help="Snap the result to colour edges with a dense CRF.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", "-S", metavar="NAME=VALUE", help="A setting of params.yaml, such as data.value_255=class."),
]
