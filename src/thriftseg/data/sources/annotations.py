"""What the layouts share in joining labels to their images."""

import mmap
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from thriftseg.data.catalog import Catalog, Problem
from thriftseg.data.images import stored_size
from thriftseg.data.sources.class_lists import Entry, is_background, is_ignored, label_classes
from thriftseg.data.tiff import is_tiff
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import some_of

Model = TypeVar("Model", bound=BaseModel)


class Turns:
    """Some tools draw on the upright photo and others on the pixels as stored, ignoring the EXIF orientation.

    A mask's size tells which after a quarter turn. Half turns and square images follow what the others show.
    """

    def __init__(self) -> None:
        self._certain: dict[Path, int] = {}
        self._doubtful: dict[Path, int] = {}

    def see(self, image: Path, mask_shape: tuple[int, ...]) -> None:
        try:
            stored, orientation = stored_size(image)
        except ThriftsegError:
            return  # the survey reports it
        if is_tiff(image):  # every tool turns it
            return
        if orientation >= 5 and stored[0] != stored[1]:
            if mask_shape in (stored, stored[::-1]):
                self._certain[image] = orientation if mask_shape == stored else 1
        elif orientation > 1:
            self._doubtful[image] = orientation

    def decide(self, catalog: Catalog, *, tool_shows_upright: bool = False) -> dict[Path, int]:
        """The orientation to apply to each image's mask, where there is one."""
        as_stored = {orientation > 1 for orientation in self._certain.values()}
        if len(as_stored) != 1 and not tool_shows_upright:
            message = "is turned by its EXIF data, and its mask is taken to be upright: check the overlay"
            catalog.problems += [Problem(str(image), message, stops_run=bool(as_stored)) for image in self._doubtful]
        return self._certain | (self._doubtful if as_stored == {True} else {})


def number_classes(catalog: Catalog, names: Iterable[str], root: Path) -> dict[str, int]:
    """For layouts of shapes, where whatever no shape covers is background."""
    names = list(dict.fromkeys(names))
    objects = [name for name in names if not is_background(name) and not is_ignored(name)]
    catalog.classes = label_classes([Entry(name) for name in ("background", *objects)], root)
    others = {name: VOID if is_ignored(name) else 0 for name in (*names, "background", "_background_")}
    return others | {name: number for number, name in enumerate(objects, 1)}


def note_empty(catalog: Catalog, names: list[str], why: str) -> None:
    if names:
        catalog.notes.append(f"Images that {why}, and count as all background: {len(names)} ({some_of(names, 3)}).")


def read_json(file: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ThriftsegError(f"{file}: {error.strerror}") from error
    except UnicodeError as error:
        raise ThriftsegError(f"{file}: not UTF-8 text") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise ThriftsegError(f"{file}: {'.'.join(map(str, first['loc'])) or 'not readable'}: {first['msg']}") from error


def mentions(file: Path, *keys: str) -> bool:
    """Whether a JSON file has all these keys somewhere, without the cost of parsing it."""
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return all(content.find(f'"{key}"'.encode()) >= 0 for key in keys)
    except (OSError, ValueError):
        return False


def starts_with(file: Path, expression: bytes) -> bool:
    """Whether the expression is found near the start of the file."""
    try:
        with file.open("rb") as stream:
            return bool(re.search(expression, stream.read(4096)))
    except OSError:
        return False
