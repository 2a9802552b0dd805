"""Which images belong together: copies, near-duplicates, and the user's fields, patients or videos."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from scipy.cluster.hierarchy import DisjointSet

from thriftseg.data.checking.survey import Surveyed
from thriftseg.data.sources.names import subject_of
from thriftseg.data.splitting.near_duplicates import NearDuplicates
from thriftseg.data.tiff import file_and_page
from thriftseg.errors import ThriftsegError

_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-f]{32}")
"""Roboflow's augmented copies of a photo, which may be flipped or turned, share the first part of its name."""
_LARGEST_GROUP, _LARGEST_PIECE = 0.7, 0.15


@dataclass(frozen=True)
class Kinship:
    """Images are known by their position in the survey."""

    digests: list[str]
    near_duplicates: NearDuplicates
    group_names: list[str | None]
    alike: list[tuple[int, int]]
    """The most alike first."""

    @classmethod
    def of(cls, items: Sequence[Surveyed], group_by: str | None) -> "Kinship":
        digests = [item.digest for item in items]
        originals = [match and match[1] for match in (_ROBOFLOW_COPY.match(item.sample.image.name) for item in items)]
        near_duplicates = NearDuplicates([item.signature for item in items])
        alike = _chains(digests) + _chains(originals) + near_duplicates.pairs()
        return cls(digests, near_duplicates, _group_names(items, group_by), list(dict.fromkeys(alike)))

    @cached_property
    def neighbours(self) -> dict[int, list[int]]:
        neighbours = defaultdict(list)
        for one, other in self.alike:
            neighbours[one].append(other)
            neighbours[other].append(one)
        return dict(neighbours)

    def near(self, sources: Iterable[int]) -> dict[int, int]:
        """Every other image that is a near-duplicate of one of the sources, with that source.

        `alike` holds only each image's closest few, so the search spreads while images match the source itself.
        """
        known = dict.fromkeys(sources)
        found: dict[int, int] = {}
        matches = [(image, source) for source in known for image in self.neighbours.get(source, ())]
        while fresh := {image: source for image, source in matches if image not in found and image not in known}:
            found |= fresh
            trials = dict.fromkeys((far, source) for image, source in fresh.items() for far in self.neighbours[image])
            matches = [
                (far, source)
                for far, source in trials
                if far not in found and far not in known and self.near_duplicates.are_alike(far, source)
            ]
        return found

    def bound_pairs(self, members: Sequence[int], *, by_name: bool = True) -> list[tuple[int, int]]:
        """Links that join the copies among the members and, with `by_name`, their named groups."""
        keys: list[Sequence[str | None]] = [self.digests, self.group_names] if by_name else [self.digests]
        chains = (_chains([key[member] for member in members]) for key in keys)
        return [(members[one], members[other]) for chain in chains for one, other in chain]

    def clusters(self, members: Sequence[int]) -> list[list[int]]:
        """The members joined by copies, near-duplicates and named groups, with no link cut."""
        return self._joined(members, True, limit=len(members))

    def groups(self, members: Sequence[int], *, by_name: bool = True) -> list[list[int]]:
        """Near-duplicates join one group. If that leaves nothing to split, as in one video, the weakest links go."""
        groups = self._joined(members, by_name, limit=len(members))
        if len(groups) < 3 or max(map(len, groups)) > _LARGEST_GROUP * len(members):
            return self._joined(members, by_name, limit=int(_LARGEST_PIECE * len(members)))
        return groups

    def _joined(self, members: Sequence[int], by_name: bool, limit: int) -> list[list[int]]:
        sets = DisjointSet(members)
        for one, other in self.bound_pairs(members, by_name=by_name):
            sets.merge(one, other)
        for one, other in self.alike:
            if one in sets and other in sets and sets.subset_size(one) + sets.subset_size(other) <= limit:
                sets.merge(one, other)
        return sorted(sorted(group) for group in sets.subsets())


def _chains(keys: Sequence[str | None]) -> list[tuple[int, int]]:
    """Each position with the one before it that has the same key."""
    last: dict[str, int] = {}
    pairs = []
    for position, key in enumerate(keys):
        if key is not None:
            if key in last:
                pairs.append((last[key], position))
            last[key] = position
    return pairs


def folder_of(item: Surveyed) -> str | None:
    return subject_of(PurePosixPath(item.sample.name).parent.parts) or None


def _group_names(items: Sequence[Surveyed], group_by: str | None) -> list[str | None]:
    if group_by is None:
        stacks = [
            str(file) if page is not None else None for file, page in (file_and_page(i.sample.image) for i in items)
        ]
        # Fewer stacks can't fill the splits; their pages are then parted as a video's frames are.
        is_enough = len({stack or n for n, stack in enumerate(stacks) if items[n].sample.mask}) >= 3
        return [item.sample.group or (stack if is_enough else None) for item, stack in zip(items, stacks, strict=True)]
    if group_by == "folder":
        names = list(map(folder_of, items))
    else:
        pattern = re.compile(group_by)
        matches = (pattern.search(item.sample.image.name) for item in items)
        names = [match[min(pattern.groups, 1)] or None if match else None for match in matches]
    if items and not any(names):
        lack = "no image lies in a folder of its own field, patient or video" if group_by == "folder" else "no match"
        raise ThriftsegError(f"data.group_by: {group_by} finds no groups ({lack}, as in {items[0].sample.name})")
    return names
