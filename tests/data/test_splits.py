import csv
import hashlib
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.drawn_data import photo
from thriftseg.data.catalog import Catalog, Sample
from thriftseg.data.checking.survey import Survey, Surveyed
from thriftseg.data.splitting.near_duplicates import near_duplicates, signature
from thriftseg.data.splitting.splits import assign_splits
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.splits import SPLITS
from thriftseg.settings.data import DataSettings


@cache
def facts(scene, pan):
    pixels = np.ascontiguousarray(photo(scene, 48, 64 + (400 if scene < 10 else 8))[:, pan : pan + 64])
    return hashlib.sha256(pixels).hexdigest(), signature(pixels)


def image(name, scene, split=None, classes=(1, 1, 0), pan=0):
    """Images of one scene are copies, or near-duplicates if `pan` differs a little. No classes: unlabelled."""
    digest, mark = facts(scene, pan)
    sample = Sample(f"{name}.jpg", Path(f"{name}.jpg"), np.zeros if classes else None, None, split)
    return Surveyed(sample, digest, 48, 64, mark, classes)


def distinct(count, first=100, **details):
    return [image(f"{n:06}", n, **details) for n in range(first, first + count)]


def split(items, kept=None, source="data", folds=None, **settings):
    catalog = Catalog("test", [LabelClass(name=name, colour=(0, 0, 0)) for name in "abc"], [])
    items = sorted(items, key=lambda item: (item.sample.name, item.sample.split or ""))
    return assign_splits(
        Survey(catalog, items, [], np.zeros(3)), DataSettings(source=source, folds=folds, **settings), kept
    )


def places(splits):
    parts = [*splits.labelled.items(), *splits.pool.items()]
    return {item.sample.name.removesuffix(".jpg"): name for name, items in parts for item in items}


def sizes(part):
    return [len(part[name]) for name in SPLITS]


def edit(kept, changes, delimiter=","):
    rows = list(csv.reader(kept.read_text("utf-8-sig").replace(";", ",").splitlines()))
    for row in rows:
        row[1] = changes.get(row[0].removesuffix(".jpg"), row[1])
    with kept.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


@given(st.integers(0, 150), st.integers(0, 5))
def test_the_pool_is_split_70_15_15(count, seed):
    held_out = count * 15 // 100
    pool = split(distinct(3) + distinct(count, 200, classes=()), seed=seed).pool
    assert sizes(pool) == [count - 2 * held_out, held_out, held_out]


@given(
    st.lists(st.tuples(st.integers(20, 30), st.integers(0, 2), st.sampled_from([None, *SPLITS, "pool"])), max_size=25)
)
def test_no_content_is_in_two_places_and_a_second_run_changes_nothing(tmp_path_factory, extras):
    items = distinct(8) + [
        image(f"x{n}", scene, None if role == "pool" else role, () if role == "pool" else (1, 1, 0), pan)
        for n, (scene, pan, role) in enumerate(extras)
    ]
    kept = tmp_path_factory.mktemp("study") / "splits.csv"
    splits = split(items, kept)
    parts = [{item.digest for item in items} for items in (*splits.labelled.values(), *splits.pool.values())]
    assert sum(map(len, parts)) == len(set().union(*parts))
    assert {item.digest for item in items if item.sample.split == "test"} <= parts[2]
    written = kept.stat().st_mtime_ns, kept.read_bytes()
    assert places(split(items, kept)) == places(splits)
    assert (kept.stat().st_mtime_ns, kept.read_bytes()) == written


@given(st.integers(0, 1000))
def test_bursts_stay_together_and_rare_classes_reach_every_split(seed):
    bursts = [image(f"{pan}-{scene}", scene, pan=pan) for scene in range(20, 28) for pan in range(3)]
    where = places(split(bursts + distinct(30) + distinct(3, 200, classes=(1, 0, 1)), seed=seed))
    assert all(len({where[f"{pan}-{scene}"] for pan in range(3)}) == 1 for scene in range(20, 28))
    assert {where[f"{n:06}"] for n in range(200, 203)} == set(SPLITS)


def test_one_long_video_is_cut_with_gaps():
    where = places(split([image(f"{n:03}", 0, pan=2 * n) for n in range(200)]))
    assert set(where.values()) == set(SPLITS)
    assert len(where) > 150
    assert all(where[a] == where[b] for a in where for b in where if abs(int(a) - int(b)) <= 2)


def test_a_fixed_camera_is_split_with_a_warning():
    splits = split([replace(image(f"{n:03}", 20), digest=f"{n:02}" * 32) for n in range(40)])
    assert sizes(splits.labelled) == [28, 6, 6]
    assert any("near-duplicate" in note for note in splits.notes)


