"""PASCAL VOC under each of its protocols, and the generated demo set, which has VOC 2007's layout."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from thriftseg.data.catalog import Catalog, Problem, Sample
from thriftseg.data.images import list_files
from thriftseg.data.masks import read_index_mask
from thriftseg.data.sources.sbd import find_sbd, read_sbd_mask
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import LabelClass, default_colour
from thriftseg.formats.records import Record
from thriftseg.formats.splits import SPLITS, Split
from thriftseg.settings.data import DataSettings

CLASS_NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
DEMO_MARKER = "generated.json"
DEMO_NOTE = "The images are generated, so the scores say nothing about real data."

_YEARS = ("2007", "2012")
_OWN_CLASS_FILES = ("labelmap.txt", "class_names.txt")
_PASCAL_ID = re.compile(r"(20\d\d_)?\d{6}")
_PUBLISHED_POOL = 30_347


class DemoMarker(Record):
    class_names: list[str]


def is_pascal_voc(root: Path) -> bool:
    """False for other people's data in VOC's layout, which PASCAL's class names would mislabel."""
    folders = [folder for year in _YEARS for folder in _Year.find(root, year).folders]
    around = [root, *folders, *(folder.parent for folder in folders if folder != root)]
    if any((folder / name).is_file() for folder in around for name in _OWN_CLASS_FILES):
        return False
    lists = [path for folder in folders for split in SPLITS if (path := list_path(folder, split)).is_file()]
    return bool(lists) and all(_PASCAL_ID.fullmatch(name) for path in lists for name in _read_ids(path))


def read_pascal_voc(root: Path, settings: DataSettings) -> Catalog:
    voc2007, voc2012 = (_Year.find(root, year) for year in _YEARS)
    lists = (year.file(list_path(Path(), split)) for year in (voc2007, voc2012) for split in SPLITS)
    catalog = _read_protocol(root, voc2007, voc2012, settings)
    catalog.annotation_files = {file for file in (*lists, voc2007.file(DEMO_MARKER)) if file}
    return catalog


def _read_protocol(root: Path, voc2007: "_Year", voc2012: "_Year", settings: DataSettings) -> Catalog:
    if marker := voc2007.file(DEMO_MARKER):
        catalog = _new_catalog("generated demo set", DemoMarker.read(marker).class_names)
        catalog.notes.append(DEMO_NOTE)
        return _with_own_splits(catalog, voc2007)
    protocol = settings.voc_protocol
    if protocol == "2012-aug":
        return _read_2012_aug(root, voc2012)
    if protocol == "2007" or (protocol is None and not voc2012.has("train")):
        return _with_own_splits(_new_catalog("PASCAL VOC 2007"), voc2007)
    if protocol is None and not voc2007.has("test"):
        return _read_2012_alone(voc2012)
    return _read_2012(voc2012, voc2007)


def list_path(folder: Path, split: str) -> Path:
    return folder / "ImageSets" / "Segmentation" / f"{split}.txt"


@dataclass(frozen=True)
class _Year:
    """One year's files. They lie in several folders when each archive is unpacked apart."""

    root: Path
    name: str
    folders: list[Path]

    @classmethod
    def find(cls, root: Path, year: str) -> "_Year":
        name = f"VOC{year}"
        if root.resolve().name == name and (root / "JPEGImages").is_dir():
            return cls(root, name, [root])
        apart = [found for found in sorted(root.glob(f"[!.]*/VOCdevkit/{name}")) if _is_voc_archive(found.parents[1])]
        candidates = [root / name, root / "VOCdevkit" / name, *apart]
        return cls(root, name, [folder for folder in candidates if folder.is_dir()])

    def file(self, relative: str | Path) -> Path | None:
        return next((path for folder in self.folders if (path := folder / relative).is_file()), None)

    def has(self, split: Split) -> bool:
        return self.file(list_path(Path(), split)) is not None

    def ids(self, split: Split) -> list[str]:
        if path := self.file(list_path(Path(), split)):
            return _read_ids(path)
        part = "test" if split == "test" else "trainval"
        raise ThriftsegError(
            f"{self.root}: {list_path(Path(self.name), split)} is missing, and this data.voc_protocol needs it. "
            f"Unpack {self.name}'s {part} archive into the VOCdevkit and give that folder as data.source, "
            "or set data.source to voc to download it."
        )

    def by_id(self, subfolder: str, suffix: str) -> dict[str, Path]:
        folders = [folder / subfolder for folder in reversed(self.folders) if (folder / subfolder).is_dir()]
        return {path.stem: path for folder in folders for path in list_files(folder) if path.suffix.lower() == suffix}

    def images(self) -> dict[str, Path]:
        return self.by_id("JPEGImages", ".jpg")

    def masks(self) -> dict[str, Path]:
        return self.by_id("SegmentationClass", ".png")


