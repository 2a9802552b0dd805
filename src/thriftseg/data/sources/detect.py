"""Recognises a folder's layout and reads it."""

import os
from collections.abc import Callable
from pathlib import Path

from thriftseg.data.catalog import Catalog, LeftOut, Problem
from thriftseg.data.checking.problems import Blocker
from thriftseg.data.images import IMAGE_KINDS, IMAGE_SUFFIXES
from thriftseg.data.sources.coco import read_coco
from thriftseg.data.sources.cvat import read_cvat
from thriftseg.data.sources.folders import read_folders
from thriftseg.data.sources.label_studio import read_label_studio
from thriftseg.data.sources.labelme import read_labelme
from thriftseg.data.sources.merging import with_shapes
from thriftseg.data.sources.run_lengths import read_run_lengths
from thriftseg.data.sources.shapes import Export, ImageFinder, shapes_catalog, without_drafts
from thriftseg.data.sources.split_lists import apply_split_lists
from thriftseg.data.sources.tree import Tree
from thriftseg.data.sources.unread import unread_format
from thriftseg.data.sources.voc import is_pascal_voc, read_pascal_voc
from thriftseg.data.sources.yolo import read_yolo
from thriftseg.data.tiff import file_and_page
from thriftseg.errors import ThriftsegError
from thriftseg.settings.data import DataSettings

SHAPE_FORMATS: tuple[Callable[[Tree, ImageFinder], Export | None], ...] = (
    *(read_run_lengths, read_yolo, read_labelme, read_label_studio, read_cvat, read_coco),
)
"""Each returns None for a folder without its kind of file. Where two label one image, the later one counts."""
_LABEL_SUFFIXES = ("", ".json", ".txt", ".csv", ".yaml", ".yml")
"""Of a file, or of a link to a folder, that may hold labels, classes or splits."""


def read_catalog(root: Path, settings: DataSettings) -> Catalog:
    if not root.is_dir():
        cause = "is a file; give the folder that holds the images and masks" if root.exists() else "no such folder"
        raise ThriftsegError(f"{root}: {cause}")
    tree = Tree(root, settings)
    catalog = read_pascal_voc(root, settings) if not settings.masks and is_pascal_voc(root) else _read_every_kind(tree)
    catalog.problems += _unreadable_files(tree)
    return _without_excluded(catalog, tree)


def _read_every_kind(tree: Tree) -> Catalog:
    finder = ImageFinder(tree)
    exports = [without_drafts(each) for read in SHAPE_FORMATS if tree.pictures and (each := read(tree, finder))]
    drawn = {image for export in exports for image in (*export.claimed, *(each.image for each in export.drawings))}
    catalog = read_folders(tree, drawn)
    if exports:
        catalog = with_shapes(catalog, shapes_catalog(tree, exports, beside_masks=bool(catalog.classes)), tree)
    if not any(sample.mask for sample in catalog.samples):
        unread = {reason: file for file in reversed(tree.files) if (reason := unread_format(file))}
        catalog.problems += [Blocker(str(file), reason) for reason, file in unread.items()]
    if not tree.pictures and not catalog.problems:
        raise ThriftsegError(f"{tree.root}: holds no {IMAGE_KINDS} images")
    apply_split_lists(tree, catalog)
    catalog.annotation_files = tree.annotation_files
    return catalog


def _unreadable_files(tree: Tree) -> list[Problem]:
    """Pictures are left to the survey, which reads those that are used."""
    return [
        Problem(
            str(file),
            "can't be read" if file.exists() else f"is a link to {file.readlink()}, which doesn't exist",
            stops_run=file.suffix.lower() in _LABEL_SUFFIXES,
        )
        for file in tree.files
        if file.suffix.lower() not in IMAGE_SUFFIXES and not os.access(file, os.R_OK)
    ]


def _without_excluded(catalog: Catalog, tree: Tree) -> Catalog:
    catalog.samples = [
        sample
        for sample in catalog.samples
        if not any([tree.excludes(file) for file in (sample.image, file_and_page(sample.image)[0])])  # noqa: C419
    ]
    catalog.problems = [
        problem for problem in catalog.problems if isinstance(problem, Blocker) or not tree.excludes(Path(problem.file))
    ]
    catalog.problems += [
        Problem(str(tree.root), f"data.exclude: {pattern} matches no image or mask", stops_run=False)
        for pattern in sorted(tree.idle_patterns)
    ]
    catalog.left_out += [LeftOut(str(file), "data.exclude") for file in tree.pictures if tree.excludes(file)]
    return catalog