def test_test_wins_over_val_over_train_and_the_pool_keeps_clear():
    items = [
        *distinct(5, split="train"),
        *(image(f"a-{name}", 20, name) for name in SPLITS),
        *(image(f"b-{name}", 21, name) for name in SPLITS[:2]),
        image("near", 21, "train", pan=1),
        image("pool-copy", 100, classes=()),
        image("pool-near", 20, classes=(), pan=2),
        image("pool-fine", 101, classes=(), pan=2),
    ]
    splits = split(items)
    kept = {"a-test": "test", "b-val": "val", "near": "train", "pool-fine": "train"}
    assert {name: place for name, place in places(splits).items() if not name.isdigit()} == kept
    assert [problem.file for problem in splits.problems if "near-duplicate" in problem.message] == ["near.jpg"]
    overlapping = split(items, keep_overlap=True)
    assert set(places(overlapping)) - set(places(splits)) == {"a-val"}
    assert any("inflated" in note for note in overlapping.notes)


@pytest.mark.parametrize(("group_by", "name"), [("folder", "{kind}/field{field}/{n}"), (r"f(\d+)_", "f{field}_{n}")])
def test_groups_stay_together_and_out_of_the_pool(group_by, name):
    fields = {name.format(kind="images", field=n % 8, n=n): n for n in range(100, 140)}
    pool = {name.format(kind="unlabelled", field=n % 8, n=n): n for n in range(140, 180)}
    items = [image(key, n) for key, n in fields.items()] + [image(key, n, classes=()) for key, n in pool.items()]
    where = places(split(items, group_by=group_by))
    homes = {(n % 8, where[key]) for key, n in fields.items()}
    assert len(homes) == 8
    assert {n % 8 for key, n in pool.items() if key in where} == {field for field, home in homes if home == "train"}


@pytest.mark.parametrize(("group_by", "complaint"), [("x", "no groups"), ("^0", "nothing is left")])
def test_a_useless_group_by_is_an_error(group_by, complaint):
    with pytest.raises(ThriftsegError, match=complaint):
        split(distinct(10), group_by=group_by)


@given(st.integers(0, 1000))
def test_adding_removing_or_changing_images_moves_no_other(tmp_path_factory, seed):
    kept, draw = tmp_path_factory.mktemp("study") / "splits.csv", random.Random(seed)
    items = distinct(30) + distinct(30, 200, classes=())
    before = places(split(items, kept))
    draw.shuffle(items)
    changed = replace(items[0], digest="0" * 64, class_pixels=items[0].class_pixels and (1, 0, 1))
    renamed = replace(items[1], sample=replace(items[1].sample, name="renamed.jpg"))
    after = places(split([changed, renamed, *items[4:], *distinct(draw.randrange(20), 300)], kept))
    assert after.pop("renamed") == before[items[1].sample.image.stem]
    assert all(after[name] == before[name] for name in before.keys() & after.keys())
    assert places(split(items, kept)) == before


def test_masks_have_no_say_in_the_pool():
    pool = distinct(40, 200, classes=())
    assert split(distinct(20) + pool).pool == split(distinct(17) + distinct(3, 117, classes=(0, 0, 1)) + pool).pool


def test_hand_edits_hold_unless_they_leak(tmp_path):
    kept = tmp_path / "splits.csv"
    kept.touch()
    items = [*distinct(20), image("=a", 20), image("b", 20, pan=1)]
    before = places(split(items, kept))
    assert "\n'=a.jpg," in kept.read_text()
    other = {"train": "test", "val": "test", "test": "train"}
    edit(kept, {"000100": other[before["000100"]].upper(), "000101": "none", "b": other[before["b"]]}, ";")
    expected = before | {"000100": other[before["000100"]]}
    del expected["000101"]
    for _ in range(2):
        splits = split(items, kept)
        assert places(splits) == expected
        assert [problem.message[:5] for problem in splits.problems] == ["b.jpg"]
    edit(kept, {"'=a": other[before["b"]]})
    assert places(split(items, kept))["b"] == other[before["b"]]


def test_a_typed_file_is_followed_and_a_misspelt_one_left_alone(tmp_path):
    kept = tmp_path / "splits.csv"
    kept.write_text("image,split\n000100,tset\n")
    with pytest.raises(ThriftsegError, match=r"line 2.*tset"):
        split(distinct(20), kept)
    assert kept.read_text() == "image,split\n000100,tset\n"
    kept.write_text("image,split\n000100,test\n000101.jpg,validation\nabsent,val\n")
    splits = split(distinct(20), kept)
    assert (places(splits)["000100"], places(splits)["000101"], sizes(splits.labelled)) == ("test", "val", [14, 3, 3])
    assert "absent" in splits.problems[0].message


