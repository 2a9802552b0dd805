"""Places the labelled images and the pool, given what the source, splits.csv and the images' kinship say."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from thriftseg.data.checking.survey import Surveyed, classes_in
from thriftseg.data.splitting.groups import Kinship
from thriftseg.data.splitting.splits_file import row_for
from thriftseg.data.splitting.stratify import Group, stratify
from thriftseg.formats.splits import SPLITS, Place, Row, Split
from thriftseg.settings.data import DataSettings

HELD_OUT: tuple[Split, ...] = ("test", "val")
HELD_OUT_PERCENT = 15
MOST_FOLDED = 300
"""With more labelled images, val and test are large enough to judge on, and training hardly misses them."""
_MOST_CARVED = 500
"""From a given train split: more validation images than this cost time and labels, and decide nothing."""


class Placement:
    """Images are known by their position in the survey."""

    def __init__(self, items: Sequence[Surveyed], rows: dict[int, Row], settings: DataSettings) -> None:
        self.items, self.rows, self.settings = items, rows, settings
        self.kinship = Kinship.of(items, settings.group_by)
        self.labelled = [n for n, item in enumerate(items) if item.sample.mask]
        self.pool = [n for n, item in enumerate(items) if not item.sample.mask]
        self.places: dict[int, Place] = {}
        self.edited: set[int] = set()
        """Images that a hand edit has placed."""
        self.copy_of: dict[int, int] = {}
        """Labelled images that left their split, with the copy that stays."""
        self.reasons: dict[int, str] = {}
        """Why an image is in no split, unless splits.csv says so."""
        given = {items[n].sample.split for n in self.labelled}
        self.carved = [split for split in HELD_OUT if split not in given]
        self._place_labelled()
        self._place_pool()

    def members(self, among: Sequence[int], *splits: Place) -> list[int]:
        return [n for n in among if self.places.get(n) in splits]

    def _name(self, n: int) -> str:
        return self.items[n].sample.name

    def _place_labelled(self) -> None:
        self._recall(self.labelled)
        self.is_folded = self._suits_folds()
        if self.is_folded:
            self.places |= {n: "train" for n in self.labelled if n not in self.places}
            self.carved, self.test_is_kept = [], False
            return
        if len(self.carved) == len(HELD_OUT) and not any(self._drawn(n) in HELD_OUT for n in self.labelled):
            for n in set(self.members(self.labelled, "train")) - self.edited:  # they were cross-validated so far
                del self.places[n]
        new = [n for n in self.labelled if n not in self.places]
        self.places |= {n: split for n in new if (split := self.items[n].sample.split)}
        self._remove_copies()
        unsettled = {n for n in new if self.places.get(n) in (None, "train")}
        for n in unsettled:
            self.places.pop(n, None)
        members = [n for n in self.labelled if self.places.get(n, "train") in SPLITS]
        given = Counter(self.items[n].sample.split for n in members)
        target = max(1, round((given[None] + given["train"]) * HELD_OUT_PERCENT / 100))
        target = min(target, _MOST_CARVED) if given["train"] else target
        groups = self.kinship.groups(members)
        full = [group for group in groups if not all(self.items[n].sparse for n in group)]
        if len(HELD_OUT) <= len(full) < len(groups):  # only full masks give an mIoU, so scribbles are for training
            target = min(target, max(1, sum(map(len, full)) // 3))
            unplaced = (group for group in groups if not any(n in self.places for n in group))
            self.places |= {n: "train" for group in unplaced if all(self.items[n].sparse for n in group) for n in group}
        hard = [group for group in groups if all(self.items[n].picked and n not in self.places for n in group)]
        if len(groups) - len(hard) >= len(SPLITS):
            self.places |= {n: "train" for group in hard for n in group}
        self.test_is_kept = not self.settings.grow_test and any(
            self.rows[n].content for n in self.members(self.labelled, "test") if n not in new
        )
        dealt = [split for split in self.carved if split != "test" or not self.test_is_kept]
        self._deal(groups, dict.fromkeys(dealt, target))
        self._remove_copies()
        self._open_gaps({n for n in unsettled if not self.items[n].sample.split})

    def _suits_folds(self) -> bool:
        members = [n for n in self.labelled if self.places.get(n, "train") == "train"]
        full = sum(not self.items[n].sparse for n in members)
        return (
            self.settings.folds is not None
            and self.settings.train_images == "all"
            and len(self.carved) == len(HELD_OUT)
            and not self.members(self.labelled, *HELD_OUT)
            and (full or len(members)) <= MOST_FOLDED
            and len(self.kinship.groups(members)) >= len(SPLITS)
        )

    def _drawn(self, n: int) -> Place | None:
        return self.rows[n].drawn if n in self.rows else None

    def _place_pool(self) -> None:
        kinship, held_out = self.kinship, self.members(self.labelled, *HELD_OUT)
        labelled_digests = {kinship.digests[n]: n for n in self.members(self.labelled, *SPLITS)}
        held_out_groups = {kinship.group_names[n] for n in held_out} - {None}
        near = kinship.near(held_out)
        for n in self.pool:
            if kinship.digests[n] in labelled_digests:
                reason = f"a copy of {self._name(labelled_digests[kinship.digests[n]])}, which is labelled"
            elif n in near:
                reason = f"a near-duplicate of {self._name(near[n])}, which is in {self.places[near[n]]}"
            elif kinship.group_names[n] in held_out_groups:
                reason = f"its group, {kinship.group_names[n]}, has images in val or test"
            elif self.items[n].sample.split in HELD_OUT:
                reason = f"it has no mask, and the data gives it to {self.items[n].sample.split}"
            else:
                continue
            self.places[n], self.reasons[n] = "overlap", reason
        members = [n for n in self.pool if n not in self.places]
        # A pool that is all one field or video must still be split.
        by_name = len({kinship.group_names[n] or n for n in members}) >= len(SPLITS)
        self._recall(members, by_name=by_name)
        members = [n for n in members if self.places.get(n) != "none"]
        target = len(members) * HELD_OUT_PERCENT // 100
        self._deal(kinship.groups(members, by_name=by_name), dict.fromkeys(HELD_OUT, target))
        stays = {kinship.digests[n]: n for split in SPLITS for n in self.members(members, split)}
        for n in members:
            if self.places[n] != self.places[copy := stays[kinship.digests[n]]]:
                self.places[n], self.reasons[n] = "overlap", f"a copy of {self._name(copy)}"

    def _recall(self, members: list[int], *, by_name: bool = True) -> None:
        """Puts images where splits.csv has them, unless a hand edit or new content would leak."""
        fallback: dict[int, Place | None] = {}
        for n in members:
            row, sample = self.rows.get(n), self.items[n].sample
            if not row or row.split in (None, "overlap"):
                continue
            assert row.split
            self.places[n] = row.split
            if row.split != row.drawn:
                self.edited.add(n)
                fallback[n] = None if row.drawn == "overlap" else row.drawn or sample.split
            elif row.split != sample.split and row.content != row_for(self.items[n]).content:
                fallback[n] = None
        if not fallback:
            return
        given = {n: split for n in members if n not in self.places and (split := self.items[n].sample.split)}
        before = given | self.places | fallback
        linked = defaultdict(list)
        placed = [n for n in members if (self.places.get(n) or given.get(n)) in SPLITS]
        for one, other in self.kinship.bound_pairs(placed, by_name=by_name) + self.kinship.alike:
            linked[one].append(other)
            linked[other].append(one)

        def leaks(n: int, other: int) -> bool:
            now = {self.places[n], self.places.get(other) or given.get(other)}
            was_apart = before[n] in SPLITS and before.get(other) in SPLITS and before[n] != before[other]
            return other in before and len(now.intersection(SPLITS)) == 2 and not was_apart

        doubtful = list(fallback)
        while doubtful:
            n = doubtful.pop()
            if n in fallback and any(leaks(n, other) for other in linked[n]):
                self.edited.discard(n)
                del self.places[n]
                if place := fallback.pop(n):
                    self.places[n] = place
                doubtful += linked[n]

    def _remove_copies(self) -> None:
        """Test wins over val, and val over train."""
        holders: dict[str, dict[Split, int]] = defaultdict(dict)
        for split in (*HELD_OUT, SPLITS[0]):
            for n in self.members(self.labelled, split):
                copies = holders[self.kinship.digests[n]]
                rivals = {rival for rival in copies if rival != split} - (
                    {"test"} if self.settings.keep_overlap else set()
                )
                if rivals:
                    self.places[n], self.copy_of[n] = "overlap", copies[min(rivals)]
                    self.reasons[n] = f"a copy of {self._name(self.copy_of[n])}, which is in {min(rivals)}"
                else:
                    copies.setdefault(split, n)

    def _deal(self, groups: list[list[int]], targets: dict[Split, int]) -> None:
        parts: list[tuple[list[int], Split | None]] = []
        for group in groups:
            homes = Counter(self.places[n] for n in group if n in self.places)
            if not homes:
                parts.append((group, None))
                continue
            closed = any(home in HELD_OUT and home not in targets for home in homes)
            for n in group:
                if n not in self.places and closed:  # a split that is given or kept takes no more
                    self.reasons[n] = (
                        f"it belongs with {self._name(self.members(group, *HELD_OUT)[0])}, which is held out"
                    )
                    self.places[n] = "train" if self.items[n].sample.split else "none"
                self.places.setdefault(n, homes.most_common(1)[0][0])
            parts += [(part, split) for split in SPLITS if (part := self.members(group, split))]
        dealt = stratify([self._as_group(*part) for part in parts], targets, self.settings.seed)
        for (part, _), split in zip(parts, dealt, strict=True):
            self.places |= dict.fromkeys(part, split)

    def _as_group(self, part: list[int], split: Split | None) -> Group:
        classes = frozenset(classes_in(self.items[n] for n in part))
        return Group(self.items[part[0]].sample.name, len(part), classes, split)

    def _open_gaps(self, new: set[int]) -> None:
        """Leaves out new images that resemble another split's, as where a long video had to be cut.

        With a fixed camera every image resembles the rest. No gap helps then, and the likeness is reported instead.
        """
        gaps: dict[int, int] = {}
        for rank, split in enumerate(SPLITS if new else ()):
            sources = self.members(self.labelled, split)
            settled = [n for n in sources if n not in new]
            for among, giving_way in ((sources, SPLITS[:rank]), (settled, SPLITS[rank + 1 :])):
                near = self.kinship.near(among)
                gaps |= {n: near[n] for n in self.members(list(near), *giving_way) if n in new}
        sizes, losses = Counter(self.places[n] for n in self.labelled), Counter(self.places[n] for n in gaps)
        if 2 * losses["train"] <= sizes["train"] and all(lost < sizes[split] for split, lost in losses.items()):
            self.reasons |= {
                n: f"a near-duplicate of {self._name(other)}, in another split" for n, other in gaps.items()
            }
            self.places |= dict.fromkeys(gaps, "none")
