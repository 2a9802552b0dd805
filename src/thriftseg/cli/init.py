from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from thriftseg.cli.options import Settings


def init(
    folder: Annotated[Path, Argument(help="Where the study goes.")],
    data: Annotated[Path, Option(help="Your images and masks. They are only read.")],
    study: Annotated[Literal["few-labels", "pretraining", "scribbles"], Option()] = "few-labels",
    minutes: Annotated[
        float | None,
        Option(
            min=1,
            help="How long the few-labels study may take. More time buys more arms and seeds.",
            show_default="10, or 20 with over 100 labels",
        ),
    ] = None,
    settings: Settings = None,
) -> None:
    """Set up a study of your own data; `thriftseg run` in its folder runs it."""
    from thriftseg.project.create import create_project

    create_project(folder, data, study, settings or [], minutes)
