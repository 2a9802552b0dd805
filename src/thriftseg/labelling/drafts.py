"""A model's masks, as files that a labelling tool opens for correction."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

import cv2
import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.data.masks import runs_of
from thriftseg.data.sources.class_lists import is_background
from thriftseg.data.sources.cvat import DRAFT_TAG, read_cvat
from thriftseg.data.sources.labelme import CHECKED_FLAG, DRAFT_KEY, read_labelme
from thriftseg.data.sources.shapes import ImageFinder, labels_hash
from thriftseg.data.sources.tree import Tree
from thriftseg.formats.labels import LabelClass
from thriftseg.settings.data import DataSettings

SMALLEST_SHARE, OUTLINE_SHARE = 2e-5, 7e-4
"""Of an image's area, the smallest region that is drawn; of its side, how far a polygon may stray from the outline."""
LONGEST_RUN = 2**16
PICTURES = "images"
"""The folder in which CVAT's format has them."""


class Draft(NamedTuple):
    name: str
    """Of its picture, relative to the folder."""
    mask: Pixels


def write_labelme(folder: Path, drafts: list[Draft], classes: list[LabelClass]) -> str:
    def write(hashes: dict[str, str]) -> None:
        for name, mask in drafts:
            shapes: list[dict[str, Any]] = [
                {
                    "label": classes[number].name,
                    "points": points,
                    "group_id": None,
                    "shape_type": "polygon",
                    "flags": {},
                }
                for number, points in _polygons(mask, is_background(classes[0].name))
            ]
            image = {
                "imagePath": Path(name).name,
                "imageData": None,
                "imageHeight": len(mask),
                "imageWidth": mask.shape[1],
            }
            content = {
                "version": "5.5.0",
                "flags": {CHECKED_FLAG: False},
                "shapes": shapes,
                DRAFT_KEY: hashes.get(name),
            }
            _write_json((folder / name).with_suffix(".json"), content | image)

    _with_hashes(folder, write, read_labelme)
    return f"Open {folder / PICTURES} in LabelMe. Correct each draft, or tick `{CHECKED_FLAG}` if it is right."


