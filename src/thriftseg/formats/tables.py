"""Small text files that people type or save from a spreadsheet."""

import csv
import io
from pathlib import Path

from thriftseg.errors import ThriftsegError

MAX_TEXT_BYTES = 100_000_000

csv.field_size_limit(MAX_TEXT_BYTES)  # one cell may hold a large mask's run lengths


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ThriftsegError(f"{path}: larger than the limit of {MAX_TEXT_BYTES // 10**6} MB for a list")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ThriftsegError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise ThriftsegError(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8)") from error
    if "\0" in text:
        raise ThriftsegError(f"{path}: not UTF-8 text; save it as UTF-8")
    return text


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each row that isn't blank, with its line number. Cells are parted by commas, semicolons or tabs, and trimmed."""
    text = read_text(path)
    head = text.splitlines()[:50]
    delimiter = max(
        ",;\t", key=lambda mark: (sum(mark in line for line in head), sum(line.count(mark) for line in head))
    )
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ThriftsegError(f"{path}, line {reader.line_num}: {error}") from error
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("sep=")]
