"""`thriftseg predict`: image files in, mask files out."""

import csv
import io
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import torch

from thriftseg.data.images import IMAGE_KINDS, IMAGE_SUFFIXES
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.spreadsheet import as_text
from thriftseg.inference import outputs
from thriftseg.inference.segmenter import Segmenter
from thriftseg.inference.writing import Header, Row, Writer, read_header
from thriftseg.runtime.console import Progress, duration, say
from thriftseg.runtime.files import file_hash, replacing, text_hash
from thriftseg.runtime.hardware import describe, is_out_of_memory
from thriftseg.runtime.phrases import counted
from thriftseg.runtime.threads import MOST_PIXELS, MOST_THREADS, Result, Work, overlapped

MOST_RENAMED_LISTED = 10
BATCH_FILE_PIXELS = 4_000_000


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
        raise ThriftsegError(f"{', '.join(map(str, inputs))}: no {IMAGE_KINDS} image is there")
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
    headers, refusals = _headers(images, segmenter)
    geotiffs = {path for path, header in headers.items() if header.gets_tiff}
    names = dict(zip(images, outputs.choose_names(images, out, overlays=overlay, geotiffs=geotiffs), strict=True))
    _say_renamed(names, out)

    started, classes = time.monotonic(), segmenter.card.classes
    model_hash = text_hash([file_hash(model / name) for name in (CARD_FILE, WEIGHTS_FILE)])
    writer = Writer(segmenter, out, headers, names, model_hash, overlay, flip, crf)
    rows = {row.image: row for row in map(writer.earlier, headers) if row}
    if kept := len(rows):
        say(f"Kept {counted(kept, 'mask')} that the same model and options made of the same files.")

    def segment(batch: list[Path]) -> Sequence[Row | ThriftsegError]:
        try:
            return [writer.by_windows(batch[0])] if headers[batch[0]].by_windows else writer.whole(batch)
        except Exception as error:  # whatever one file causes, in whichever library, the others are done
            failure = _failure(batch[0], error, out)
        return [row for path in batch for row in segment([path])] if len(batch) > 1 else [failure]

    due = {path: header for path, header in headers.items() if path not in rows}
    tasks = [(pixels, partial(segment, batch)) for pixels, batch in _batches(due, segmenter)]
    large = (segment([path]) for path in due if due[path].by_windows)
    try:
        with Progress("Predicting", len(images), kept) as progress:
            for row in chain(refusals, chain.from_iterable(chain(_side_by_side(tasks, segmenter.device), large))):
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


def _headers(images: list[Path], segmenter: Segmenter) -> tuple[dict[Path, Header], list[ThriftsegError]]:
    """And why other files are refused."""
    headers, refusals = {}, []
    for path in images:
        try:
            if not (header := read_header(path)).by_windows:
                segmenter.working_size(*header.size)
            headers[path] = header
        except ThriftsegError as error:
            refusals.append(_failure(path, error))
    return headers, refusals


def _batches(headers: dict[Path, Header], segmenter: Segmenter) -> list[tuple[int, list[Path]]]:
    """(pixels, files that the network sees at one size)"""
    by_size = defaultdict(list)
    for path, header in headers.items():
        if not header.by_windows:
            working_size = segmenter.working_size(*header.size)
            by_size[working_size].append((max(math.prod(header.size), math.prod(working_size)), path))
    batches = []
    for working_size, files in by_size.items():
        largest = max(files)[0]
        count = min(segmenter.batch_size(working_size), math.ceil(BATCH_FILE_PIXELS / largest))
        paths = [path for _, path in files]
        batches += [(largest * count, paths[start : start + count]) for start in range(0, len(paths), count)]
    return batches


def _failure(path: Path, error: Exception, out: Path | None = None) -> ThriftsegError:
    if isinstance(error, OSError):  # reading names its own
        return ThriftsegError(f"{path}: its result could not be written to {out}: {error.strerror or error}")
    if isinstance(error, ThriftsegError):
        return ThriftsegError(f"{path}: {str(error).removeprefix(f'{path}: ')}")
    cause = "there is not enough memory for it" if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
    return ThriftsegError(f"{path}: {cause}")


def _write_table(table: Path, rows: list[Row], classes: list[LabelClass]) -> None:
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
