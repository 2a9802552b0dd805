"""Tells masks from images, and finds each mask's image by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from thriftseg.data.catalog import Problem
from thriftseg.data.images import open_image
from thriftseg.data.sources.names import IMAGE_WORDS, MASK_WORDS, POOL_WORDS, split_named, subject_of, words
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.splits import Split
from thriftseg.runtime.phrases import fold, some_of

_BY_PRODUCT_FOLDER = re.compile(r"segmentationobject.*|(segmentationclass)?visuali[sz]ations?")
_BY_PRODUCT_FILE = re.compile(r".*_(gtfine_color|gtfine_instanceids|label_viz)|.*contact.sheet")
_INNER_SUFFIXES = frozenset({"jpg", "jpeg", "png", "tif", "tiff", "bmp", "webp"})
_ENDING = re.compile(r"[-_. ]+[^\W\d_]+\d?$")
_MOST_COLOURS_IN_A_MASK = 32


@dataclass(frozen=True, slots=True)
class Folder:
    holds_masks: bool
    split: Split | None
    subject: str


@dataclass(slots=True)
class Picture:
    path: Path
    folder: Folder
    is_mask: bool


def tokens(stem: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", fold(stem).replace("leftimg8bit", "image"))


def core_name(stem: str) -> tuple[str, ...]:
    """What `007_image` and `mask7` have in common."""
    kept = (token for token in tokens(stem) if not (token in MASK_WORDS or token in IMAGE_WORDS))
    return tuple(token.lstrip("0") or "0" for token in kept if token not in _INNER_SUFFIXES)


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def sort_pictures(tree: Tree) -> list[Picture]:
    """The images and masks, as far as names tell them apart, without the previews that tools export beside them."""
    # A folder that holds everything says nothing about any one file.
    folders = {tree.parts(path)[:-1] for path in tree.pictures} or {()}
    shared = shared_length(min(folders), max(folders))

    @cache
    def describe(parts: tuple[str, ...]) -> Folder | None:
        if any(_BY_PRODUCT_FOLDER.fullmatch(fold(part)) for part in parts):
            return None
        roles = [named for part in parts if (named := set(words(part)) & (MASK_WORDS | IMAGE_WORDS | POOL_WORDS))]
        holds_masks = bool(roles and roles[-1] & MASK_WORDS) and not {"no", "without"} & set(words(parts[-1]))
        split = next((split for part in reversed(parts) if (split := split_named(part))), None)
        return Folder(holds_masks, split, subject_of(parts))

    pictures = [
        Picture(path, folder, folder.holds_masks or _named_as_mask(path.stem))
        for path in tree.pictures
        if (folder := describe(tree.parts(path)[shared:-1])) and not _BY_PRODUCT_FILE.fullmatch(fold(path.stem))
    ]
    doubtful = [picture for picture in pictures if picture.is_mask and not picture.folder.holds_masks]
    if photos := [picture for picture in doubtful if picture.path.suffix.lower() in (".jpg", ".jpeg")]:
        # `label_3.jpg` is a photo of a label, unless there is an image for it to be the mask of.
        images = {(picture.folder, core_name(picture.path.stem)) for picture in pictures if not picture.is_mask}
        for photo in photos:
            photo.is_mask = (photo.folder, core_name(photo.path.stem)) in images
    return pictures


def _named_as_mask(stem: str) -> bool:
    parts = tokens(stem)
    return bool(parts) and (parts[0] in MASK_WORDS or parts[-1] in MASK_WORDS)


def find_masks_by_content(pictures: list[Picture]) -> None:
    """For names that don't tell, as with `a.jpg` and `a.png`: a few files of each kind are asked for their colours."""
    kinds = defaultdict(list)
    for picture in pictures:
        ending = re.search(r"[^\W\d_]*$", picture.path.stem)
        kinds[picture.path.parent, ending and ending[0], picture.path.suffix.lower()].append(picture)
    for (_, _, suffix), kind in kinds.items():
        if suffix not in (".jpg", ".jpeg"):
            asked = kind[:: len(kind) // 5 + 1]
            is_mask = 2 * sum(_has_few_colours(picture.path) for picture in asked) > len(asked)
            for picture in kind:
                picture.is_mask = is_mask


def _has_few_colours(path: Path) -> bool:
    try:
        with open_image(path) as image:
            countable = image.convert("I") if image.mode.startswith("I") else image
            return countable.getcolors(_MOST_COLOURS_IN_A_MASK) is not None
    except ThriftsegError:
        return False  # the survey reports it


def _without_mask_words(stem: str) -> tuple[str, ...]:
    return tuple(token for token in tokens(stem) if token not in MASK_WORDS and token not in _INNER_SUFFIXES)


def _without_ending(stem: str) -> str:
    """For endings that we don't know, as in `frame7_L` or `21_manual1`."""
    return _ENDING.sub("", fold(stem))


def _core_without_ending(stem: str) -> tuple[str, ...]:
    return core_name(_without_ending(stem))


def _ending(stem: str) -> str:
    return fold(stem).removeprefix(_without_ending(stem))


_Key = Callable[[str], Hashable]
_NAME_KEYS: list[tuple[_Key, _Key]] = [
    (fold, fold),
    (_without_ending, fold),
    (_without_mask_words, _without_mask_words),
    (core_name, core_name),
    (_core_without_ending, core_name),
    (_core_without_ending, _core_without_ending),
]
"""For a mask and for an image, from strict to loose."""


def pair(tree: Tree, images: list[Picture], masks: list[Picture]) -> tuple[dict[Path, list[Path]], list[Problem]]:
    """Each image's masks, and the masks that have no image."""
    subjects = {image.folder.subject for image in images}
    paired: dict[Path, list[Path]] = defaultdict(list)
    problems = []
    # An ending that images have too is part of the name: `7_left` is no mask of `7_right`.
    image_endings = {_ending(image.path.stem) for image in images}
    for mask_key, image_key in _NAME_KEYS:
        drops_ending = mask_key in (_without_ending, _core_without_ending)
        by_name, by_folder = defaultdict(list), defaultdict(list)
        for image in images if masks else ():
            if key := image_key(image.path.stem) or image.folder.subject:
                by_name[key].append(image)
                by_folder[key, image.folder.split, image.folder.subject].append(image)
        unmatched = []
        for mask in masks:
            key = mask_key(mask.path.stem) or mask.folder.subject
            fits = by_folder.get((key, mask.folder.split, mask.folder.subject))
            fits = fits or _in_other_folders(by_name.get(key, ()), mask, subjects)
            if len(fits) > 1:
                fits = [image for image in fits if not tree.excludes(image.path)] or fits[:1]
            if not fits or (drops_ending and _ending(mask.path.stem) in image_endings):
                unmatched.append(mask)
            elif len(fits) == 1:
                paired[fits[0].path].append(mask.path)
            else:
                names = some_of([tree.name(image.path) for image in fits])
                problems.append(Problem(str(mask.path), f"this mask fits several images: {names}"))
        masks = unmatched
    return dict(paired), problems + [Problem(str(mask.path), "a mask without an image") for mask in masks]


def _in_other_folders(namesakes: Sequence[Picture], mask: Picture, image_subjects: set[str]) -> list[Picture]:
    """A name isn't enough: `test/1.png` is no mask of `train/1.jpg`, nor `field2/1.png` of `field1/1.jpg`."""
    split, subject = mask.folder.split, mask.folder.subject
    fits = [image for image in namesakes if None in (split, image.folder.split) or image.folder.split == split]
    if subject and subject in image_subjects:
        return [image for image in fits if image.folder.subject == subject]
    numbers, own = set(re.findall(r"\d+", subject)), set(subject.split())
    fits = [image for image in fits if numbers <= (set(re.findall(r"\d+", image.folder.subject)) or numbers)]
    shared = [len(own.intersection(image.folder.subject.split())) for image in fits]
    most = max(shared, default=0)
    return [image for image, count in zip(fits, shared, strict=True) if count == most]
