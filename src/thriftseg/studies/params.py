"""Reads params.yaml, over its profile, into a study's typed settings."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

import yaml

from thriftseg.errors import ThriftsegError
from thriftseg.settings.parsing import overlay, validated
from thriftseg.studies.few_labels import FewLabelsStudy
from thriftseg.studies.pretraining import PretrainingStudy
from thriftseg.studies.scribbles import ScribblesStudy
from thriftseg.studies.study import Profile, Study
from thriftseg.studies.template import study_folder

PARAMS_FILE = Path("params.yaml")
STUDIES: dict[str, type[Study]] = {
    "pretraining": PretrainingStudy,
    "scribbles": ScribblesStudy,
    "few-labels": FewLabelsStudy,
}


def read_typed(path: Path) -> dict[str, Any]:
    try:
        typed = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ThriftsegError(f"{path}: {error}") from error
    if not isinstance(typed, dict):
        raise ThriftsegError(f"{path}: expected settings of the form `name: value`")
    return typed


def read_params(path: Path) -> Study:
    return settings_from(read_typed(path), str(path))


def read_profile(study: str, profile: str) -> dict[str, Any]:
    return read_typed(study_folder(study) / "profiles" / f"{profile}.yaml")


def settings_from(typed: dict[str, Any], where: str = "params.yaml") -> Study:
    study, profile = _choose(STUDIES, typed, "study", where), _choose(get_args(Profile), typed, "profile", where)
    return validated(STUDIES[study], overlay(read_profile(study, profile), typed), where)


def _choose(options: Collection[str], typed: dict[str, Any], key: str, where: str) -> str:
    if not isinstance(typed.get(key), str) or typed[key] not in options:
        raise ThriftsegError(f"{where}: {key}: {typed.get(key)!r} is not one of {', '.join(options)}")
    return typed[key]
