"""Decodes each image once, at the size at which it is used. The pool, the images and the masks are packed apart."""

import hashlib
import json
import math
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from thriftseg.data import index
from thriftseg.data.catalog import Pixels, Sample
from thriftseg.data.checking.survey import Survey, Surveyed
from thriftseg.data.images import read_image
from thriftseg.data.packs import Pack, write_pack
from thriftseg.data.resize import resize_image, resize_labels
from thriftseg.data.splitting.folds import FoldImages
from thriftseg.data.splitting.splits import Splits
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Scale
from thriftseg.formats.splits import SPLITS, Split
from thriftseg.runtime.console import byte_size, say
from thriftseg.runtime.files import replacing, text_hash
from thriftseg.runtime.threads import map_in_threads
from thriftseg.runtime.workspace import PACKS
from thriftseg.settings.data import DataSettings

Parts = Mapping[Split, list[Surveyed]]
Reader = Callable[[Surveyed], Pixels]
KEYS_FILE = PACKS / "keys.json"
NOTHING = np.zeros(0, np.uint8)
LONGEST_SHORT_SIDE = 1024
"""Of a stored labelled image, where models see whole images rather than crops at `data.scale`."""
LONGEST_POOL_ASPECT = 2


def labelled_size(item: Surveyed, data: DataSettings) -> tuple[int, int]:
    factor = data.scale or min(1, LONGEST_SHORT_SIDE / min(item.height, item.width))
    return Scale(factor=factor).size_for(item.height, item.width)


def pool_sizes(item: Surveyed, data: DataSettings) -> tuple[tuple[int, int], tuple[int, int]]:
    """The size to which an unlabelled image is resized, and the size of the window of it that is kept."""
    factor = data.scale or min(1, data.pool_side / min(item.height, item.width))
    height, width = Scale(factor=factor).size_for(item.height, item.width)
    longest = data.pool_side * (1 if data.scale else LONGEST_POOL_ASPECT)
    return (height, width), (min(height, longest), min(width, longest))


def bytes_needed(labelled: Parts, pool: Parts, data: DataSettings) -> int:
    masked = sum((item.channels.bands + 1) * math.prod(labelled_size(item, data)) for item in chain(*labelled.values()))
    return masked + sum(item.channels.bands * math.prod(pool_sizes(item, data)[1]) for item in chain(*pool.values()))


