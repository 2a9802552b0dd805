"""`data.images` and `data.masks`: which file is which, and which masks belong to which image."""

import json
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from thriftseg.data.sources.names import shared_length, split_named, tokens
from thriftseg.data.sources.tree import Tree
from thriftseg.formats.splits import SPLIT_WORDS, Split

WILDCARD = re.compile(r"(\{\w+\}|\*\*/|\*+)")
_SPLIT = "[^/]*?(?:{}|t[rs])[^/]*?".format("|".join(sorted(SPLIT_WORDS, key=len, reverse=True)))


class Patterns(NamedTuple):
    images: tuple[str, ...]
    masks: tuple[str, ...]

    def __str__(self) -> str:
        """As `check` and `init` take them."""
        shown = (json.dumps(texts, ensure_ascii=False) if texts[1:] else "".join(texts) for texts in self)
        settings = (f"data.{name}={text}" for name, text in zip(self._fields, shown, strict=True) if text)
        return " ".join(f"-S {shlex.quote(setting)}" for setting in settings)


def given_patterns(tree: Tree) -> Patterns:
    return Patterns(tuple(tree.settings.images or ()), tuple(tree.settings.masks or ()))


class Match(NamedTuple):
    path: Path
    place: int
    """Its pattern's, in the list."""
    ids: tuple[str, ...]
    split: Split | None
    label: str | None
    group: str | None

    @property
    def key(self) -> tuple[tuple[str, ...], ...]:
        return tuple(dict.fromkeys(map(tokens, self.ids)))


@dataclass
class Pairing:
    images: dict[Path, Match] = field(default_factory=dict)
    masks: dict[Path, list[Match]] = field(default_factory=dict)
    """By their image."""
    unpaired: dict[Path, list[Path]] = field(default_factory=dict)
    """Masks that fit no image, or these several."""

    def paired(self) -> dict[Path, Path]:
        return {mask.path: image for image, masks in self.masks.items() for mask in masks}


@lru_cache(1024)
def _compiled(pattern: str, shortest: bool = False) -> tuple[re.Pattern[str], list[str], tuple[int, int]]:
    """With its fields in order, and how specific it is."""
    parts = WILDCARD.split(unicodedata.normalize("NFC", pattern))
    special = {"**/": "(?:[^/]+/)*", "{split}": f"({_SPLIT})"}
    expression = "".join(
        special.get(part, "[^/]*" if "*" in part else f"([^/]+{'?' * shortest})") if place % 2 else re.escape(part)
        for place, part in enumerate(parts)
    )
    named_folders = sum(not WILDCARD.search(f"{folder}/") for folder in pattern.split("/")[:-1])
    fields = [part[1:-1] for part in parts[1::2] if "*" not in part]
    return re.compile(expression, re.IGNORECASE), fields, (named_folders, len("".join(parts[::2])))


def pair(tree: Tree, files: Iterable[Path], patterns: Patterns) -> Pairing:
    """A file that fits several patterns goes to the most specific, or else to the masks."""
    tried = [(text, place, side) for side in (1, 0) for place, text in enumerate(patterns[side])]
    tried.sort(key=lambda each: _compiled(each[0])[2], reverse=True)
    pairing, masks, by_key = Pairing(), [], defaultdict(list)
    for path in files:
        name = tree.name(path)
        matches = [(match, side) for text, place, side in tried if (match := _match(tree, path, name, text, place))]
        if matches and matches[0][1]:
            masks.append(matches[0][0])
        elif matches:
            pairing.images[path] = matches[0][0]
            for match in (match for match, is_mask in matches if not is_mask):
                by_key[match.key].append(match)
    for mask in masks:
        if mask.key not in by_key:  # in `{id}_{class}`, either may hold the underscore
            mask = _match(tree, mask.path, tree.name(mask.path), patterns.masks[mask.place], mask.place, True) or mask
        if len(fits := _images_of(tree, mask, by_key.get(mask.key, []))) == 1:
            pairing.masks.setdefault(fits[0], []).append(mask)
        else:
            pairing.unpaired[mask.path] = fits
    return pairing


def _match(tree: Tree, path: Path, name: str, pattern: str, place: int, shortest: bool = False) -> Match | None:
    expression, fields, _ = _compiled(pattern, shortest)
    if not (found := expression.fullmatch(name)):
        return None
    values = dict(pairs := list(zip(fields, found.groups(), strict=True)))
    split = split_named(values["split"], among_others=True) if "split" in values else tree.split_of(path)
    if "split" in values and not split:
        return None
    ids = tuple(value for name, value in pairs if name == "id")
    return Match(path, place, ids, split, values.get("class"), values.get("group"))


def _images_of(tree: Tree, mask: Match, namesakes: list[Match]) -> list[Path]:
    """A name isn't enough: `test/1.png` is no mask of `train/1.jpg`."""

    def closeness(image: Match) -> tuple[int, ...]:
        near = shared_length(image.path.parts[:-1], mask.path.parts)
        return not tree.excludes(image.path), image.place == mask.place, image.ids == mask.ids, near, -image.place

    fits = [
        image
        for image in namesakes
        if all(None in two or two[0] == two[1] for two in ((image.split, mask.split), (image.group, mask.group)))
    ]
    closest = max(map(closeness, fits)) if len(fits) > 1 else None
    return list(dict.fromkeys(image.path for image in fits if closest is None or closeness(image) == closest))
