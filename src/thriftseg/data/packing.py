"""Decodes each split once, at the size at which it is used. The pool, the images and the masks are packed apart."""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from thriftseg.console import byte_size, say
from thriftseg.data.catalog import SPLITS, Pixels, Sample, Split
from thriftseg.data.checking.survey import Survey, Surveyed
from thriftseg.data.images import read_image
from thriftseg.data.packs import LABEL_SET_FILE, LabelSet, Pack, write_pack
from thriftseg.data.resize import resize_image, resize_labels
from thriftseg.data.threads import map_in_threads
from thriftseg.errors import ThriftsegError
from thriftseg.files import replacing, text_hash
from thriftseg.models.card import Scale, StudyImages
from thriftseg.plan.data_settings import DataSettings

Parts = Mapping[Split, list[Surveyed]]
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
    return sum(4 * math.prod(labelled_size(item, data)) for item in chain(*labelled.values())) + sum(
        3 * math.prod(pool_sizes(item, data)[1]) for item in chain(*pool.values())
    )


class Packer:
    def __init__(self, folder: Path, survey: Survey, data: DataSettings, code: str) -> None:
        self._folder, self._data, self._code = folder, data, code
        self._classes, self._ranges = survey.catalog.classes, survey.value_ranges
        self._keys_file = folder / "keys.json"
        self._keys = json.loads(self._keys_file.read_bytes()) if self._keys_file.exists() else {}

    def pack(
        self, labelled: Parts, pool: Parts, groups: dict[Split, list[int]], weak: Callable[[Sample], Pixels] | None
    ) -> None:
        self._require_room(labelled, pool)
        for split in SPLITS:
            self._pack_images(f"pool/{split}", pool[split], self._pool_image, self._data.pool_side)
            self._pack_images(f"images/{split}", labelled[split], self._labelled_image)
        self._pack("masks/train", labelled["train"], lambda item: self._stored(_mask(item), item))
        for split in SPLITS[1:]:  # scores are taken against the masks at their own size
            self._pack(f"masks/{split}", labelled[split], _mask, compressed=True)
            self._pack_images(f"images/{split}-files", labelled[split], self._file_if_resized)
        self._pack("weak/train", labelled["train"] if weak else [], lambda item: self._stored(weak(item.sample), item))  # type: ignore[misc]
        LabelSet(
            classes=self._classes,
            train_pixels=[list(item.class_pixels) for item in labelled["train"]],
            images=StudyImages(**{split: [item.short_digest for item in labelled[split]] for split in SPLITS}),
            value_ranges=self._ranges,
            groups=groups,
            sparse={split: all(item.sparse for item in labelled[split]) for split in SPLITS},
            test_set=self._test_set(labelled["test"]),
        ).write(self._folder / "masks" / LABEL_SET_FILE, indent=None)

    def _test_set(self, items: list[Surveyed]) -> str:
        masks = Pack(self._folder / "masks/test")
        pairs = ((item.digest, hashlib.sha256(masks[number].data).hexdigest()) for number, item in enumerate(items))
        return text_hash(sorted(pairs))

    def _require_room(self, labelled: Parts, pool: Parts) -> None:
        needed = bytes_needed(labelled, pool, self._data)
        say(f"The decoded images take {byte_size(needed)} in {self._folder}")
        self._folder.mkdir(parents=True, exist_ok=True)
        room = shutil.disk_usage(self._folder).free + sum(file.stat().st_size for file in self._folder.rglob("*.bin"))
        if needed > room:
            raise ThriftsegError(
                f"{self._folder}: the decoded images need {byte_size(needed)}, but {byte_size(room)} is free. "
                "Free some space, or lower data.pool_side or data.scale"
            )

    def _pack_images(
        self, name: str, items: list[Surveyed], read: Callable[[Surveyed], Pixels], *settings: object
    ) -> None:
        """Keeps a pack whose images and settings are unchanged."""
        images = [(item.sample.name, item.digest) for item in items]
        key = text_hash(images, self._data.scale, self._ranges, settings, self._code)
        if self._keys.get(name) != key or not all((self._folder / f"{name}{s}").exists() for s in (".bin", ".json")):
            self._note_key(name, None)
            self._pack(name, items, read)
            self._note_key(name, key)

    def _note_key(self, name: str, key: str | None) -> None:
        self._keys[name] = key
        with replacing(self._keys_file) as file:
            file.write(json.dumps(self._keys, sort_keys=True).encode())

    def _pack(
        self, name: str, items: list[Surveyed], read: Callable[[Surveyed], Pixels], compressed: bool = False
    ) -> None:
        (self._folder / f"{name}.bin").unlink(missing_ok=True)  # its room is needed
        arrays = map_in_threads(read, items, f"Packing {name}")
        write_pack(self._folder / name, [item.sample.name for item in items], arrays, compressed=compressed)

    def _labelled_image(self, item: Surveyed) -> Pixels:
        return resize_image(read_image(item.sample.image, self._ranges), *labelled_size(item, self._data))

    def _file_if_resized(self, item: Surveyed) -> Pixels:
        """Scoring gives a model what `predict` would. The file is far smaller than its pixels."""
        resized = labelled_size(item, self._data) != (item.height, item.width)
        return np.fromfile(item.sample.image, np.uint8) if resized else np.zeros(0, np.uint8)

    def _stored(self, mask: Pixels, item: Surveyed) -> Pixels:
        return resize_labels(mask, *labelled_size(item, self._data))

    def _pool_image(self, item: Surveyed) -> Pixels:
        (height, width), (rows, columns) = pool_sizes(item, self._data)
        top, left = int(item.digest[:8], 16) % (height - rows + 1), int(item.digest[8:16], 16) % (width - columns + 1)
        image = resize_image(read_image(item.sample.image, self._ranges), height, width)
        return image[top : top + rows, left : left + columns]


def _mask(item: Surveyed) -> Pixels:
    assert item.sample.mask
    return item.sample.mask()
