from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thriftseg.cli.options import Json, Settings


def compare(
    first: Annotated[str, Argument(help="A study's, a results or a model's folder; or a DVC experiment or commit.")],
    second: Annotated[str, Argument(help="The same. The difference is this one's mIoU less the first's.")],
    data: Annotated[
        Path | None, Option(help="Labelled images to score both on.  [default: those that both studies held out]")
    ] = None,
    as_json: Json = False,
    settings: Settings = None,
) -> None:
    """Give the paired difference of two results, with its 95% interval, on images that taught neither."""
    from thriftseg.labelling.compare import compare

    compare(first, second, data, settings or [], as_json=as_json)
