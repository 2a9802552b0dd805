"""Reads params.yaml into a study's typed settings."""

import difflib
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from thriftseg.errors import ThriftsegError
from thriftseg.plan.pretraining_study import PretrainingStudy
from thriftseg.plan.scribbles_study import ScribblesStudy
from thriftseg.plan.study import Study

STUDIES: dict[str, type[Study]] = {"pretraining": PretrainingStudy, "scribbles": ScribblesStudy}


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
    try:
        return study.model_validate(_strike_known_nulls(study, overlay(profile, typed)))
    except ValidationError as error:
        raise ThriftsegError("\n".join(f"{where}: {_explain(study, fault)}" for fault in error.errors())) from error


def overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """`base`, with every value that `top` sets. A null sets nothing."""
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = overlay(base[key], value)
        elif value is not None or key not in base:
            merged[key] = value
    return merged


def _choose(options: dict[Any, Any], typed: dict[str, Any], key: str, where: str) -> Any:
    if not isinstance(typed.get(key), str) or typed[key] not in options:
        raise ThriftsegError(f"{where}: {key}: {typed.get(key)!r} is not one of {', '.join(options)}")
    return options[typed[key]]


def _fields(section: Any) -> dict[str, Any]:
    return {name: field.annotation for name, field in getattr(section, "model_fields", {}).items()}


def _strike_known_nulls(section: Any, values: dict[str, Any]) -> dict[str, Any]:
    """A null that the profile didn't fill takes its default. A misspelt key stays, to be refused."""
    fields = _fields(section)
    return {
        key: _strike_known_nulls(fields.get(key), value) if isinstance(value, dict) else value
        for key, value in values.items()
        if value is not None or key not in fields
    }


def _explain(study: type[Study], fault: ErrorDetails) -> str:
    name = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        section: Any = study
        for part in fault["loc"][:-1]:
            section = _fields(section).get(str(part))
        close = difflib.get_close_matches(str(fault["loc"][-1]), _fields(section), n=1)
        return f"{name}: no such setting" + (f"; did you mean {close[0]}?" if close else "")
    if isinstance(fault["input"], dict):
        return f"{name}: {message}" if name else message
    return f"{name}: {message}, not {fault['input']!r}"