def _polygons(mask: Pixels, on_background: bool) -> list[tuple[int, list[list[float]]]]:
    """The largest first, so that what lies in a region's holes is drawn over it."""
    found = []
    for number in np.unique(mask).tolist():
        outlines, nesting = cv2.findContours((mask == number).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for outline in (outline for outline, links in zip(outlines, nesting[0], strict=True) if links[3] < 0):
            left, top, across, down = cv2.boundingRect(outline)
            is_outside = min(left, top) == 0 or left + across == mask.shape[1] or top + down == len(mask)
            points = cv2.approxPolyDP(outline, OUTLINE_SHARE * max(mask.shape), True)[:, 0]
            if not (on_background and number == 0 and is_outside) and len(points) > 2:
                found.append((cv2.contourArea(outline), number, points.astype(float).tolist()))
    return [
        (number, points) for area, number, points in sorted(found, reverse=True) if area >= SMALLEST_SHARE * mask.size
    ]


def write_cvat(folder: Path, drafts: list[Draft], classes: list[LabelClass]) -> str:
    def write(hashes: dict[str, str]) -> None:
        document = ElementTree.Element("annotations")
        ElementTree.SubElement(document, "version").text = "1.1"
        listed = ElementTree.SubElement(
            ElementTree.SubElement(ElementTree.SubElement(document, "meta"), "task"), "labels"
        )
        for name in (*(label.name for label in classes), DRAFT_TAG):
            ElementTree.SubElement(ElementTree.SubElement(listed, "label"), "name").text = name
        for number, (name, mask) in enumerate(drafts):
            inside_pictures = name.removeprefix(f"{PICTURES}/")
            size = {"width": str(mask.shape[1]), "height": str(len(mask))}
            image = ElementTree.SubElement(document, "image", {"id": str(number), "name": inside_pictures} | size)
            tag = ElementTree.SubElement(image, "tag", label=DRAFT_TAG, source="auto")
            ElementTree.SubElement(tag, "attribute", name="hash").text = hashes.get(name)
            for label, inside in _layers(mask, classes):
                left, top, across, down = cv2.boundingRect(inside.view(np.uint8))
                values, lengths = runs_of(inside[top : top + down, left : left + across])
                box = {"left": left, "top": top, "width": across, "height": down, "occluded": 0, "z_order": 0}
                runs = ", ".join(map(str, [0] * int(values[0]) + lengths.tolist()))
                ElementTree.SubElement(image, "mask", {key: str(at) for key, at in box.items()}, label=label, rle=runs)
        ElementTree.ElementTree(document).write(folder / "annotations.xml", "utf-8", xml_declaration=True)

    _with_hashes(folder, write, read_cvat)
    hashed = {"name": "hash", "input_type": "text", "mutable": False, "values": [""], "default_value": ""}
    labels: list[dict[str, Any]] = [{"name": each.name, "color": _hex(each), "attributes": []} for each in classes]
    _write_json(folder / "cvat-task.json", [*labels, {"name": DRAFT_TAG, "type": "tag", "attributes": [hashed]}])
    return (
        f"Make a CVAT task of the pictures in {folder / PICTURES}, paste cvat-task.json as its raw labels, and upload "
        f"annotations.xml as `CVAT 1.1`. Correct each draft, or delete its tag `{DRAFT_TAG}` if it is right. "
        "Export as `CVAT for images`."
    )


def write_label_studio(folder: Path, drafts: list[Draft], classes: list[LabelClass]) -> str:
    """As predictions, which are never read as labels."""
    tasks = []
    for name, mask in drafts:
        shared = {"type": "brushlabels", "from_name": "label", "to_name": "image", "image_rotation": 0}
        shared |= {"original_height": len(mask), "original_width": mask.shape[1]}
        result = [
            shared | {"id": str(n), "value": {"format": "rle", "rle": _brush(inside), "brushlabels": [label]}}
            for n, (label, inside) in enumerate(_layers(mask, classes))
        ]
        data = {"image": f"/data/local-files/?d={quote(name)}"}
        tasks.append({"data": data, "predictions": [{"model_version": "thriftseg", "result": result}]})
    _write_json(folder / "tasks.json", tasks)
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    brushes = ElementTree.SubElement(view, "BrushLabels", name="label", toName="image")
    for label in classes[is_background(classes[0].name) :]:
        ElementTree.SubElement(brushes, "Label", value=label.name, background=_hex(label))
    ElementTree.ElementTree(view).write(folder / "labelling-interface.xml", "utf-8")
    return (
        f"In Label Studio, paste labelling-interface.xml as the project's interface, serve {folder} as its local "
        "files, and import tasks.json. Correct and submit each draft, and export as JSON."
    )


def _brush(inside: np.ndarray) -> list[int]:
    """The RGBA bytes as Label Studio's stream of bits, in which every run repeats one value."""
    bits = [f"{4 * inside.size:032b}{7:05b}{'1111' * 4}"]
    for value, length in zip(*runs_of(inside), strict=True):
        counts = (min(4 * length - start, LONGEST_RUN) for start in range(0, 4 * length, LONGEST_RUN))
        bits += (f"100{count - 1:016b}{255 * int(value):08b}" for count in counts)
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) == ord("1")).tolist()


def _layers(mask: Pixels, classes: list[LabelClass]) -> Iterator[tuple[str, np.ndarray]]:
    present = np.unique(mask).tolist()
    return ((classes[n].name, mask == n) for n in present if n or not is_background(classes[0].name))


def _with_hashes(folder: Path, write: Callable[[dict[str, str]], None], read: Callable) -> None:
    """Each draft holds a hash of itself as it is read back, by which an unchanged one is known later."""
    write({})
    tree = Tree(folder, DataSettings(source=str(folder)))
    export = read(tree, ImageFinder(tree))
    write({tree.name(drawing.image): labels_hash(drawing) for drawing in (export.drawings if export else ())})


def _hex(label: LabelClass) -> str:
    return "#" + bytes(label.colour).hex()


def _write_json(file: Path, content: object) -> None:
    file.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")


WRITERS = {"labelme": write_labelme, "cvat": write_cvat, "label-studio": write_label_studio}