class Packer:
    def __init__(self, survey: Survey, data: DataSettings, code: str) -> None:
        self._data = data
        self._classes, self._ranges = survey.catalog.classes, survey.value_ranges
        self._bands = survey.bands
        self._keys = json.loads(KEYS_FILE.read_bytes()) if KEYS_FILE.exists() else {}
        if self._keys.get("code") != code:  # other code may have laid the packs out otherwise
            shutil.rmtree(PACKS, ignore_errors=True)
            self._keys = {"code": code}

    def pack(self, labelled: Parts, pool: Parts, splits: Splits, weak: Callable[[Sample], Pixels] | None) -> None:
        self._require_room(labelled, pool)
        self._pack_images(index.POOL_PIXELS, list(chain(*pool.values())), self._pool_image, self._data.pool_side)
        index.PoolIndex(splits=[split for split in pool for _ in pool[split]]).write(index.POOL_INDEX, indent=None)
        items, trained = list(chain(*labelled.values())), set(labelled["train"])
        scored = {*splits.scored("val"), *splits.scored("test")}
        self._pack_images(index.PIXELS, items, self._labelled_image)
        self._pack_images(
            index.ORIGINAL_FILES,
            items,
            lambda item: self._file(item, item in scored),
            sorted(item.digest for item in scored),
        )
        _pack(index.ORIGINAL_MASKS, items, _mask, compressed=True)
        masks = dict(zip(items, range(len(items)), strict=True))
        originals = Pack(index.ORIGINAL_MASKS)
        _pack(index.SCALED_MASKS, items, lambda item: self._stored(originals[masks[item]], item))
        _pack(
            index.WEAK_MASKS,
            items if weak else [],
            lambda item: self._stored(weak(item.sample), item) if weak and item in trained else NOTHING,
        )
        val, test = (
            sorted(
                (item.digest, hashlib.sha256(originals[masks[item]].data).hexdigest()) for item in splits.scored(split)
            )
            for split in SPLITS[1:]
        )
        folds = [_fold(fold, items, list(chain(*pool.values()))) for fold in splits.folds]
        dealt = [[item.digest for item in fold.held_out] for fold in splits.folds]
        index.LabelledIndex(
            images=[_indexed(item, split, splits.groups[item]) for split in labelled for item in labelled[split]],
            classes=self._classes,
            value_ranges=self._ranges,
            bands=self._bands,
            tile_side=_tile_side(items),
            test_set=text_hash(test, *dealt),
            split_hash=text_hash(val, test, self._data.scale, self._ranges.model_dump(), self._bands, *dealt),
            folds=folds,
        ).write(index.LABELLED_INDEX, indent=None)

    def _require_room(self, labelled: Parts, pool: Parts) -> None:
        needed = bytes_needed(labelled, pool, self._data)
        say(f"The decoded images take {byte_size(needed)} in {PACKS}")
        PACKS.mkdir(parents=True, exist_ok=True)
        room = shutil.disk_usage(PACKS).free + sum(file.stat().st_size for file in PACKS.rglob("*.bin"))
        if needed > room:
            raise ThriftsegError(
                f"{PACKS}: the decoded images need {byte_size(needed)}, but {byte_size(room)} is free. "
                "Free some space, or lower data.pool_side or data.scale"
            )

    def _pack_images(self, stem: Path, items: list[Surveyed], read: Reader, *settings: object) -> None:
        """Keeps a pack whose images and settings are unchanged."""
        images = [(item.sample.name, item.digest) for item in items]
        key = text_hash(images, self._data.scale, self._ranges, self._bands, settings)
        if self._keys.get(str(stem)) != key or not all(stem.with_suffix(s).exists() for s in (".bin", ".json")):
            self._note_key(stem, None)
            _pack(stem, items, read)
            self._note_key(stem, key)

    def _note_key(self, stem: Path, key: str | None) -> None:
        self._keys[str(stem)] = key
        with replacing(KEYS_FILE) as file:
            file.write(json.dumps(self._keys, sort_keys=True).encode())

    def _read(self, item: Surveyed) -> Pixels:
        return read_image(item.sample.image, self._ranges, self._bands)

    def _labelled_image(self, item: Surveyed) -> Pixels:
        return resize_image(self._read(item), *labelled_size(item, self._data))

    def _file(self, item: Surveyed, scored: bool) -> Pixels:
        """Scoring gives a model what `predict` would. The file is far smaller than its pixels, unless it is a stack."""
        if not scored or labelled_size(item, self._data) == (item.height, item.width):
            return NOTHING
        return np.fromfile(item.sample.image, np.uint8) if item.sample.image.exists() else self._read(item)

    def _stored(self, mask: Pixels, item: Surveyed) -> Pixels:
        return resize_labels(mask, *labelled_size(item, self._data))

    def _pool_image(self, item: Surveyed) -> Pixels:
        (height, width), (rows, columns) = pool_sizes(item, self._data)
        top, left = int(item.digest[:8], 16) % (height - rows + 1), int(item.digest[8:16], 16) % (width - columns + 1)
        image = resize_image(self._read(item), height, width)
        return image[top : top + rows, left : left + columns]


def _pack(stem: Path, items: list[Surveyed], read: Reader, compressed: bool = False) -> None:
    stem.with_suffix(".bin").unlink(missing_ok=True)  # its room is needed
    arrays = map_in_threads(read, items, f"Packing {stem.relative_to(PACKS)}")
    write_pack(stem, [item.sample.name for item in items], arrays, compressed=compressed)


def _tile_side(items: list[Surveyed]) -> int | None:
    sides = Counter(min(item.height, item.width) for item in items if item.georeferenced)
    return next((side for side, count in sides.items() if count >= 0.8 * len(items)), None)


def _indexed(item: Surveyed, split: Split, group: int) -> index.LabelledImage:
    facts = {"sparse": item.sparse, "class_pixels": item.class_pixels}
    return index.LabelledImage(name=item.sample.name, digest=item.short_digest, split=split, group=group, **facts)


def _fold(fold: FoldImages, labelled: list[Surveyed], pool: list[Surveyed]) -> index.Fold:
    def numbers(items: list[Surveyed], chosen: set[Surveyed]) -> list[int]:
        return [number for number, item in enumerate(items) if item in chosen]

    return index.Fold(
        held_out=numbers(labelled, set(fold.held_out)),
        barred=numbers(labelled, fold.barred),
        barred_pool=numbers(pool, fold.barred),
    )


def _mask(item: Surveyed) -> Pixels:
    assert item.sample.mask
    return item.sample.mask()
