"""picked.csv: the images that `suggest` chose for being hard. They would bias a score, so they are only trained on."""

import csv
import io
from pathlib import Path

from thriftseg.errors import ThriftsegError
from thriftseg.formats.spreadsheet import as_text
from thriftseg.formats.tables import read_rows
from thriftseg.runtime.files import replacing

FORMAT = "v1"
_HEADER = ["image", "content", "format"]


def read_picked(path: Path) -> dict[str, str]:
    """Each image's name, by the start of its pixels' SHA-256."""
    rows = read_rows(path) if path.exists() else []
    if rows and (rows[0][1][:3] != _HEADER or any(cells[2:3] != [FORMAT] for _, cells in rows[1:])):
        raise ThriftsegError(f"{path}: should have the columns {', '.join(_HEADER)}, with the format {FORMAT}")
    return {cells[1].removeprefix("sha-"): cells[0] for _, cells in rows[1:]}


def write_picked(path: Path, picked: dict[str, str]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(
        [_HEADER, *([as_text(name), f"sha-{digest}", FORMAT] for digest, name in picked.items())]
    )
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))
