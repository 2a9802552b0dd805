"""Settings as people type them, in params.yaml or on the command line, into typed records."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from thriftseg.errors import ThriftsegError
from thriftseg.formats.records import Record
from thriftseg.settings.data import DataSettings

Settings = TypeVar("Settings", bound=Record)


def validated(kind: type[Settings], typed: dict[str, Any], where: str, section: str = "") -> Settings:
    """`section` is where `typed` stands in the file, such as `arms.mine.`"""
    _refuse_flags_as_numbers(kind, typed, where, section)
    try:
        return kind.model_validate(_strike_known_nulls(kind, typed))
    except ValidationError as error:
        faults = (f"{where}: {_explain(kind, fault, section)}" for fault in error.errors())
        raise ThriftsegError("\n".join(faults)) from error


def overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """`base`, with every value that `top` sets. A null sets nothing."""
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = overlay(base[key], value)
        elif value is not None or key not in base:
            merged[key] = value
    return merged


def assigned(assignments: list[str]) -> dict[str, Any]:
    """`section.name=value` texts as nested settings."""
    typed: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ThriftsegError(f"--set {assignment}: expected NAME=VALUE, such as data.value_255=class")
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            value = text  # a glob or a pattern
        for part in reversed(name.strip().split(".")):
            value = {part: value}
        typed = overlay(typed, value)
    return typed


class _DataOnly(Record):
    data: DataSettings


def data_settings(source: Path, assignments: list[str]) -> DataSettings:
    return validated(_DataOnly, overlay({"data": {"source": str(source)}}, assigned(assignments)), "--set").data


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


def _refuse_flags_as_numbers(section: Any, values: dict[str, Any], where: str, path: str) -> None:
    """YAML reads `yes` and `off` as flags, and pydantic would take them for 1 and 0."""
    for key, kind in _fields(section).items():
        value = values.get(key)
        if isinstance(value, dict):
            _refuse_flags_as_numbers(kind, value, where, f"{path}{key}.")
        elif isinstance(value, bool) and kind is not bool:
            raise ThriftsegError(f"{where}: {path}{key}: takes a value, not yes or no")


def _explain(kind: type[Record], fault: Any, path: str) -> str:
    name = (path + ".".join(map(str, fault["loc"]))).rstrip(".")
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        section: Any = kind
        for part in fault["loc"][:-1]:
            section = _fields(section).get(str(part))
        close = difflib.get_close_matches(str(fault["loc"][-1]), _fields(section), n=1)
        return f"{name}: no such setting" + (f"; did you mean {close[0]}?" if close else "")
    if isinstance(fault["input"], dict):
        return f"{name}: {message}" if name else message
    return f"{name}: {message}, not {fault['input']!r}"
