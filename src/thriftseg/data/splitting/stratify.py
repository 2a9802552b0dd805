"""Deals groups of images to train, val and test."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from thriftseg.formats.splits import Split


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    size: int
    classes: frozenset[int]
    split: Split | None = None
    """Set if the group has its place already."""


def stratify(groups: Sequence[Group], targets: dict[Split, int], seed: int) -> list[Split]:
    """A split for each group. `targets` says how many images test and val should have; train takes the rest."""
    table = _Table(groups, seed)
    table.spread_rare_classes(targets)
    for split, target in targets.items():
        table.fill(split, target)
    for split, target in targets.items():
        table.top_up(split, target)
    return [table.placed.get(number, "train") for number in range(len(groups))]


class _Table:
    def __init__(self, groups: Sequence[Group], seed: int) -> None:
        self.groups = groups
        self.placed: dict[int, Split] = {}
        self.sizes: Counter[Split] = Counter()
        self.classes: dict[Split, set[int]] = {"train": set(), "val": set(), "test": set()}
        self.shuffled = sorted(range(len(groups)), key=lambda number: lot(seed, groups[number].name))
        for number, group in enumerate(groups):
            if group.split:
                self.place(number, group.split)

    def place(self, number: int, split: Split) -> None:
        self.placed[number] = split
        self.sizes[split] += self.groups[number].size
        self.classes[split] |= self.groups[number].classes

    def free(self) -> list[int]:
        return [number for number in self.shuffled if number not in self.placed]

    def spread_rare_classes(self, targets: dict[Split, int]) -> None:
        """Rarest class first, and train first: a class that isn't learnt isn't worth scoring."""
        frequency = Counter(label for group in self.groups for label in group.classes)
        splits: list[Split] = ["train", *targets]
        for label in sorted(frequency, key=lambda label: (frequency[label], label)):
            for split in splits:
                if label in self.classes[split]:
                    continue
                free = self.free()
                holders = [number for number in free if label in self.groups[number].classes]
                if split != "train":
                    room = targets[split] - self.sizes[split]
                    holders = [number for number in holders if self.groups[number].size <= room]
                    holders.sort(key=lambda number: -len(self.groups[number].classes - self.classes[split]))
                elif len(free) <= sum(not self.sizes[held_out] for held_out in targets):
                    continue
                elif holders and self.groups[largest := max(holders, key=self._size)].size > max(
                    targets.values() or [0]
                ):
                    holders = [largest]  # it fits nowhere else, and the small ones are needed there
                if holders:
                    self.place(holders[0], split)

    def fill(self, split: Split, target: int) -> None:
        for number in self.free():
            if self.sizes[split] + self.groups[number].size <= target:
                self.place(number, split)

    def top_up(self, split: Split, target: int) -> None:
        """Where the groups are too large to fit, overshooting beats a split that is nearly empty."""
        free = self.free()
        if 2 * self.sizes[split] >= target or len(free) <= (0 if self.sizes["train"] else 1):
            return
        smallest = min(free, key=self._size)
        left_for_train = self.sizes["train"] + sum(map(self._size, free)) - self._size(smallest)
        if not self.sizes[split] or left_for_train > 2 * self._size(smallest):
            self.place(smallest, split)

    def _size(self, number: int) -> int:
        return self.groups[number].size


def lot(seed: int, name: str) -> bytes:
    return hashlib.sha256(f"{seed}/{name}".encode(errors="replace")).digest()
