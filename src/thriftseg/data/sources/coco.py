"""COCO JSON: polygons and run-length masks, in one file or one for each split."""

from collections import defaultdict
from functools import partial
from typing import Annotated

from pycocotools import mask as coco_masks
from pydantic import BaseModel, Field, NonNegativeInt

from thriftseg.data.catalog import Pixels, Problem
from thriftseg.data.sources.annotations import mentions, read_json
from thriftseg.data.sources.class_lists import clean_name
from thriftseg.data.sources.names import split_named
from thriftseg.data.sources.painting import decompressed, paint_box, paint_runs
from thriftseg.data.sources.shapes import Drawing, Export, ImageFinder, Numbers
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import some_of

_Coordinate = Annotated[float, Field(gt=-1e6, lt=1e6)]
_OTHER_TASKS = ("person_keypoints", "captions", "panoptic")


class _Part(BaseModel, coerce_numbers_to_str=True):
    pass


class _RunLengths(_Part):
    size: tuple[int, int]
    counts: list[NonNegativeInt] | str


class _Annotation(_Part):
    image_id: str
    category_id: str
    segmentation: list[list[_Coordinate]] | _RunLengths | None = None
    bbox: list[_Coordinate] | None = None

    @property
    def outline(self) -> list[list[float]] | _RunLengths | None:
        """Without polygons that enclose nothing; pycocotools would read four numbers as a box."""
        if isinstance(self.segmentation, list):
            return [polygon for polygon in self.segmentation if len(polygon) >= 6]
        return self.segmentation


class _Image(_Part):
    id: str
    file_name: str
    height: int | None = None
    width: int | None = None


class _Category(_Part):
    id: str
    name: str
    supercategory: str | None = None


class _Document(_Part):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(tree: Tree, finder: ImageFinder) -> Export | None:
    files = [file for file in tree.with_suffix(".json") if not file.name.startswith(_OTHER_TASKS)]
    files = [file for file in files if mentions(file, "images", "annotations")]
    documents = {file: read_json(file, _Document) for file in files}
    if not any(one.outline for document in documents.values() for one in document.annotations):
        return None
    export = Export("COCO", shows_upright=False)
    for file, document in documents.items():
        names, annotations = _category_names(document), defaultdict(list)
        export.declared = [*(export.declared or ()), *names.values()]
        for annotation in document.annotations:
            annotations[annotation.image_id].append(annotation)
        if len({entry.id for entry in document.images}) < len(document.images):
            raise ThriftsegError(f"{file}: two images have the same id, so their annotations can't be told apart")
        if orphans := sorted(set(annotations) - {entry.id for entry in document.images}):
            export.problems.append(Problem(str(file), f"has annotations for unlisted image ids: {some_of(orphans)}"))
        for entry in document.images:
            if image := finder.listed([entry.file_name], file, export):
                own, size = annotations[entry.id], (entry.height, entry.width)
                labels, paint = {names.get(one.category_id, "void") for one in own}, partial(_paint, own, names)
                export.drawings.append(Drawing(file, image, labels, paint, size, split_named(file.stem)))
                if boxes := sum(not one.outline for one in own):
                    message = f"has annotations with no outline, whose boxes are ignored: {boxes}"
                    export.problems.append(Problem(str(image), message, stops_run=False))
    return export


def _category_names(document: _Document) -> dict[str, str]:
    """In the order of their ids, without the unused parent category that Roboflow adds."""
    used = {annotation.category_id for annotation in document.annotations}
    parents = {category.supercategory for category in document.categories}
    return {
        category.id: clean_name(category.name)
        for category in sorted(document.categories, key=lambda category: (len(category.id), category.id))
        if category.id in used or category.supercategory != "none" or category.name not in parents
    }


def _paint(annotations: list[_Annotation], names: dict[str, str], canvas: Pixels, numbers: Numbers) -> None:
    """The format has no order, so small objects are drawn over large ones."""
    regions = []
    for annotation in annotations:
        if annotation.category_id not in names:
            raise ValueError(f"category {annotation.category_id} isn't listed")
        if outline := annotation.outline:
            regions.append((_encoded(outline, *canvas.shape), numbers(names[annotation.category_id])))
        elif annotation.bbox:
            left, top, across, down = annotation.bbox
            paint_box(canvas, left, top, across, down, VOID)
    for runs, number in sorted(regions, key=lambda region: -int(coco_masks.area(region[0]))):
        paint_runs(canvas, decompressed(runs["counts"].decode()), number)


def _encoded(outline: list[list[float]] | _RunLengths, height: int, width: int) -> dict:
    if isinstance(outline, list):
        return coco_masks.merge(coco_masks.frPyObjects(outline, height, width))
    if outline.size != (height, width):
        raise ValueError(f"its size is {outline.size[1]} x {outline.size[0]}, not {width} x {height}")
    counts = decompressed(outline.counts) if isinstance(outline.counts, str) else outline.counts
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError("its run lengths don't add up to the image")
    return coco_masks.frPyObjects({"size": [height, width], "counts": counts}, height, width)
