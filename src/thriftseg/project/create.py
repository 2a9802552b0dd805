"""`thriftseg init`: a copy of one of the repository's studies, set up for the user's data."""

import os
import shlex
from io import StringIO
from pathlib import Path
from typing import Any

import torch
from dvc.repo import Repo
from ruamel.yaml import YAML
from scmrepo.git import Git

from thriftseg import workspace
from thriftseg.console import byte_size, duration, say
from thriftseg.data.catalog import SPLITS
from thriftseg.data.checking.problems import mention, stop_on
from thriftseg.data.checking.survey import survey
from thriftseg.data.packing import bytes_needed
from thriftseg.data.sources.detect import read_catalog
from thriftseg.data.splitting.splits import Splits, preview_splits
from thriftseg.errors import ThriftsegError
from thriftseg.pipeline.estimate import DataSize, estimate
from thriftseg.plan.params import settings_from
from thriftseg.plan.study import Study
from thriftseg.plan.typed import assigned, overlay
from thriftseg.project.suiting import suited_settings
from thriftseg.template import study_folder, template_root

PROJECT_FILES = (".dvcignore", ".gitignore")


def create_project(folder: Path, data: Path, study_name: str, assignments: list[str]) -> None:
    folder, data = folder.resolve(), data.expanduser().resolve()
    files = _template_files(study_name)
    _require_free(folder, data, [*files, ".dvc", workspace.KEPT_SPLITS.name, workspace.RESULTS.name])
    asked = assigned(assignments)
    start = {
        "study": study_name,
        "profile": "paper" if torch.cuda.is_available() else "quick",
        "data": {"source": str(data)},
        "finetune": {"seeds": [0, 1, 2]},
    }
    profile = settings_from(overlay(start, asked), "--set")
    found = survey(read_catalog(data, profile.data), profile.data)
    found.require_usable()
    splits = preview_splits(found, profile.data)
    stop_on(splits.problems)
    mention([*found.problems, *splits.problems])
    chosen = overlay(overlay(start, suited_settings(profile, found, splits)), asked)
    study = settings_from(chosen, "--set")
    summary = _summary(study, splits, len(found.catalog.classes))

    if data.is_relative_to(folder):  # so that the folder can be moved whole
        chosen["data"]["source"] = os.path.join(".", data.relative_to(folder))  # noqa: PTH118  pathlib drops the dot
    files["params.yaml"] = _with_values(files["params.yaml"], chosen)
    files["dvc.yaml"] = _with_values(files["dvc.yaml"], {"vars": [{"scripts": "stages"}]})
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(text)
    _start_dvc(folder)
    say(f"{summary}\nThe settings are in params.yaml. Next:\n  cd {shlex.quote(str(folder))} && thriftseg run")


def _template_files(study: str) -> dict[str, str]:
    root = template_root()
    sources = {name: study_folder(study) / name for name in ("dvc.yaml", "params.yaml")}
    sources |= {f"stages/{script.name}": script for script in sorted((root / "stages").glob("*.py"))}
    sources |= {name: root / name for name in PROJECT_FILES}
    return {name: source.read_text(encoding="utf-8") for name, source in sources.items()}


def _require_free(folder: Path, data: Path, names: list[str]) -> None:
    if not data.is_dir():
        raise ThriftsegError(f"{data}: no such folder")
    if folder.is_relative_to(data):
        raise ThriftsegError(f"{folder} lies inside the data, {data}. Choose a folder outside it.")
    if data.is_relative_to(folder / workspace.GENERATED):
        raise ThriftsegError(f"{data} lies in a folder that DVC wipes. Move it out.")
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise ThriftsegError(f"{folder} already has {', '.join(taken)}. Nothing was changed; choose another folder.")


def _with_values(text: str, values: dict[str, Any]) -> str:
    """Keeps the file's comments."""

    def assign(section: Any, changes: dict[str, Any]) -> None:
        for key, value in changes.items():
            if isinstance(value, dict) and isinstance(section.get(key), dict):
                assign(section[key], value)
            elif section.get(key) != value:
                section[key] = value

    yaml = YAML()
    yaml.width = 200
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    document = yaml.load(text)
    assign(document, values)
    edited = StringIO()
    yaml.dump(document, edited)
    return edited.getvalue()


def _start_dvc(folder: Path) -> None:
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        Git.init(str(folder)).close()
    Repo.init(str(folder), subdir=not (folder / ".git").exists()).close()
    (folder / ".dvc" / "config").write_bytes((template_root() / ".dvc" / "config").read_bytes())


def _summary(study: Study, splits: Splits, classes: int) -> str:
    unlabelled = sum(map(len, splits.pool.values()))
    counts = " / ".join(f"{len(splits.labelled[split]):,}" for split in SPLITS)
    scale = f"crops at {study.data.scale:g} of the images' size" if study.data.scale else "whole images"
    packs = bytes_needed(splits.labelled, splits.pool if study.needs_pool() else {}, study.data)
    train, val, test = ([(item.height, item.width) for item in splits.labelled[split]] for split in SPLITS)
    size = DataSize(train, val, test, len(splits.pool["train"]), classes)
    stages, features, kept = estimate(study.training_stages(), size)
    seconds = sum(stages.values()) + features
    return (
        f"{classes} classes; {counts} labelled images in train / val / test, and {unlabelled:,} unlabelled.\n"
        f"The {study.study} study, profile {study.profile}, will train on {scale}.\n"
        f"It needs about {byte_size(packs + kept)} of disk and {duration(seconds)} on this machine."
    )
