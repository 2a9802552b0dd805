"""splits.csv, which people edit in spreadsheets."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast, get_args

from thriftseg.errors import ThriftsegError
from thriftseg.formats.spreadsheet import as_text
from thriftseg.formats.tables import read_rows
from thriftseg.runtime.files import replacing
from thriftseg.runtime.phrases import fold

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
FORMAT = "v1"
Place = Literal[Split, "none", "overlap"]
"""`none` stays out until the user says otherwise; `overlap` for as long as it would leak."""
_COLUMNS = ("image", "split", "drawn", "listed_as", "content", "source", "settings", "format")


@dataclass(frozen=True, slots=True)
class Row:
    image: str
    split: Place | None
    drawn: Place | None = None
    """What thriftseg chose. A different `split` is a hand edit."""
    listed_as: str = ""
    content: str = ""
    source: str = ""
    settings: str = ""


def write_splits(path: Path, rows: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    writer.writerows([*(as_text(getattr(row, column)) for column in _COLUMNS[:-1]), FORMAT] for row in rows)
    try:
        with replacing(path.resolve(), shared=True) as file:
            file.write(text.getvalue().encode("utf-8-sig", errors="replace"))
    except OSError as error:
        raise ThriftsegError(f"{path}: can't be written: {error.strerror}") from error


def read_splits(path: Path) -> list[Row]:
    lines = read_rows(path)
    if not lines:
        return []
    headers = ([fold(cell).replace(" ", "_") for cell in cells] for _, cells in lines[:20])
    start, header = next(((n, names) for n, names in enumerate(headers) if {"image", "split"} <= set(names)), (0, []))
    if not header:
        raise ThriftsegError(f"{path}: its header should name the columns `image` and `split`")
    rows: dict[tuple[str, ...], Row] = {}
    for line, cells in lines[start + 1 :]:
        if [fold(cell) for cell in cells] == header:
            continue
        row = _parse(dict(zip(header, cells, strict=False)), f"{path}, line {line}")
        if rows.setdefault((row.image, row.listed_as, row.content, row.source, row.settings), row).split != row.split:
            raise ThriftsegError(f"{path}, line {line}: {row.image} is listed twice, with different splits")
    return [row for row in rows.values() if row.image]


def _parse(cells: dict[str, str], where: str) -> Row:
    if fold(cells.get("format", "")) not in ("", FORMAT):
        raise ThriftsegError(f"{where}: format {cells['format']} may come from a newer thriftseg: upgrade")
    places: list[Place | None] = []
    for column in ("split", "drawn"):
        word = fold(cells.get(column, ""))
        if (place := SPLIT_WORDS.get(word, word)) not in ("", *get_args(Place)):
            raise ThriftsegError(f"{where}: {column} should be train, val, test or none, not {cells[column]}")
        places.append(cast(Place, place) or None)
    image, listed_as, content, source, settings = (
        _unescaped(cells.get(column, "")) for column in ("image", "listed_as", "content", "source", "settings")
    )
    if fold(listed_as) not in ("", "labelled", "unlabelled", *SPLITS):
        raise ThriftsegError(
            f"{where}: listed_as has been changed to {listed_as}; only the split column is for editing"
        )
    return Row(image, places[0], places[1], fold(listed_as), fold(content), source, settings.replace("\xa0", " "))


def _unescaped(cell: str) -> str:
    return cell[1:] if as_text(cell[1:]) == cell else cell
