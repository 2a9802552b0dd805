"""Reads params.yaml, over its profile, into a study's typed settings."""

from collections.abc import Collection, Iterator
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
INIT_HEADER = """\
# The {} study, with the values of the profile `{}`, suited to your data. docs/settings.md explains them all.
# A value here always wins: to take one from another profile, set it to null.
"""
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


def idle_profile_note(path: Path) -> str | None:
    """For a study from `init`, whose params.yaml holds every value of another profile than the one it now names."""
    typed, text = read_typed(path), path.read_bytes()
    given, headers = (
        dict(_leaves(typed)),
        {name: INIT_HEADER.format(typed["study"], name) for name in get_args(Profile)},
    )
    copied = next((name for name, header in headers.items() if header.splitlines()[0].encode() in text), None)
    if not copied or copied == typed["profile"]:
        return None
    if any(given.get(key) is None for key, _ in _leaves(read_profile(typed["study"], copied))):
        return None
    return (
        f"note: `profile: {typed['profile']}` changes nothing, since params.yaml sets every value itself, mostly as "
        f"`{copied}` does. Set to null those that should follow the profile."
    )


def _leaves(section: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        yield from _leaves(value, f"{path}{key}.") if isinstance(value, dict) else [(f"{path}{key}", value)]


def _choose(options: Collection[str], typed: dict[str, Any], key: str, where: str) -> str:
    if not isinstance(typed.get(key), str) or typed[key] not in options:
        raise ThriftsegError(f"{where}: {key}: {typed.get(key)!r} is not one of {', '.join(options)}")
    return typed[key]
