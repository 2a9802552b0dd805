"""The `thriftseg` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from thriftseg.errors import plain_errors
from thriftseg.host import tune_allocator

if TYPE_CHECKING:
    from thriftseg.plan.data_settings import DataSettings

app = typer.Typer(
    help="Find what gives the best segmentation model from few labels, and use that model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Model = Annotated[Path, Argument(help="A model's folder, such as results/best.")]
Data = Annotated[Path, Argument(help="A folder of images and masks, or a labelling tool's export.")]
Flip = Annotated[bool, Option("--flip", help="Average with the mirrored image: twice the time.")]
Crf = Annotated[bool, Option("--crf", help="Snap the result to colour edges with a dense CRF.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", "-S", metavar="NAME=VALUE", help="A setting of params.yaml, such as data.value_255=class."),
]


def _data_settings(path: Path, assignments: list[str] | None) -> "DataSettings":
    from thriftseg.plan.typed import data_settings

    return data_settings(path, assignments or [])


@app.command()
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

    if sheet is None and not as_json:
        sheet = Path(tempfile.mkdtemp(prefix="thriftseg-"), "contact-sheet.png")
    raise typer.Exit(check(path, _data_settings(path, settings), as_json=as_json, sheet=sheet))


@app.command()
def init(
    folder: Annotated[Path, Argument(help="Where the study goes.")],
    data: Annotated[Path, Option(help="Your images and masks. They are only read.")],
    study: Annotated[Literal["few-labels", "pretraining", "scribbles"], Option()] = "few-labels",
    settings: Settings = None,
) -> None:
    """Set up a study of your own data; `thriftseg run` in its folder runs it."""
    from thriftseg.project.create import create_project

    create_project(folder, data, study, settings or [])


@app.command(context_settings={"ignore_unknown_options": True})
def run(arguments: Annotated[list[str] | None, Argument(help="Passed on to `dvc repro`.")] = None) -> None:
    """Run the study in this folder: `dvc repro`, after mending what a kill may have left of DVC's own files."""
    from thriftseg.project.recovery import mend_and_run

    mend_and_run(arguments or [])


@app.command()
def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    out: Annotated[Path, Option(help="The folder for the masks: palette PNGs of class numbers.")],
    overlay: Annotated[bool, Option("--overlay", help="Also write each mask painted over its image.")] = False,
    flip: Flip = False,
    crf: Crf = False,
    csv: Annotated[Path | None, Option(help="Write each image's class cover and confidence here.")] = None,
) -> None:
    """Segment images. Exits with 1 if a file failed; the others are done all the same."""
    tune_allocator()
    from thriftseg.inference.predict import predict_files

    raise typer.Exit(predict_files(model, inputs, out, overlay=overlay, flip=flip, crf=crf, table=csv))


@app.command()
def evaluate(
    model: Model,
    path: Data,
    split: Annotated[
        Literal["train", "val", "test"] | None,
        Option(help="[default: test if the data names one, or else every mask that is new to the model]"),
    ] = None,
    flip: Flip = False,
    crf: Crf = False,
    as_json: Json = False,
    settings: Settings = None,
) -> None:
    """Score a model on labelled images."""
    tune_allocator()
    from thriftseg.inference.evaluate import evaluate

    data = _data_settings(path, settings)
    raise typer.Exit(evaluate(model, path, data, split=split, flip=flip, crf=crf, as_json=as_json))


@app.command()
def export(model: Model, out: Annotated[Path, Option(help="The file to write.")] = Path("model.onnx")) -> None:
    """Write a model as ONNX, for images of any size, and check it in onnxruntime."""
    from thriftseg.inference.export import export_onnx

    export_onnx(model, out)


@app.command()
def ui(port: int = 5000) -> None:
    """Serve the study's runs in MLflow, to this machine only."""
    from thriftseg.tracking.ui import serve

    serve(port)


@app.command()
def sync() -> None:
    """Send MLflow the runs that it has missed."""
    from thriftseg.tracking.courier import deliver_all

    raise typer.Exit(0 if deliver_all() else 1)


def main() -> None:
    with plain_errors():
        app()
