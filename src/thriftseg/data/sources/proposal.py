"""Proposes `data.images` and `data.masks` where the settings don't give them, or shows the readings that compete."""

import re
from collections import Counter, defaultdict
from itertools import combinations, islice
from pathlib import Path

import numpy as np

from thriftseg.data.masks import read_stored_mask
from thriftseg.data.sources.likeness import literal, patterns_for
from thriftseg.data.sources.names import POOL_WORDS, shared_length, tokens
from thriftseg.data.sources.patterns import WILDCARD, Pairing, Patterns, given_patterns, pair
from thriftseg.data.sources.roles import folder_role, is_named_as_mask
from thriftseg.data.sources.tree import Tree
from thriftseg.data.tiff import pages_of
from thriftseg.errors import ThriftsegError

_MOST_RULES, _TRIED_MASKS, _EXAMPLES, _PARTNERS, _MOST_NAMESAKES = 32, 24, 5, 4, 2000
_MOST_OVERLAP = 0.1
"""Of the smaller one's area, between two masks that mark different things."""


class Proposer:
    def __init__(self, tree: Tree, images: list[Path], masks: list[Path]) -> None:
        self.tree, self.images, self.masks = tree, images, masks
        self.given = given_patterns(tree)
        self._by_token, self._taken = defaultdict(list), list[Patterns]()
        for image in images if masks else ():
            for token in set(tokens(tree.name(image))):
                self._by_token[token].append(image)

    def propose(self) -> Patterns:
        """Takes the rule that pairs the most, and goes on with the rest."""
        rules, left, orphans = self._taken, self.masks, set[Path]()
        while left and len(rules) < _MOST_RULES and (rule := self._best_rule(left, orphans)):
            found = pair(self.tree, self.images + left, rule)
            paired = found.paired()
            if rules and len(paired) < 2 and not any(is_named_as_mask(self.tree, mask) for mask in paired):
                break  # a stray picture that happens to share a number
            rules.append(rule)
            left, orphans = [mask for mask in left if mask not in paired], orphans | found.unpaired.keys()
        images, masks = (tuple(text for rule in rules for text in rule[side]) for side in (0, 1))
        patterns = Patterns(self.given.images or images, self.given.masks or masks)
        if not self.given.masks:
            patterns = self._merged(patterns, pair(self.tree, self.images + self.masks, patterns))
        return self._with_pool(patterns)

    def _partners(self, mask: Path) -> list[Path]:
        """The images whose names share the rarest parts with the mask's."""
        weights, split = defaultdict[Path, float](float), self.tree.split_of(mask)
        for token in set(tokens(self.tree.name(mask))):
            for image in (sharing := self._by_token.get(token, []))[:_MOST_NAMESAKES]:
                if not split or self.tree.split_of(image) in (split, None):
                    weights[image] += 1 / len(sharing)
        return sorted(weights, key=lambda image: (-round(weights[image], 9), len(str(image)), image))[:_PARTNERS]

    def _best_rule(self, masks: list[Path], orphans: set[Path]) -> Patterns | None:
        """An earlier rule has matched the `orphans`, so only another name for a mask can still pair them."""
        masks = [mask for mask in masks if mask not in orphans] or masks
        partners = {mask: self._partners(mask) for mask in masks[:: len(masks) // _TRIED_MASKS + 1]}
        examples = [mask for mask in partners if partners[mask]]
        examples = examples[:: len(examples) // (_EXAMPLES + 1) + 1]
        images = list(dict.fromkeys(image for each in partners.values() for image in each))
        tried: dict[Patterns, dict[Path, Path]] = {}
        for loose in (False, True)[: 1 + (masks[0] not in orphans)]:
            for rule in self._rules([(image, mask) for mask in examples for image in partners[mask]], loose):
                found = pair(self.tree, [*images, *partners], rule)
                takes_images = not found.unpaired.keys() | found.paired() <= partners.keys()
                if not takes_images and (masks[0] not in orphans or self._may_retry(rule)):
                    tried[rule] = {mask: image for mask, image in found.paired().items() if image not in partners}
            if 2 * max(map(len, tried.values()), default=0) >= len(partners):
                break

        def merit(rule: Patterns) -> tuple[int, ...]:
            labelled = len(set(tried[rule].values()))
            is_sure = _takes_whole_name(rule) and not _plainness(rule)[0]
            is_pool = self._is_pool(tried[rule])
            return labelled * (1 + is_sure), len(tried[rule]) * (labelled > 1), not is_pool, *_plainness(rule)

        if not any(tried.values()):
            return None
        best = max(tried, key=merit)
        for rule, paired in tried.items():
            is_rival = rule.masks == best.masks and paired.keys() == tried[best].keys() and not self._is_pool(paired)
            if is_rival and _plainness(rule)[0] == _plainness(best)[0] and not paired.items() & tried[best].items():
                mask = next(iter(paired))
                one, other = (self.tree.name(each[mask]) for each in (tried[best], paired))
                self._refuse(f"{self.tree.name(mask)} could be the mask of {one} or of {other}", [best, rule])
        return best

    def _may_retry(self, rule: Patterns) -> bool:
        return _takes_whole_name(rule) and any(rule.images == earlier.images for earlier in self._taken)

    def _rules(self, pairs: list[tuple[Path, Path]], loose: bool) -> list[Patterns]:
        """With what the settings give in the place of what the names suggest."""
        rules = [rule for image, mask in pairs for rule in patterns_for(self.tree, image, mask, loose=loose)]
        rules = [rule for rule in rules if "{id}" in rule.masks[0] or len(self.masks) == 1 == len(self.images)]
        if "{group}" in str(self.given):
            rules += [Patterns(*((texts[0].replace("{id}", "{group}", 1),) for texts in rule)) for rule in rules]
        given = self.given
        return list(dict.fromkeys(Patterns(given.images or images, given.masks or masks) for images, masks in rules))

    def _is_pool(self, paired: dict[Path, Path]) -> bool:
        return all(folder_role(self.tree, image) & POOL_WORDS for image in paired.values())

    def _merged(self, patterns: Patterns, found: Pairing) -> Patterns:
        """Several masks of one image are its classes or its objects, unless they mark the same pixels."""
        if not (several := {image: masks for image, masks in found.masks.items() if len(masks) > 1}):
            return patterns
        places = sorted({mask.place for masks in several.values() for mask in masks})
        starred = _starred([patterns.masks[place] for place in places])
        others = [place for place in range(len(patterns.masks)) if place not in places]
        images = self.given.images or tuple(patterns.images[n] for n in (places[0], *others, *places[1:]))
        as_objects = Patterns(images, (starred, *(patterns.masks[place] for place in others)))
        as_classes = as_objects._replace(masks=(_with_class(starred), *as_objects.masks[1:]))
        image, masks = max(several.items(), key=lambda item: len(item[1]))
        names = " and ".join(self.tree.name(mask.path) for mask in masks[:3])
        doubt = f"{self.tree.name(image)} has {len(masks)} masks, {names}"
        if not starred or any(_overlap([mask.path for mask in each[:4]]) for each in list(several.values())[:8]):
            alone = [rule for mask in masks[:3] for rule in islice(patterns_for(self.tree, image, mask.path), 1)]
            self._refuse(f"{doubt}, and they may be rival labellings", [*alone, *[as_classes] * bool(starred)])
        labelled = pair(self.tree, self.images + self.masks, as_classes).masks.values()
        labels = [frozenset(mask.label for mask in each if mask.label) for each in labelled]
        counts = Counter(label for each in labels for label in each)
        if counts.total() < sum(map(len, several.values())) or 2 * len(counts) > counts.total():
            return as_objects
        if "/" in as_classes.masks[0].partition("{class}")[2] or len({re.sub(r"\d+", "", c) for c in counts}) > 1:
            return as_classes
        if len(set(labels)) == 1:
            self._refuse(f"{doubt}, whose numbers may be classes or objects", [as_classes, as_objects])
        return as_objects

    def _with_pool(self, patterns: Patterns) -> Patterns:
        """Adds a pattern for each kind of folder whose images no rule covers."""
        known, folders = pair(self.tree, self.images, patterns).images, defaultdict(set)
        for image in (image for image in self.images if image not in known and not self.given.images):
            parts = literal(self.tree.name(image)).split("/")[:-1]
            depth = self.tree.shared_depth + 1
            folders["/".join([*parts[:depth], *"*" * len(parts[depth:]), "{id}.*"])].add("/".join([*parts, "{id}.*"]))
        added: list[str] = []
        for general, exact in folders.items():
            takes_masks = pair(self.tree, self.masks, Patterns((general,), patterns.masks)).images
            added += sorted(exact) if len(exact) == 1 or takes_masks else [general]
        # A mask looks first among the images whose pattern has the same place as its own.
        images, count = (*patterns.images, *added), len(patterns.masks)
        rest = dict.fromkeys(text for text in images[count:] if text not in images[:count])
        return patterns._replace(images=images[:1] if len(set(images)) == 1 else (*images[:count], *rest))

    def _refuse(self, cause: str, readings: list[Patterns]) -> None:
        raise ThriftsegError(f"{self.tree.root}: {cause}. {offer(readings)}")


def offer(readings: list[Patterns]) -> str:
    lines = "".join(f"\n    {reading}" for reading in dict.fromkeys(readings))
    return f"Say which file is which with data.images and data.masks, or leave files out with data.exclude:{lines}"


def _takes_whole_name(rule: Patterns) -> bool:
    return Path(rule.images[0]).stem == "{id}"


def _plainness(rule: Patterns) -> tuple[int, int]:
    """Few stars, other than for an image's suffix, and then little fixed text."""
    text = "".join((*rule.images, *rule.masks))
    return rule.images[0].endswith(".*") - text.count("*"), -len(WILDCARD.sub("", text))


def _starred(patterns: list[str]) -> str:
    """One pattern, with a star where their folders or names differ; empty if stars can't join them."""
    paths = [pattern.split("/") for pattern in patterns]
    names = [_starred_name(own) for own in zip(*paths, strict=True)] if len(set(map(len, paths))) == 1 else [""]
    return joined if all(names) and "*" in (joined := "/".join(names)) else ""


def _starred_name(names: tuple[str, ...]) -> str:
    if len(set(names)) == 1:
        return names[0]
    parts = [re.findall(r"\{\w+\}|[^\W_]+|.", name) for name in names]
    start = min(shared_length(parts[0], each) for each in parts)
    end = min(shared_length(parts[0][start:][::-1], each[start:][::-1]) for each in parts)
    if any("{" in "".join(each[start : len(each) - end]) for each in parts):
        return ""
    return re.sub(r"\*+", "*", "".join([*parts[0][:start], "*", *parts[0][len(parts[0]) - end :]]))


def _with_class(starred: str) -> str:
    """A folder names a class before a file's name does."""
    folders, slash, name = starred.rpartition("/")
    if "*" in folders:
        return "{class}".join(folders.rsplit("*", 1)) + slash + name
    return "{class}".join(starred.rsplit("*", 1))


def _overlap(files: list[Path]) -> bool:
    def marked(file: Path) -> np.ndarray:
        mask = read_stored_mask(pages_of(file)[0])
        values, which = np.unique(mask.pixels, return_inverse=True)
        return (mask.codes(values) & 0xFFFFFF > (127 if mask.lossy else 0))[which].reshape(mask.pixels.shape)

    return any(
        one.shape != other.shape or np.sum(one & other) > _MOST_OVERLAP * min(one.sum(), other.sum())
        for one, other in combinations(map(marked, files), 2)
    )
