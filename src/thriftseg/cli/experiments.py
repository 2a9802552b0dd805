from typing import Annotated

from typer import Argument

SCORES = r".*@[0-9a-f]{6}(-drawn|$)"
BOOKKEEPING = r".*data/generated/|.*splits\.csv|.*~notes|Created$|Executor$"


def experiments(arguments: Annotated[list[str] | None, Argument(help="Passed on to `dvc exp show`.")] = None) -> None:
    """Show each experiment's scores, and the settings in which the experiments differ."""
    from thriftseg.project.recovery import become_dvc

    become_dvc("exp", "show", "--only-changed", "--keep", SCORES, "--drop", BOOKKEEPING, *arguments or [])
