"""Writes a study's results folder."""

import shutil
from pathlib import Path

from thriftseg.errors import ThriftsegError
from thriftseg.formats.int8 import INT8_FOLDER
from thriftseg.formats.model_folder import copy_whole
from thriftseg.formats.scores import HELD_OUT_FILE, MODEL_FOLDER, HeldOutScores, SplitCounts
from thriftseg.report import data_files, page, rounds, text
from thriftseg.report.arms import Comparison, read_arms
from thriftseg.report.study import StudyResults
from thriftseg.runtime.files import replacing, replacing_folder
from thriftseg.runtime.workspace import BEST_FOLDER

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
    rounds.record(study, comparison)
    contents = {name: render(study, comparison) for name, render in FILES.items()}
    model = comparison.ranked[0].best_run.folders.trained / MODEL_FOLDER
    if not model.is_dir():
        raise ThriftsegError(f"{model}: the best model is missing. Run `dvc repro` or `dvc pull` to restore it.")

    # An interruption leaves the earlier results. They may be links into DVC's cache, so nothing is written through.
    with replacing_folder(out / BEST_FOLDER) as folder:
        copy_whole(model, folder)
        if study.digests:
            _held_out_scores(study, comparison).write(folder / HELD_OUT_FILE, indent=None)
        if comparison.int8 and comparison.uses_int8:
            shutil.copytree(comparison.int8.folder, folder / INT8_FOLDER)
    for name, content in contents.items():
        with replacing(out / name) as file:
            file.write(content.encode())
    return text.terminal(study, comparison)


def _held_out_scores(study: StudyResults, comparison: Comparison) -> HeldOutScores:
    names = [study.digests[name] for name in sorted(comparison.test_names)]
    shared = {"names": names, "groups": comparison.group_of.tolist(), "sparse": comparison.sparse_test}
    seeds = {run.seed: SplitCounts(counts=run.counts.tolist(), **shared) for run in comparison.ranked[0].runs}
    return HeldOutScores(classes=[label.name for label in study.classes], out_of_fold=comparison.folds > 0, seeds=seeds)
