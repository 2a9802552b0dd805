"""Writes a study's results folder."""

import shutil
from pathlib import Path

from thriftseg.errors import ThriftsegError
from thriftseg.formats.int8 import INT8_FOLDER
from thriftseg.formats.model_folder import copy_whole
from thriftseg.formats.scores import MODEL_FOLDER
from thriftseg.report import data_files, page, text
from thriftseg.report.arms import read_arms
from thriftseg.report.study import StudyResults
from thriftseg.report.wording import BEST_FOLDER
from thriftseg.runtime.files import replacing, replacing_folder

__all__ = ["StudyResults", "write_results"]

FILES = {
    "summary.json": data_files.summary_json,
    "metrics.json": data_files.metrics_json,
    "table.csv": data_files.table_csv,
    "curves.csv": data_files.curves_csv,
    "table.md": text.markdown,
    "report.html": page.report_html,
}


def write_results(study: StudyResults, out: Path) -> str:
    """Returns what to print. Every input is read before anything in `out` changes."""
    comparison = read_arms(study)
    contents = {name: render(study, comparison) for name, render in FILES.items()}
    model = comparison.ranked[0].best_run.folders.trained / MODEL_FOLDER
    if not model.is_dir():
        raise ThriftsegError(f"{model}: the best model is missing. Run `dvc repro` or `dvc pull` to restore it.")

    # An interruption leaves the earlier results. They may be links into DVC's cache, so nothing is written through.
    with replacing_folder(out / BEST_FOLDER) as folder:
        copy_whole(model, folder)
        if comparison.int8 and comparison.uses_int8:
            shutil.copytree(comparison.int8.folder, folder / INT8_FOLDER)
    for name, content in contents.items():
        with replacing(out / name) as file:
            file.write(content.encode())
    return text.terminal(study, comparison)
