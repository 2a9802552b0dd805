"""Recognises a folder's layout and reads it."""

import os
from collections.abc import Callable
from pathlib import Path

from thriftseg.data.catalog import Catalog, LeftOut, Problem
from thriftseg.data.checking.problems import Blocker
from thriftseg.data.images import IMAGE_SUFFIXES
from thriftseg.data.sources.coco import read_coco
from thriftseg.data.sources.folders import read_folders
from thriftseg.data.sources.labelme import read_labelme
from thriftseg.data.sources.merging import with_shapes
from thriftseg.data.sources.tree import Tree
from thriftseg.data.sources.voc import is_pascal_voc, read_pascal_voc
from thriftseg.errors import ThriftsegError
from thriftseg.settings.data import DataSettings

SHAPE_LAYOUTS: tuple[Callable[[Tree], Catalog | None], ...] = (read_labelme, read_coco)
"""Each returns None for a folder without its kind of file. Where two label one image, the later one counts."""
_LABEL_SUFFIXES = ("", ".json", ".txt", ".csv", ".yaml", ".yml")
"""Of a file, or of a link to a folder, that may hold labels, classes or splits."""


def read_catalog(root: Path, settings: DataSettings) -> Catalog:
    if not root.is_dir():
        cause = "is a file; give the folder that holds the images and masks" if root.exists() else "no such folder"
        raise ThriftsegError(f"{root}: {cause}")
    tree = Tree(root, settings)
    catalog = read_pascal_voc(root, settings) if is_pascal_voc(root) else _read_every_kind(tree)
    if catalog is None:
        raise ThriftsegError(f"{root}: holds no JPEG, PNG, TIFF, BMP or WebP images")
    catalog.problems += _unreadable_files(tree)
    return _without_excluded(catalog, tree)


def _read_every_kind(tree: Tree) -> Catalog | None:
    shapes = [catalog for read in SHAPE_LAYOUTS if (catalog := read(tree))]
    masks = read_folders(tree, {sample.image for catalog in shapes for sample in catalog.samples if sample.mask})
    if not shapes:
        return masks
    has_masks = masks is not None and any(sample.mask for sample in masks.samples)
    merged = masks if masks and has_masks else shapes.pop(0)
    for catalog in shapes:
        merged = with_shapes(merged, catalog, tree, base_is_named=not has_masks)
    if masks and not has_masks:
        merged.left_out += masks.left_out
        merged.problems += masks.problems
    return merged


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
        if not any([tree.excludes(file) for file in (sample.image, sample.mask_file) if file])  # noqa: C419 (tries both)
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