def _is_voc_archive(folder: Path) -> bool:
    return folder.name.startswith(("VOCtrainval", "VOCtest", "VOC2012test"))


def _read_ids(path: Path) -> list[str]:
    try:
        return sorted(set(path.read_text(encoding="utf-8-sig").split()))
    except (OSError, UnicodeError) as error:
        raise ThriftsegError(f"{path}: not a readable list of image names ({error})") from error


def _new_catalog(layout: str, names: list[str] | tuple[str, ...] = CLASS_NAMES) -> Catalog:
    classes = [LabelClass(name=name, colour=default_colour(number)) for number, name in enumerate(names)]
    return Catalog(layout, classes, [], has_protocols=True)


def _add_labelled(
    catalog: Catalog, year: _Year, ids: dict[Split, list[str]], images: dict[str, Path], masks: dict[str, Path]
) -> None:
    for split, names in ids.items():
        for name in names:
            if name in images and name in masks:
                read = read_sbd_mask if masks[name].suffix == ".mat" else read_index_mask
                catalog.samples.append(Sample(name, images[name], partial(read, masks[name]), masks[name], split))
            else:
                missing = f"SegmentationClass/{name}.png" if name in images else f"JPEGImages/{name}.jpg"
                catalog.problems.append(Problem(str(year.folders[0] / missing), f"listed in {split}, but missing"))


def _add_year(catalog: Catalog, year: _Year, ids: dict[Split, list[str]]) -> int:
    """Adds the listed images with their masks and the others as the pool, and returns the size of the pool."""
    images = year.images()
    _add_labelled(catalog, year, ids, images, year.masks())
    pool = sorted(set(images).difference(*ids.values()))
    catalog.samples += [Sample(name, images[name]) for name in pool]
    return len(pool)


def _with_own_splits(catalog: Catalog, year: _Year) -> Catalog:
    _add_year(catalog, year, {split: year.ids(split) for split in SPLITS})
    return catalog


def _read_2012(voc2012: _Year, voc2007: _Year) -> Catalog:
    catalog = _new_catalog("PASCAL VOC 2012, tested on VOC 2007")
    ids: dict[Split, list[str]] = {"train": voc2012.ids("train"), "val": voc2012.ids("val")}
    _add_labelled(catalog, voc2007, {"test": voc2007.ids("test")}, voc2007.images(), voc2007.masks())
    pool = _add_year(catalog, voc2012, ids)
    if len(voc2012.folders) == 1 and not voc2012.has("test"):
        catalog.notes.append(
            f"Without VOC2012test.tar, which needs a login, VOC 2012 gives {pool:,} unlabelled images; "
            f"the published study had {_PUBLISHED_POOL:,}."
        )
    return catalog


def _read_2012_alone(voc2012: _Year) -> Catalog:
    catalog = _new_catalog("PASCAL VOC 2012")
    _add_year(catalog, voc2012, {"train": voc2012.ids("train"), "test": voc2012.ids("val")})
    catalog.notes.append("VOC 2007's test set is not in the source, so the test split is VOC 2012 val.")
    return catalog


def _read_2012_aug(root: Path, voc2012: _Year) -> Catalog:
    train, val = voc2012.ids("train"), voc2012.ids("val")
    sbd = find_sbd(root)
    if sbd is None:
        raise ThriftsegError(
            f"{root}: data.voc_protocol 2012-aug needs SBD. Unpack benchmark.tgz in this folder, "
            "or set data.source to voc to download it."
        )
    train_aug = {*train, *_read_ids(sbd / "train.txt"), *_read_ids(sbd / "val.txt")} - set(val)
    sbd_only = train_aug - set(train)
    images = {path.stem: path for path in sbd.glob("img/*.jpg")} | voc2012.images()
    masks = {path.stem: path for path in sbd.glob("cls/*.mat") if path.stem in sbd_only} | voc2012.masks()
    catalog = _new_catalog("PASCAL VOC 2012 with SBD")
    unmasked = sbd_only - set(masks)
    catalog.problems += [Problem(str(sbd / "cls" / f"{name}.mat"), "listed, but missing") for name in sorted(unmasked)]
    _add_labelled(catalog, voc2012, {"train": sorted(train_aug - unmasked), "test": val}, images, masks)
    catalog.notes.append("The test split is VOC 2012 val; validation images are held out of train_aug.")
    return catalog
