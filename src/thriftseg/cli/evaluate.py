from typing import Annotated, Literal

import typer
from typer import Option

from thriftseg.cli.options import Crf, Data, Flip, Json, Model, Settings
from thriftseg.runtime.host import tune_allocator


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
    from thriftseg.settings.parsing import data_settings

    data = data_settings(path, settings or [])
    raise typer.Exit(evaluate(model, path, data, split=split, flip=flip, crf=crf, as_json=as_json))
