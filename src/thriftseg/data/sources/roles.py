"""Which pictures look like masks, by their names or else by their pixels, and which are a tool's by-products."""

import re
from collections import Counter, defaultdict
from collections.abc import Set
from pathlib import Path

import numpy as np

from thriftseg.data.masks import flat_share, read_stored_mask, runs_of
from thriftseg.data.sources.names import IMAGE_WORDS, MASK_WORDS, POOL_WORDS, tokens, words
from thriftseg.data.sources.tree import Tree
from thriftseg.data.tiff import pages_of
from thriftseg.errors import ThriftsegError

BY_PRODUCT = re.compile(
    r"(^|/)(segmentationobject[^/]*|(segmentationclass)?visuali[sz]ations?)/"
    r"|(_gtfine_color|_gtfine_instanceids|_label_viz|\.preview|contact.sheet)\.\w+$",
    re.IGNORECASE,
)
_PHOTO_SUFFIXES = ".jpg", ".jpeg", ".jfif", ".avif", ".heic", ".heif"
_ASKED, _FEW_VALUES = 5, 32


def folder_role(tree: Tree, picture: Path) -> Set[str]:
    """The words of the nearest folder that says what it holds. `no masks` holds unlabelled images."""
    for folder in reversed(tree.folders_of(picture)):
        if said := set(words(folder)) & (MASK_WORDS | IMAGE_WORDS | POOL_WORDS):
            return POOL_WORDS if {"no", "without"} & set(words(folder)) else said
    return set()


def is_named_as_mask(tree: Tree, picture: Path) -> bool:
    """`label_3.jpg` may be a photo of a label."""
    ends = {*tokens(picture.stem)[:1], *tokens(picture.stem)[-1:]}
    return bool(folder_role(tree, picture) & MASK_WORDS or (ends & MASK_WORDS and not _is_photo_file(picture)))


def likely_masks(tree: Tree, pictures: list[Path], drawn: Set[Path]) -> set[Path]:
    """A few files of each kind are asked for their pixels. A kind that has shapes drawn on it is one of images."""
    masks = {path for path in pictures if is_named_as_mask(tree, path) and path not in drawn}
    has_named_masks = bool(masks)
    for (*_, first, last), kind in kinds_of([path for path in pictures if path not in masks]).items():
        if _is_photo_file(kind[0]) and not {first, last} & MASK_WORDS:
            continue
        if drawn.isdisjoint(kind) and not (has_named_masks and folder_role(tree, kind[0])):
            asked = kind[:: len(kind) // _ASKED + 1]
            masks.update(kind if 2 * sum(map(looks_like_mask, asked)) > len(asked) else ())
    return masks


def kinds_of(pictures: list[Path]) -> dict[tuple[str, ...], list[Path]]:
    """By their folder's name, their suffix, and the words that several names start or end with."""

    letters = {path: [token for token in tokens(path.stem) if not token.isdigit()] or [""] for path in pictures}
    starts, ends = (Counter((path.suffix, letters[path][place]) for path in pictures) for place in (0, -1))
    kinds = defaultdict(list)
    for path in pictures:
        first, last = letters[path][0], letters[path][-1]
        # An image and its mask start alike, so it takes three to make a kind.
        commonness = (first, starts[path.suffix, first] > 2), (last, ends[path.suffix, last] > 1)
        shared = (word if is_common or word in MASK_WORDS else "" for word, is_common in commonness)
        kinds[re.sub(r"\d+", "", path.parent.name), path.suffix.lower(), *shared].append(path)
    return kinds


def looks_like_mask(path: Path) -> bool:
    """Flat nearly everywhere, and not only in a photo's backdrop."""
    try:
        mask = read_stored_mask(pages_of(path)[0])
    except ThriftsegError:
        return False  # the survey reports it
    if flat_share(pixels := mask.pixels) < (0.5 if mask.lossy else 0.8):
        return False
    if mask.lossy:
        return True
    values, lengths = runs_of(pixels)
    distinct, which = np.unique(values, return_inverse=True)
    backdrop = distinct[np.bincount(which, lengths).argmax()]
    return len(distinct) <= _FEW_VALUES or flat_share(pixels, pixels != backdrop) > 0.5


def _is_photo_file(path: Path) -> bool:
    return path.suffix.lower() in _PHOTO_SUFFIXES
