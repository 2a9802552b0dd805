"""Predicts image files and writes each one's results, or finds those of an earlier run."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thriftseg.data.bands import channels_of, visible
from thriftseg.data.catalog import Pixels
from thriftseg.data.images import MAX_PIXELS, Stored, image_size, read_stored
from thriftseg.data.tiff import file_and_page, is_tiff, open_tiff
from thriftseg.formats.labels import VOID
from thriftseg.inference import outputs
from thriftseg.inference.geotiff import write_geotiff
from thriftseg.inference.pixels import as_model_sees
from thriftseg.inference.rasters import READ_ROWS, Raster, RasterPrediction, is_large, lacks_data
from thriftseg.inference.segmenter import Segmentation, Segmenter
from thriftseg.inference.sidecars import copy_sidecars, sidecars_of
from thriftseg.runtime.console import Progress
from thriftseg.runtime.files import file_hash, text_hash


class Header(NamedTuple):
    size: tuple[int, int]
    by_windows: bool = False
    georeferenced: bool = False

    @property
    def gets_png(self) -> bool:
        return math.prod(self.size) <= MAX_PIXELS

    @property
    def gets_tiff(self) -> bool:
        return self.georeferenced or not self.gets_png


def read_header(path: Path) -> Header:
    if not is_tiff(path):
        return Header(image_size(path))
    with open_tiff(path) as tiff:
        size = (tiff.width, tiff.height) if tiff.orientation >= 5 else (tiff.height, tiff.width)
        return Header(size, is_large(tiff), bool(tiff.geography))


class Row(NamedTuple):
    image: Path
    mask: Path
    size: tuple[int, ...]
    confidence: float
    class_pixels: list[int]


@dataclass
class Writer:
    segmenter: Segmenter
    out: Path
    headers: dict[Path, Header]
    names: dict[Path, str]
    model_hash: str
    overlay: bool
    flip: bool
    crf: bool

    def earlier(self, path: Path) -> Row | None:
        """If the same model and options made its results of the same file."""
        files = self._masks(path)
        with suppress(OSError):  # predicting it will say what is wrong
            whole = all(map(Path.exists, files + [outputs.overlay_path(self.out, self.names[path])] * self.overlay))
            if whole and (found := outputs.earlier_result(files[-1], self._source(path))):
                return Row(path, files[0], *found[:2], found[2][: len(self.segmenter.card.classes)])
        return None

    def whole(self, batch: list[Path]) -> list[Row]:
        stored = list(map(read_stored, batch))
        images = [as_model_sees(each, self.segmenter.card) for each in stored]
        voids = [_void_in(each) if each.georeferenced else None for each in stored]
        del stored
        results = self.segmenter.segment_many(images, flip=self.flip, crf=self.crf)
        return [self._write(*each) for each in zip(batch, images, voids, results, strict=True)]

    def _write(self, path: Path, image: Pixels, void: np.ndarray | None, result: Segmentation) -> Row:
        files, classes, mask = self._masks(path), self.segmenter.card.classes, result.mask
        copy_sidecars(path, files)
        if self.overlay:  # first, since a mask marks its image as done
            outputs.write_overlay(outputs.overlay_path(self.out, self.names[path]), image, mask, classes)
        class_pixels = outputs.write_mask(files[0], mask, classes, self._source(path), result.confidence)
        if void is not None:
            with open_tiff(path) as tiff:
                rows, facts = [np.where(void, np.uint8(VOID), mask)], self._facts(path, result.confidence)
                class_pixels = write_geotiff(files[-1], tiff, rows, classes, lambda: facts)
        return Row(path, files[0], mask.shape, result.confidence, class_pixels)

    def by_windows(self, path: Path) -> Row:
        header, files, classes = self.headers[path], self._masks(path), self.segmenter.card.classes
        copy_sidecars(path, files)
        with open_tiff(path) as tiff:
            raster = Raster(tiff, self.segmenter.card)
            prediction = RasterPrediction(self.segmenter, raster, flip=self.flip, crf=self.crf)
            step = 1 if header.gets_png else outputs.overlay_step(*header.size)
            kept = np.empty([math.ceil(side / step) for side in header.size], np.uint8)
            rows, class_pixels = _keeping(iter(prediction), kept, step, path.name, tiff.height), list[int]()

            def finish() -> dict[str, object]:
                if self.overlay:
                    self._overlay_by_windows(path, raster, kept)
                if header.gets_png:
                    source = self._source(path)
                    class_pixels[:] = outputs.write_mask(files[0], kept, classes, source, prediction.confidence)
                return self._facts(path, prediction.confidence)

            if header.gets_tiff:
                class_pixels[:] = write_geotiff(files[-1], tiff, raster.with_nodata(rows), classes, finish)
            else:
                deque(rows, 0)
                finish()
        return Row(path, files[0], header.size, prediction.confidence, class_pixels)

    def _overlay_by_windows(self, path: Path, raster: Raster, mask: Pixels) -> None:
        header, parts = self.headers[path], []
        step = outputs.overlay_step(*header.size)
        for top in range(0, header.size[0], READ_ROWS):
            rows = raster.pixels(top, min(top + READ_ROWS, header.size[0]))
            parts.append(visible(rows[-top % step :: step, ::step]).copy())
        file, mask = outputs.overlay_path(self.out, self.names[path]), mask[::step, ::step] if header.gets_png else mask
        outputs.write_overlay(file, np.concatenate(parts), mask, self.segmenter.card.classes)

    def _masks(self, path: Path) -> list[Path]:
        """The last is written last."""
        header, name = self.headers[path], self.names[path]
        png, tiff = outputs.mask_path(self.out, name), outputs.geotiff_path(self.out, name)
        return [png] * header.gets_png + [tiff] * header.gets_tiff

    def _source(self, path: Path) -> str:
        file, page = file_and_page(path)
        options = self.segmenter.runtime, self.overlay, self.flip, self.crf
        beside = [file_hash(each) for each in sidecars_of(file) if each]
        return text_hash(self.model_hash, options, file_hash(file), page, *beside)

    def _facts(self, path: Path, confidence: float) -> dict[str, object]:
        return {"comment": outputs.MARK, "source": self._source(path), "confidence": confidence}


def _void_in(stored: Stored) -> np.ndarray:
    return lacks_data(stored.values, stored.nodata, channels_of(stored.values, stored.has_alpha).is_transparent)


def _keeping(rows: Iterator[Pixels], kept: Pixels, step: int, name: str, height: int) -> Iterator[Pixels]:
    """Passes the rows on, and copies every `step`-th pixel into `kept`."""
    top = 0
    with Progress(f"Predicting {name}", height) as progress:
        for part in rows:
            picked = part[-top % step :: step, ::step]
            kept[math.ceil(top / step) :][: len(picked)] = picked
            top += len(part)
            progress.advance(len(part))
            yield part
