"""Reads params.yaml into a study's typed settings."""

from pathlib import Path
from typing import Any

import yaml

from thriftseg.errors import ThriftsegError
from thriftseg.plan.few_labels_study import FewLabelsStudy
from thriftseg.plan.pretraining_study import PretrainingStudy
from thriftseg.plan.scribbles_study import ScribblesStudy
from thriftseg.plan.study import Study
from thriftseg.plan.typed import overlay, validated

STUDIES: dict[str, type[Study]] = {
    "pretraining": PretrainingStudy,
    "scribbles": ScribblesStudy,
    "few-labels": FewLabelsStudy,
}


def read_params(path: Path) -> Study:
    try:
        typed = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ThriftsegError(f"{path}: {error}") from error
    if not isinstance(typed, dict):
        raise ThriftsegError(f"{path}: expected settings of the form `name: value`")
    return settings_from(typed, str(path))


def settings_from(typed: dict[str, Any], where: str = "params.yaml") -> Study:
    study = _choose(STUDIES, typed, "study", where)
    profile = _choose(study.profiles, typed, "profile", where)
    return validated(study, overlay(profile, typed), where)


def _choose(options: dict[Any, Any], typed: dict[str, Any], key: str, where: str) -> Any:
    if not isinstance(typed.get(key), str) or typed[key] not in options:
        raise ThriftsegError(f"{where}: {key}: {typed.get(key)!r} is not one of {', '.join(options)}")
    return options[typed[key]]
