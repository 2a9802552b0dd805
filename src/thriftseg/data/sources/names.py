"""What the words in people's folder and file names mean."""

import re
from collections.abc import Sequence
from functools import lru_cache

from thriftseg.formats.splits import SPLIT_WORDS, Split
from thriftseg.runtime.phrases import fold

TOKEN = re.compile(r"\d+|[^\W\d_]+|[^\x00-\x7f\s]")
MASK_WORDS = frozenset(
    {
        *("mask", "masks", "label", "labels", "labelids", "lbl", "annotation", "annotations", "annot", "ann", "anns"),
        *("gt", "gts", "gtfine", "groundtruth", "truth", "seg", "segs", "segmentation", "segmentations", "segmap"),
        *("segmaps", "segmentationclass", "segmentationclasspng", "trimap", "trimaps", "target", "targets"),
        *("scribble", "scribbles", "clicks"),
    }
)
IMAGE_WORDS = frozenset(
    {
        *("image", "images", "img", "imgs", "jpegimages", "photo", "photos", "picture", "pictures", "frames", "rgb"),
        *("raw", "input", "inputs", "original", "originals", "sat", "leftimg8bit"),
    }
)
POOL_WORDS = frozenset({"unlabelled", "unlabeled", "unannotated", "pool"})
_FILLER_WORDS = frozenset({"dir", "set", "data", "dataset", "ground", "labelled", "labeled", "png", "jpg"})
_ROLE_WORDS = MASK_WORDS | IMAGE_WORDS | POOL_WORDS | _FILLER_WORDS | set(SPLIT_WORDS)


@lru_cache(2**16)
def words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    whole = re.findall(r"[^\W_]+", fold(text))
    if all(word in _ROLE_WORDS for word in whole):
        return whole
    # `trainannot`, `testset` and `train2017` are two words each.
    return re.findall(r"[^\W_]+", re.sub(r"\b(train|val|test)(?=annot|(data)?set\b|\d{4}\b)", r"\1 ", fold(spaced)))


@lru_cache(2**16)
def tokens(text: str) -> tuple[str, ...]:
    """Its runs of letters and its numbers, whatever their case, separators and leading zeros."""
    return tuple(fold(token).lstrip("0") or "0" for token in TOKEN.findall(text))


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def split_named(text: str, *, among_others: bool = False) -> Split | None:
    """The split that a folder or list is named for, as in `valid`, `train_masks`, `imagesTs` or `instances_val2017`."""
    parts = [{"tr": "train", "ts": "test"}.get(word, word) if len(words(text)) == 2 else word for word in words(text)]
    named = {SPLIT_WORDS[word] for word in parts if word in SPLIT_WORDS}
    # `train_station` and `test_tubes` are subjects.
    plain = all(
        word in _ROLE_WORDS or word.isdigit() or word in ("instances", "list", "split", "ids") for word in parts
    )
    return named.pop() if len(named) == 1 and (plain or among_others) else None


def subject_of(folders: tuple[str, ...]) -> str:
    """A folder's path without the words that only say what kind of files it holds: a field, patient or video."""
    return " ".join(word for folder in folders for word in words(folder) if word not in _ROLE_WORDS)
