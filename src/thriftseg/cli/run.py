from typing import Annotated

from typer import Argument


def run(arguments: Annotated[list[str] | None, Argument(help="Passed on to `dvc repro`.")] = None) -> None:
    """Run the study in this folder: `dvc repro`, after mending what a kill may have left of DVC's own files."""
    from thriftseg.project.recovery import mend_and_run

    mend_and_run(arguments or [])
