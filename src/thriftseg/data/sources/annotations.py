"""What the layouts share in joining labels to their images."""

import mmap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from thriftseg.data.catalog import Catalog, Problem, Sample
from thriftseg.data.images import MAX_PIXELS, open_image, pending_orientation
from thriftseg.data.sources.class_lists import Entry, is_background, is_ignored, label_classes
from thriftseg.data.sources.names import split_named
from thriftseg.data.sources.pairing import Picture, shared_length
from thriftseg.data.sources.split_lists import apply_split_lists
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import fold, some_of

Model = TypeVar("Model", bound=BaseModel)


class Turns:
    """Some tools draw on the upright photo and others on the pixels as stored, ignoring the EXIF orientation.

    A mask's size tells which after a quarter turn. Half turns and square images follow what the others show.
    """

    def __init__(self, *, tool_shows_upright: bool = False) -> None:
        self._tool_shows_upright = tool_shows_upright
        self._certain: dict[Path, int] = {}
        self._doubtful: dict[Path, int] = {}

    def see(self, image: Path, mask_shape: tuple[int, ...]) -> None:
        try:
            with open_image(image) as opened:
                orientation, stored = pending_orientation(opened), (opened.height, opened.width)
        except ThriftsegError:
            return  # the survey reports it
        if orientation >= 5 and stored[0] != stored[1]:
            if mask_shape in (stored, stored[::-1]):
                self._certain[image] = orientation if mask_shape == stored else 1
        elif orientation > 1:
            self._doubtful[image] = orientation

    def decide(self, catalog: Catalog) -> dict[Path, int]:
        """The orientation to apply to each image's mask, where there is one."""
        as_stored = {orientation > 1 for orientation in self._certain.values()}
        if len(as_stored) != 1 and not self._tool_shows_upright:
            message = "is turned by its EXIF data, and its mask is taken to be upright: check the overlay"
            catalog.problems += [Problem(str(image), message, stops_run=bool(as_stored)) for image in self._doubtful]
        return self._certain | (self._doubtful if as_stored == {True} else {})


def require_drawable(height: int, width: int, file: Path) -> None:
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ThriftsegError(f"{file}: gives an image size of {width} x {height}; the limit is {MAX_PIXELS:,} pixels")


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


def complete(catalog: Catalog, tree: Tree, images: Iterable[Picture], labelled: set[Path]) -> Catalog:
    """Adds the images that have no labels as the pool, and the splits that the source lists."""
    catalog.samples += [
        Sample(tree.name(image.path), image.path, split=image.folder.split)
        for image in images
        if image.path not in labelled and not image.is_mask
    ]
    apply_split_lists(tree, catalog, labelled - {sample.image for sample in catalog.samples})
    return catalog


class ImageFinder:
    """Finds the image that an annotation file names, although the path may be from another machine."""

    def __init__(self, pictures: Iterable[Picture]) -> None:
        self._by_stem = defaultdict(list)
        for picture in pictures:
            self._by_stem[fold(picture.path.stem)].append(picture)

    def find(self, written: str, file: Path) -> Picture | None:
        wanted = PurePosixPath(fold(written).replace("\\", "/"))

        def closeness(picture: Picture) -> tuple[object, ...]:
            parts = [fold(part) for part in picture.path.parts]
            return (
                not picture.is_mask,
                parts[-1] == wanted.name,
                shared_length(parts[::-1], wanted.parts[::-1]),
                shared_length(picture.path.parts, file.parts),
                picture.folder.split == split_named(file.stem),
            )

        ranked = sorted(self._by_stem.get(wanted.stem, ()), key=closeness, reverse=True)
        if len(ranked) > 1 and closeness(ranked[0]) == closeness(ranked[1]):
            raise ThriftsegError(f"{file}: {written} could be {ranked[0].path} or {ranked[1].path}")
        return ranked[0] if ranked else None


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
