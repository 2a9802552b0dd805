from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from thriftseg.cli.options import Data, Json, Settings


def check(
    path: Data,
    as_json: Json = False,
    sheet: Annotated[
        Path | None, Option(help="Where the contact sheet goes.  [default: a temporary folder; none with --json]")
    ] = None,
    settings: Settings = None,
) -> None:
    """Count the images and classes, and list every problem. Exits with 1 if a run would stop."""
    import tempfile

    from thriftseg.data.checking.check import check
    from thriftseg.settings.parsing import data_settings

    if sheet is None and not as_json:
        sheet = Path(tempfile.mkdtemp(prefix="thriftseg-"), "contact-sheet.png")
    raise typer.Exit(check(path, data_settings(path, settings or []), as_json=as_json, sheet=sheet))
