from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.data.test_splits import distinct, edit, image, places, sizes, split
from thriftseg.data.splitting import placement


def names(items):
    return {item.sample.name.removesuffix(".jpg") for item in items}


@given(st.integers(3, 30), st.integers(2, 7), st.integers(0, 5))
def test_each_image_is_held_out_once_and_folds_are_even(count, folds, seed):
    splits = split(distinct(count), folds=folds, seed=seed)
    assert sizes(splits.labelled) == [count, 0, 0] and len(splits.folds) == min(folds, count)
    assert Counter(item for fold in splits.folds for item in fold.held_out) == Counter(splits.labelled["train"])
    assert {len(fold.held_out) for fold in splits.folds} <= {count // len(splits.folds), count // len(splits.folds) + 1}


def test_a_rare_class_is_spread_over_the_folds_and_one_in_a_single_fold_is_named():
    splits = split(distinct(17) + distinct(3, 300, classes=(1, 1, 1)), folds=5)
    assert sorted(sum(item.class_pixels[2] for item in fold.held_out) for fold in splits.folds) == [0, 0, 1, 1, 1]
    assert not splits.notes
    assert "one fold only" in split(distinct(17) + distinct(1, 300, classes=(1, 1, 1)), folds=5).notes[0]


def test_nothing_like_a_held_out_image_teaches_its_fold():
    kin = [image("copy", 100), image("frame", 101, pan=1), image("pool frame", 102, classes=(), pan=1)]
    kin += [image("p7_labelled", 300), image("p7_unlabelled", 301, classes=()), image("other", 302, classes=())]
    splits = split(distinct(9) + kin, folds=3, group_by=r"^(p\d+)_")
    pairs = ("000100", "copy"), ("000101", "frame"), ("000102", "pool frame"), ("p7_labelled", "p7_unlabelled")
    for fold in splits.folds:
        assert all((one in names(fold.held_out)) == (other in names(fold.barred)) for one, other in pairs)
        assert "other" not in names(fold.barred)
    assert names(splits.pool["train"]) == {"pool frame", "p7_unlabelled", "other"}  # the final model may use them


def test_given_and_kept_splits_are_never_folded(tmp_path, monkeypatch):
    assert not split(distinct(9, split="train") + distinct(3, 200, split="test"), folds=5).folds
    assert split(distinct(9, split="train"), folds=5).folds
    assert not split(distinct(9), folds=5, train_images=4).folds
    earlier = places(split(distinct(20), kept := tmp_path / "splits.csv"))
    assert places(split(distinct(20), kept, folds=5)) == earlier
    monkeypatch.setattr(placement, "MOST_FOLDED", 19)
    assert not split(distinct(20), folds=5).folds


def test_a_folded_study_takes_new_labels_and_can_turn_to_held_out_images(tmp_path):
    split(distinct(12), kept := tmp_path / "splits.csv", folds=5)
    assert sizes(split(distinct(20), kept, folds=5).labelled) == [20, 0, 0]
    edit(kept, {"000100": "none"})
    assert sizes(split(distinct(20), kept, folds=5).labelled) == [19, 0, 0]
    saved = kept.read_bytes()
    assert sizes(split(distinct(20), kept).labelled) == [13, 3, 3]
    kept.write_bytes(saved)
    edit(kept, {"000101": "test", "000102": "test"})
    for _ in range(2):
        splits = split(distinct(20), kept, folds=5)
        assert names(splits.labelled["test"]) == {"000101", "000102"} and sizes(splits.labelled) == [14, 3, 2]
