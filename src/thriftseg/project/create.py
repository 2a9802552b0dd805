"""`thriftseg init`: a copy of one of the repository's studies, set up for the user's data."""

import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from scmrepo.git import Git

from thriftseg.data.checking.problems import mention, stop_on
from thriftseg.data.checking.survey import survey
from thriftseg.data.packing import bytes_needed
from thriftseg.data.sources.detect import read_catalog
from thriftseg.data.splitting.splits import Splits, preview_splits
from thriftseg.errors import ThriftsegError
from thriftseg.pipeline.placement import this_machine
from thriftseg.project.fitting import fitted
from thriftseg.project.init_defaults import init_defaults
from thriftseg.project.sizing import cost_of, within_time
from thriftseg.project.study_files import SCRIPTS, scripts, with_values
from thriftseg.runtime import workspace
from thriftseg.runtime.console import byte_size, duration, say
from thriftseg.runtime.gpus import visible_gpus
from thriftseg.runtime.hardware import describe_all
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.dvc_file import DVC_FILE, dvc_text
from thriftseg.studies.outlook import outlook
from thriftseg.studies.params import INIT_HEADER, PARAMS_FILE, read_profile, settings_from
from thriftseg.studies.plans import FinetunePlan
from thriftseg.studies.study import Study
from thriftseg.studies.template import study_folder, template_root

PROJECT_FILES = (".dvcignore", ".gitignore")


def create_project(
    folder: Path, data: Path, study_name: str, assignments: list[str], minutes: float | None = None
) -> None:
    folder, data = folder.resolve(), data.expanduser().resolve()
    files = scripts() | {name: (template_root() / name).read_text(encoding="utf-8") for name in PROJECT_FILES}
    files[workspace.KEPT_SPLITS.name] = "image,split\n"
    _require_free(folder, data, [*files, str(PARAMS_FILE), str(DVC_FILE), ".dvc", workspace.RESULTS.name])
    if minutes and study_name != "few-labels":
        raise ThriftsegError(f"--minutes chooses the arms of the few-labels study; those of {study_name} are fixed")
    asked = assigned(assignments)
    start = {  # few-labels' `paper` profile has arms that have never been measured
        "study": study_name,
        "profile": "paper" if visible_gpus() and study_name != "few-labels" else "quick",
        "data": {"source": str(data)},
    }
    profile = settings_from(overlay(start, asked), "--set")
    found = survey(read_catalog(data, profile.data), profile.data)
    found.require_usable()
    splits = preview_splits(found, profile.data)
    stop_on(splits.problems)
    mention([*found.problems, *splits.problems])
    chosen = overlay(overlay(start, init_defaults(profile, found, splits)), asked)
    classes, train = len(found.catalog.classes), len(splits.labelled["train"])
    existing = next(parent for parent in (folder, *folder.parents) if parent.exists())
    chosen = within_time(chosen, asked, splits, classes, minutes, shutil.disk_usage(existing).free // 2)
    if gpus := visible_gpus():
        chosen = fitted(chosen, asked, this_machine(gpus.count), train, len(splits.pool["train"]) or train, classes)
    study = settings_from(chosen, "--set")
    summary = _summary(study, splits, classes)

    if data.is_relative_to(folder):  # so that the folder can be moved whole
        chosen["data"]["source"] = os.path.join(".", data.relative_to(folder))  # noqa: PTH118  pathlib drops the dot
    files[str(PARAMS_FILE)] = _params_text(study, chosen)
    files[str(DVC_FILE)] = dvc_text(study, SCRIPTS, listed=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(text)
    _start_dvc(folder)
    summary += _first_commit(folder, [*files, ".dvc"])
    say(f"{summary}\nThe settings are in params.yaml. Next:\n  cd {shlex.quote(str(folder))} && thriftseg run")


def _params_text(study: Study, chosen: dict[str, Any]) -> str:
    """With every value in force, so that a later version's profiles don't change the study."""
    text = (study_folder(study.study) / PARAMS_FILE).read_text(encoding="utf-8")
    in_force = overlay(read_profile(study.study, study.profile), chosen)
    return INIT_HEADER.format(study.study, study.profile) + with_values(text[text.index("\nstudy:") + 1 :], in_force)


def _require_free(folder: Path, data: Path, names: list[str]) -> None:
    if not data.is_dir():
        raise ThriftsegError(f"{data}: no such folder")
    if folder.is_relative_to(data):
        raise ThriftsegError(f"{folder} lies inside the data, {data}. Choose a folder outside it.")
    if data.is_relative_to(folder / workspace.GENERATED):
        raise ThriftsegError(f"{data} lies in a folder that DVC wipes. Move it out.")
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise ThriftsegError(f"{folder} already has {', '.join(taken)}. Nothing was changed; choose another folder.")


def _start_dvc(folder: Path) -> None:
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        Git.init(str(folder)).close()
    Repo.init(str(folder), subdir=not (folder / ".git").exists()).close()
    (config := folder / ".dvc" / "config").write_bytes((template_root() / ".dvc" / "config").read_bytes())
    # DVC links outputs to its cache only if it may not copy them, so that is asked for only where links work.
    with suppress(OSError):
        (trial := config.with_name("link")).hardlink_to(config)
        trial.unlink()
        config.with_name("config.local").write_text("[cache]\n    type = hardlink\n")


def _first_commit(folder: Path, files: list[str]) -> str:
    """`dvc exp run` needs one. A repository that has a history is the user's to add to."""

    def git(*arguments: str) -> bool:
        command = ["git", "-c", "user.useConfigOnly=true", *arguments]
        return bool(shutil.which("git")) and subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    if git("rev-parse", "--verify", "HEAD"):
        return ""
    if git("add", "--", *files) and git("commit", "--message", "Start a thriftseg study", "--", *files):
        return ""
    return "\ngit made no commit; it may lack user.name and user.email. `dvc exp run` needs one."


def _summary(study: Study, splits: Splits, classes: int) -> str:
    unlabelled = sum(map(len, splits.pool.values()))
    scale = f"crops at {study.data.scale:g} of the images' size" if study.data.scale else "whole images"
    packs = bytes_needed(splits.labelled, splits.pool if study.needs_pool() else {}, study.data)
    cost = cost_of(study, splits, classes)
    arms = dict.fromkeys(plan.arm for plan in study.stages().values() if isinstance(plan, FinetunePlan))
    return (
        f"{classes} classes. Labelled images: {splits.counts()}. Unlabelled: {unlabelled:,}.\n"
        f"The {study.study} study, profile {study.profile}, will train on {scale}.\n"
        f"It compares {', '.join(arms)}.\n"
        f"It needs about {byte_size(packs + cost.kept_bytes)} of disk "
        f"and {duration(cost.total_seconds)} on {describe_all()}."
    ) + "".join(f"\n{line}" for line in [outlook(study.stages(), classes, len(splits.labelled["train"]))] if line)
