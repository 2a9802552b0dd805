"""A table of run lengths, as in Kaggle's contests: a row for each object or class, with starts that count from 1."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.data.images import read_image
from thriftseg.data.sources.annotations import starts_with
from thriftseg.data.sources.class_lists import clean_name, find_class_list
from thriftseg.data.sources.names import split_named
from thriftseg.data.sources.shapes import Drawing, Export, ImageFinder, Numbers
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.tables import read_rows

_RUNS = r"encoded_?pixels|rle(_mask)?|mask_rle|segmentation|encoding|annotation"
_CLASS = r"class(_?id|_?name)?|label|category(_?id)?|cell_type"
_ASKED_IMAGES, _CLEARLY = 16, 1.15
Objects = list[tuple[str, str]]
"""Each one's class and runs."""


def read_run_lengths(tree: Tree, finder: ImageFinder) -> Export | None:
    export, heading = Export("run lengths"), rf"(?i)\A[^\n]*\b({_RUNS})\b".encode()
    for file in tree.with_suffix(".csv", ".tsv"):
        if "submission" in file.stem.lower() or not starts_with(file, heading):
            continue
        found = {finder.listed([name], file, export): own for name, own in _objects(tree, file).items()}
        images = {image: own for image, own in found.items() if image}
        if by_rows := _go_by_rows(images):
            export.notes.append(f"The runs in {file.name} go along the rows, as the images' edges show.")
        for image, own in images.items():
            paint = partial(_paint, own, by_rows)
            export.drawings.append(
                Drawing(file, image, {label for label, _ in own}, paint, split=split_named(file.stem))
            )
    labels = {label for drawing in export.drawings for label in drawing.labels}
    export.declared = sorted(labels, key=lambda label: re.sub(r"\d+", lambda digits: digits[0].zfill(9), label))
    return export if labels or export.problems else None


def _objects(tree: Tree, file: Path) -> dict[str, Objects]:
    (_, header), *rows = read_rows(file)
    runs, label = (
        next((n for n, cell in enumerate(header) if re.fullmatch(kind, cell, re.I)), None) for kind in (_RUNS, _CLASS)
    )
    if runs is None or not any(
        re.fullmatch(r"\d+ \d+[ \d]*", cell) for _, cells in rows for cell in cells[runs : runs + 1]
    ):
        return {}
    image = next(n for n, cell in enumerate(header) if cell and n not in (runs, label))
    listed = find_class_list(tree)
    known = {str(entry.value): entry.name for entry in listed.entries} if listed else {}
    objects: dict[str, Objects] = defaultdict(list)
    for _, cells in rows:
        cells = cells + [""] * len(header)
        name, own = cells[image], "foreground" if label is None else cells[label]
        if label is None and re.search(rf"_({_CLASS})$", header[image], re.I):  # `ImageId_ClassId`
            name, _, own = name.rpartition("_")
        own = known.get(own, f"class_{own}" if own.isdigit() else clean_name(own))
        objects[name] += [(own, cells[runs])] * (cells[runs].lower() not in ("", "-1", "nan"))
    return objects


def _go_by_rows(images: dict[Path, Objects]) -> bool:
    """Most go down the columns, some along the rows, and no file says which. The right outlines lie on edges."""
    edges, lengths = np.zeros((2, 2))
    for image, own in [(image, own) for image, own in images.items() if own][:_ASKED_IMAGES]:
        with suppress(ThriftsegError, ValueError):  # the survey reports it
            kernel = np.ones((3, 3), np.uint8)
            contrast = cv2.morphologyEx(read_image(image).mean(2), cv2.MORPH_GRADIENT, kernel)
            for by_rows in (False, True):
                _paint(own, by_rows, canvas := np.zeros(contrast.shape, np.uint8), lambda _: 1)
                border = cv2.morphologyEx(canvas, cv2.MORPH_GRADIENT, kernel) > 0
                edges[int(by_rows)] += contrast[border].sum()
                lengths[int(by_rows)] += border.sum()
    if lengths.max() > _CLEARLY * lengths.min():  # unless the images are square, the wrong way gives streaks
        return bool(lengths[1] < lengths[0])
    return bool(edges[1] > _CLEARLY * edges[0])


def _paint(objects: Objects, by_rows: bool, canvas: Pixels, numbers: Numbers) -> None:
    flat = canvas.flatten()
    for label, text in objects:
        starts, lengths = np.array(text.split(), int).reshape(-1, 2).T
        if starts.min() < 1 or lengths.min() < 0 or (starts + lengths).max() > flat.size + 1:
            raise ValueError("a run lies outside the image; the first pixel is number 1")
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            flat[start - 1 : start - 1 + length] = numbers(label)
    canvas[:] = flat.reshape(canvas.shape, order="C" if by_rows else "F")
