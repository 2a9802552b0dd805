"""`thriftseg predict`: image files in, mask files out."""

import csv
import io
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import torch

from thriftseg.data.catalog import Pixels
from thriftseg.data.images import IMAGE_SUFFIXES, image_size, read_values
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.spreadsheet import as_text
from thriftseg.inference import outputs
from thriftseg.inference.pixels import as_trained
from thriftseg.inference.segmenter import Segmentation, Segmenter
from thriftseg.runtime.console import Progress, duration, say
from thriftseg.runtime.files import file_hash, replacing, text_hash
from thriftseg.runtime.hardware import describe, is_out_of_memory
from thriftseg.runtime.phrases import counted
from thriftseg.runtime.threads import MOST_PIXELS, MOST_THREADS, Result, Work, overlapped

MOST_RENAMED_LISTED = 10
BATCH_FILE_PIXELS = 4_000_000


class _Row(NamedTuple):
    image: Path
    mask: Path
    size: tuple[int, ...]
    confidence: float
    class_pixels: list[int]


def predict_files(
    model: Path,
    inputs: list[Path],
    out: Path,
    *,
    overlay: bool,
    flip: bool,
    crf: bool,
    table: Path | None,
    exact: bool = False,
) -> int:
    """Returns the exit code: 1 if any file failed. The others are done all the same."""
    images = outputs.find_images(inputs, out)
    if not images:
        raise ThriftsegError(f"{', '.join(map(str, inputs))}: no JPEG, PNG, TIFF, BMP, WebP or GIF image is there")
    if table and (
        table.is_dir() or table.suffix.lower() in IMAGE_SUFFIXES or table.resolve() in map(Path.resolve, images)
    ):
        raise ThriftsegError(f"{table}: the table needs a file of its own, such as cover.csv")
    segmenter = Segmenter.load(model, exact=exact)
    try:
        for folder in [out, *([table.parent] if table else [])]:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ThriftsegError(f"{error.filename}: cannot be made a folder for the results: {error.strerror}") from error
    names = dict(zip(images, outputs.choose_names(images, out, overlays=overlay), strict=True))
    _say_renamed(names, out)

    started = time.monotonic()
    classes, parts = segmenter.card.classes, [model / name for name in (CARD_FILE, WEIGHTS_FILE)]
    how = text_hash(list(map(file_hash, parts)), segmenter.runtime, overlay, flip, crf)

    def source(path: Path) -> str:
        return text_hash(how, file_hash(path))

    rows = {row.image: row for row in _done_earlier(names, out, source, len(classes), overlay=overlay)}
    if kept := len(rows):
        say(f"Kept {counted(kept, 'mask')} that the same model and options made of the same files.")

    def segment(batch: list[Path]) -> list[_Row | ThriftsegError]:
        try:
            read = [as_trained(read_values(path), segmenter.card.value_ranges) for path in batch]
            results = zip(batch, read, segmenter.segment_many(read, flip=flip, crf=crf), strict=True)
            return [
                _write(path, pixels if overlay else None, result, out, names[path], classes, source(path))
                for path, pixels, result in results
            ]
        except Exception as error:  # whatever one file causes, in whichever library, the others are done
            failure = _failure(batch[0], error)
        return [row for path in batch for row in segment([path])] if len(batch) > 1 else [failure]

    batches, refusals = _batches([path for path in images if path not in rows], segmenter)
    tasks = [(pixels, partial(segment, batch)) for pixels, batch in batches]
    try:
        with Progress("Predicting", len(images), kept) as progress:
            for row in chain(refusals, chain.from_iterable(_side_by_side(tasks, segmenter.device))):
                if isinstance(row, ThriftsegError):
                    say(str(row))
                else:
                    rows[row.image] = row
                progress.advance()
    finally:
        if table and (rows or not table.exists()):
            _write_table(table, [rows[path] for path in images if path in rows], classes)
    failed = len(images) - len(rows)
    done = f"Wrote {counted(len(rows) - kept, 'mask')} to {out} in {duration(time.monotonic() - started)}"
    done += f" ({describe(segmenter.device, segmenter.runtime)})."
    say(f"{done} {failed} of {len(images)} files failed." if failed else done)
    return int(failed > 0)


def _done_earlier(
    names: dict[Path, str], out: Path, source: Callable[[Path], str], classes: int, *, overlay: bool
) -> Iterator[_Row]:
    for path, name in names.items():
        mask, whole = outputs.mask_path(out, name), not overlay or outputs.overlay_path(out, name).exists()
        with suppress(OSError):  # predicting it will say what is wrong
            if whole and mask.exists() and (earlier := outputs.earlier_result(mask, source(path))):
                size, confidence, class_pixels = earlier
                yield _Row(path, mask, size, confidence, class_pixels[:classes])


def _side_by_side(tasks: Sequence[Work[Result]], device: torch.device) -> Iterator[Result]:
    """For tasks that run a network. A CPU does more with a task on each core than with all cores on each task."""
    cores = torch.get_num_threads()
    fitting = math.ceil(MOST_PIXELS / max((pixels for pixels, _ in tasks), default=1))
    threads = max(1, min(MOST_THREADS, len(tasks), fitting, cores if device.type == "cpu" else MOST_THREADS))
    torch.set_num_threads(max(1, cores // threads))
    try:
        yield from overlapped(tasks, threads) if threads > 1 else (work() for _, work in tasks)
    finally:
        torch.set_num_threads(cores)


def _say_renamed(names: dict[Path, str], out: Path) -> None:
    renamed = [f"  {path} -> {outputs.mask_path(out, name)}" for path, name in names.items() if name != path.stem]
    if renamed:
        say(f"Masks that get a longer name, because the usual one is shared or holds another file ({len(renamed)}):")
        say("\n".join(renamed[:MOST_RENAMED_LISTED] + ["  ..."] * (len(renamed) > MOST_RENAMED_LISTED)))


def _batches(images: list[Path], segmenter: Segmenter) -> tuple[list[tuple[int, list[Path]]], list[ThriftsegError]]:
    """(pixels, files that the network sees at one size), from the files' headers; and why other files are refused."""
    by_size, refusals = defaultdict(list), []
    for path in images:
        try:
            size = image_size(path)
            working_size = segmenter.working_size(*size)
        except ThriftsegError as error:
            refusals.append(_failure(path, error))
        else:
            by_size[working_size].append((max(math.prod(size), math.prod(working_size)), path))
    batches = []
    for working_size, files in by_size.items():
        largest = max(files)[0]
        count = min(segmenter.batch_size(working_size), math.ceil(BATCH_FILE_PIXELS / largest))
        paths = [path for _, path in files]
        batches += [(largest * count, paths[start : start + count]) for start in range(0, len(paths), count)]
    return batches, refusals


def _failure(path: Path, error: Exception) -> ThriftsegError:
    if isinstance(error, ThriftsegError):
        return ThriftsegError(f"{path}: {str(error).removeprefix(f'{path}: ')}")
    cause = "there is not enough memory for it" if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
    return ThriftsegError(f"{path}: {cause}")


def _write(
    path: Path, image: Pixels | None, result: Segmentation, out: Path, name: str, classes: list[LabelClass], source: str
) -> _Row | ThriftsegError:
    target = outputs.mask_path(out, name)
    try:
        if image is not None:  # first, since a mask marks its image as done
            outputs.write_overlay(outputs.overlay_path(out, name), image, result.mask, classes)
        class_pixels = outputs.write_mask(target, result.mask, classes, source, result.confidence)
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