def test_other_settings_or_data_get_their_own_draw_and_the_first_comes_back(tmp_path):
    kept, items = tmp_path / "splits.csv", distinct(40)
    split(items[:25], kept)
    first = places(split(items, kept))
    assert places(split(items, kept, seed=1)) == places(split(items, seed=1)) != first
    assert places(split(items, kept, group_by=r"^\d{5}")) == places(split(items, group_by=r"^\d{5}")) != first
    namesakes = [image(f"{n:06}", n + 500) for n in range(100, 130)]
    assert places(split(namesakes, kept, "other")) == places(split(namesakes))
    assert places(split(items, kept)) == places(split(items, kept, "moved")) == first != places(split(items))


def test_near_duplicates_are_found_among_thousands():
    scenes = range(1000, 2500)
    marks = [facts(scene, 0)[1] for scene in scenes] + [facts(scene, 1)[1] for scene in scenes[:100]]
    pairs = near_duplicates(marks)
    assert all(other - one == len(scenes) for one, other in pairs)
    assert len(pairs) >= 98


def test_new_labels_leave_the_test_set_as_it_is_unless_it_may_grow(tmp_path):
    kept = tmp_path / "splits.csv"
    first = split(distinct(20), kept).labelled["test"]
    twin = image("twin", int(first[0].sample.image.stem), pan=1)
    later = split([*distinct(60), twin], kept)
    assert later.labelled["test"] == first
    assert sizes(later.labelled) == [48, 9, 3]
    assert [(out.file, first[0].sample.name in out.reason) for out in later.left_out] == [("twin.jpg", True)]
    assert any("data.grow_test" in note for note in later.notes)
    grown = split(distinct(100), kept, grow_test=True).labelled["test"]
    assert len(grown) == 15 and all(item in grown for item in first)


def test_a_data_set_that_moves_and_triples_keeps_its_splits(tmp_path):
    first = places(split(distinct(20), tmp_path / "splits.csv"))
    assert first.items() <= places(split(distinct(60), tmp_path / "splits.csv", "moved")).items()


@pytest.mark.parametrize("change", [{"voc_protocol": "2012"}, {"seed": 1}, {"group_by": r"^\d{6}"}])
def test_hand_edits_outlast_other_settings(tmp_path, change):
    kept, items = tmp_path / "splits.csv", distinct(30)
    moved, dropped = (item.sample.image.stem for item in split(items, kept, voc_protocol="2007").labelled["train"][:2])
    edit(kept, {moved: "test", dropped: "none"})
    for _ in range(2):
        where = places(split(items, kept, **change))
        assert where[moved] == "test" and dropped not in where


def test_edits_that_a_change_of_profile_had_dropped_come_back(tmp_path):
    kept, items = tmp_path / "splits.csv", distinct(20)
    before = places(split(items, kept))
    moved = next(name for name, place in before.items() if place == "train")
    header, *rows = kept.read_text("utf-8-sig").splitlines()
    edited = [
        row.replace(f"{moved}.jpg,train", f"{moved}.jpg,val").replace("seed=0", "seed=0 voc=2007") for row in rows
    ]
    kept.write_text("\n".join([header, *edited, *(row.replace("seed=0", "seed=0 voc=2012") for row in rows)]))
    assert places(split(items, kept, voc_protocol="2012")) == before | {moved: "val"}
    assert len(kept.read_text().splitlines()) == 21


def test_every_image_is_in_a_split_or_left_out_with_a_reason():
    items = [
        *distinct(5, split="train"),
        *(image(f"a-{name}", 20, name) for name in SPLITS),
        image("b", 21, "val"),
        image("pool-copy", 100, classes=()),
        image("pool-near", 20, classes=(), pan=2),
        image("pool-test", 30, "test", classes=()),
    ]
    splits = split(items)
    assert {out.file: out.reason for out in splits.left_out} == {
        "a-train.jpg": "a copy of a-test.jpg, which is in test",
        "a-val.jpg": "a copy of a-test.jpg, which is in test",
        "pool-copy.jpg": "a copy of 000100.jpg, which is labelled",
        "pool-near.jpg": "a near-duplicate of a-test.jpg, which is in test",
        "pool-test.jpg": "it has no mask, and the data gives it to test",
    }
    assert len(places(splits)) + len(splits.left_out) == len(items)


def test_held_out_images_carry_their_groups():
    tested = [image(f"p{n // 2}_{n}", n + 200, "test") for n in range(4)] + [
        image(f"x{p}", 20, "test", pan=p) for p in (0, 1)
    ]
    splits = split(distinct(9, split="train") + tested, group_by=r"^p\d")
    assert [splits.groups[item] for item in splits.labelled["test"]] == [0, 0, 1, 1, 2, 2]


@given(st.integers(2, 12), st.integers(0, 9))
def test_val_and_test_get_the_full_masks_and_train_the_scribbles(full, seed):
    scribbled = [replace(item, sparse=True) for item in distinct(20, 200)]
    splits = split(distinct(full) + scribbled, seed=seed)
    assert not splits.left_out
    assert [item for item in splits.labelled["train"] if item.sparse] == scribbled
