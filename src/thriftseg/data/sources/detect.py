"""Recognises a folder's layout and reads it."""

from collections.abc import Callable
from pathlib import Path

from thriftseg.data.catalog import Catalog, Problem
from thriftseg.data.checking.problems import Blocker
from thriftseg.data.sources.coco import read_coco
from thriftseg.data.sources.folders import read_folders
from thriftseg.data.sources.labelme import read_labelme
from thriftseg.data.sources.tree import Tree
from thriftseg.data.sources.voc import is_pascal_voc, read_pascal_voc
from thriftseg.errors import ThriftsegError
from thriftseg.plan.data_settings import DataSettings


def _read_voc(tree: Tree) -> Catalog | None:
    return read_pascal_voc(tree.root, tree.settings) if is_pascal_voc(tree.root) else None


LAYOUTS: tuple[Callable[[Tree], Catalog | None], ...] = (_read_voc, read_coco, read_labelme, read_folders)
"""Tried in order; each returns None for a folder that isn't its kind."""


def read_catalog(root: Path, settings: DataSettings) -> Catalog:
    if not root.is_dir():
        cause = "is a file; give the folder that holds the images and masks" if root.exists() else "no such folder"
        raise ThriftsegError(f"{root}: {cause}")
    tree = Tree(root, settings)
    for read in LAYOUTS:
        if catalog := read(tree):
            return _without_excluded(catalog, tree)
    raise ThriftsegError(f"{root}: holds no JPEG, PNG, TIFF, BMP or WebP images")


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
    return catalog
