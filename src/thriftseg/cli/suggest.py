from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from thriftseg.cli.options import Settings
from thriftseg.runtime.host import tune_allocator


def suggest(
    study: Annotated[Path, Argument(help="A study's folder or, before there are labels, a folder of images.")],
    out: Annotated[Path, Option(help="A new folder for the images and their drafts.")],
    count: Annotated[int, Option("-n", "--count", min=1, max=500, help="How many images to label.")] = 10,
    tool: Annotated[
        Literal["labelme", "cvat", "label-studio"], Option("--format", help="The tool that you correct drafts in.")
    ] = "labelme",
    settings: Settings = None,
) -> None:
    """Name the next images to label, and write drafts of their masks."""
    tune_allocator()
    from thriftseg.labelling.suggest import suggest

    suggest(study, count, out, tool, settings or [])
