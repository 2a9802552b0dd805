"""Class names in JSON or YAML: classes.json, nnU-Net's dataset.json, YOLO's data.yaml and their like."""

import re
import reprlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from thriftseg.errors import ThriftsegError
from thriftseg.formats.tables import read_text

_KEYS = "classes", "class_names", "names", "labels", "id2label"
_FILE_STEMS = "classes", "labels", "class_names", "id2label", "labelmap", "label_map"
_MOST_BYTES = 100_000


def structured_classes(file: Path) -> list[tuple[str, list[str]]]:
    """Each name with its value or colour, as text. Empty for a file about something else."""
    content: Any = None
    is_named = file.stem.lower() in _FILE_STEMS
    try:
        with suppress(OSError):
            if file.stat().st_size <= _MOST_BYTES and (file.suffix.lower() != ".txt" or "{" in read_text(file)[:9]):
                content = yaml.load(read_text(file).expandtabs(2), yaml.BaseLoader)
    except (ThriftsegError, yaml.YAMLError, RecursionError) as error:
        if is_named:
            raise ThriftsegError(f"{file}: not a readable list of classes: {error}") from error
    outer = content if isinstance(content, dict) else {}
    classes = next((outer[key] for key in _KEYS if isinstance(outer.get(key), dict | list)), is_named and content)
    if isinstance(classes, dict):
        pairs = [
            (value, key) if key.isdigit() and isinstance(value, str) else (key, value) for key, value in classes.items()
        ]
    elif isinstance(classes, list):
        colours = next((outer[key] for key in ("colors", "colours", "palette") if key in outer), list[str]())
        pairs = list(zip(classes, colours if len(colours) == len(classes) else [""] * len(classes), strict=True))
    else:
        return []
    entries = [_entry(*pair) for pair in pairs]
    return entries if all(name for name, _ in entries) else []


def _entry(name: Any, detail: Any) -> tuple[str, list[str]]:
    fields = next((each for each in (name, detail) if isinstance(each, dict)), None)
    if fields is not None:
        name = fields.get("name", fields.get("title", name))
        value = "" if "title" in fields else fields.get("value", fields.get("id"))  # Supervisely's ids are no values
        detail = [value, fields.get("color", fields.get("colour"))]
    return " ".join(name.split()) if isinstance(name, str) else "", re.findall(
        r"#[0-9a-fA-F]{6}|\d+", reprlib.repr(detail)
    )
