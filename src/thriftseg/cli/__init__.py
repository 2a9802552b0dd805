"""The `thriftseg` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import typer

from thriftseg.cli import check, compare, evaluate, experiments, export, init, predict, run, suggest, sync, ui, upgrade
from thriftseg.errors import plain_errors

app = typer.Typer(
    help="Find what gives the best segmentation model from few labels, and use that model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (check, init, run, experiments, upgrade, predict, evaluate, export, suggest, compare, ui, sync):
    command = getattr(module, module.__name__.rpartition(".")[2])
    app.command(context_settings={"ignore_unknown_options": module in (run, experiments)})(command)


def main() -> None:
    with plain_errors():
        app()
