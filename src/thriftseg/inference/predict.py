"""`thriftseg predict`: image files in, mask files out."""

import csv
import io
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from thriftseg.console import Progress, duration, say
from thriftseg.data.catalog import Pixels
from thriftseg.data.images import IMAGE_SUFFIXES, image_size, read_image
from thriftseg.errors import ThriftsegError
from thriftseg.files import replacing
from thriftseg.inference import outputs
from thriftseg.inference.overlap import overlapped
from thriftseg.inference.segmenter import Segmentation, Segmenter
from thriftseg.labels import LabelClass
from thriftseg.spreadsheet import as_text

MOST_RENAMED_LISTED = 10


class _Row(NamedTuple):
    image: Path
    mask: Path
    size: tuple[int, ...]
    confidence: float
    class_pixels: list[int]


def predict_files(
    model: Path, inputs: list[Path], out: Path, *, overlay: bool, flip: bool, crf: bool, table: Path | None
) -> int:
    """Returns the exit code: 1 if any file failed. The others are done all the same."""
    images = outputs.find_images(inputs, out)
    if not images:
        raise ThriftsegError(f"{', '.join(map(str, inputs))}: no JPEG, PNG, TIFF, BMP, WebP or GIF image is there")
    if table and (
        table.is_dir() or table.suffix.lower() in IMAGE_SUFFIXES or table.resolve() in map(Path.resolve, images)
    ):
        raise ThriftsegError(f"{table}: the table needs a file of its own, such as cover.csv")
    segmenter = Segmenter.load(model)
    try:
        for folder in [out, *([table.parent] if table else [])]:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ThriftsegError(f"{error.filename}: cannot be made a folder for the results: {error.strerror}") from error
    names = dict(zip(images, outputs.choose_names(images, out, overlays=overlay), strict=True))
    _say_renamed(names, out)

    started = time.monotonic()
    rows: list[_Row] = []
    in_network: deque[tuple[Path, Pixels | None]] = deque()

    def readable() -> Iterator[Pixels]:
        for path, pixels in zip(images, overlapped(_reading(path, segmenter) for path in images), strict=True):
            if isinstance(pixels, ThriftsegError):
                say(str(pixels))
                progress.advance()
            else:
                in_network.append((path, pixels if overlay else None))
                yield pixels

    def writing(result: Segmentation) -> tuple[int, Callable[[], _Row | ThriftsegError]]:
        path, pixels = in_network.popleft()
        return result.mask.size, partial(_write, path, pixels, result, out, names[path], segmenter.card.classes)

    with Progress("Predicting", len(images)) as progress:
        for row in overlapped(map(writing, segmenter.segment_many(readable(), flip=flip, crf=crf))):
            if isinstance(row, ThriftsegError):
                say(str(row))
            else:
                rows.append(row)
            progress.advance()
    if table:
        _write_table(table, rows, segmenter.card.classes)
    failed = len(images) - len(rows)
    done = f"Wrote {len(rows)} mask{'s' * (len(rows) != 1)} to {out} in {duration(time.monotonic() - started)}."
    say(f"{done} {failed} of {len(images)} files failed." if failed else done)
    return int(failed > 0)


def _say_renamed(names: dict[Path, str], out: Path) -> None:
    renamed = [f"  {path} -> {outputs.mask_path(out, name)}" for path, name in names.items() if name != path.stem]
    if renamed:
        say(f"Masks that get a longer name, because the usual one is shared or holds another file ({len(renamed)}):")
        say("\n".join(renamed[:MOST_RENAMED_LISTED] + ["  ..."] * (len(renamed) > MOST_RENAMED_LISTED)))


def _reading(path: Path, segmenter: Segmenter) -> tuple[int, Callable[[], Pixels | ThriftsegError]]:
    try:
        size = image_size(path)
        segmenter.working_size(*size)
    except ThriftsegError as error:
        refusal = ThriftsegError(f"{path}: {str(error).removeprefix(f'{path}: ')}")
        return 0, lambda: refusal
    return math.prod(size), partial(_read, path)


def _read(path: Path) -> Pixels | ThriftsegError:
    try:
        return read_image(path)
    except ThriftsegError as error:
        return error


def _write(
    path: Path, image: Pixels | None, result: Segmentation, out: Path, name: str, classes: list[LabelClass]
) -> _Row | ThriftsegError:
    target = outputs.mask_path(out, name)
    try:
        class_pixels = outputs.write_mask(target, result.mask, classes)
        if image is not None:
            outputs.write_overlay(outputs.overlay_path(out, name), image, result.mask, classes)
    except OSError as error:
        return ThriftsegError(f"{path}: its result could not be written to {out}: {error.strerror or error}")
    return _Row(path, target, result.mask.shape, result.confidence, class_pixels)


def _write_table(table: Path, rows: list[_Row], classes: list[LabelClass]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["image", "mask", "width", "height", "confidence", *(as_text(label.name) for label in classes)])
    for row in rows:
        height, width = row.size
        cover = (f"{pixels / (height * width):.6g}" for pixels in row.class_pixels)
        writer.writerow(
            [as_text(str(row.image)), as_text(str(row.mask)), width, height, f"{row.confidence:.4f}", *cover]
        )
    try:
        with replacing(table) as file:
            file.write(text.getvalue().encode(errors="backslashreplace"))
    except OSError as error:
        raise ThriftsegError(f"{table}: {error.strerror}") from error
