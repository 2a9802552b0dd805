"""`thriftseg check`: what a folder holds, and everything that is wrong with it."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from thriftseg.data.catalog import Catalog, LeftOut, Problem, Sample
from thriftseg.data.checking.accounting import account
from thriftseg.data.checking.contact_sheet import write_contact_sheet
from thriftseg.data.checking.problems import LEAVE_OUT_HINT, Blocker, blocker_from, by_kind
from thriftseg.data.checking.survey import survey
from thriftseg.data.sources.detect import read_catalog
from thriftseg.data.splitting.splits import preview_splits
from thriftseg.errors import ThriftsegError
from thriftseg.formats.splits import SPLITS
from thriftseg.runtime.phrases import printable
from thriftseg.settings.data import DataSettings


@dataclass
class _Findings:
    layout: str = "unknown"
    patterns: dict[str, list[str]] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    bands: int = 3
    labelled: int = 0
    unlabelled: int = 0
    classes: list[dict[str, str | int]] = field(default_factory=list)
    splits: dict[str, int] = field(default_factory=dict)
    folds: int = 0
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    sheet: str | None = None


def check(path: Path, settings: DataSettings, *, as_json: bool, sheet: Path | None) -> int:
    """Returns the exit code: 1 if a run would stop."""
    findings, catalog, used = _Findings(), Catalog("unknown", [], []), list[Sample]()
    try:
        catalog = read_catalog(path, settings)
        used = _examine(catalog, settings, sheet, findings)
    except ThriftsegError as error:
        findings.problems.append(blocker_from(error, path))
    with suppress(ThriftsegError):  # a folder that can't be listed is a problem already
        findings.files, left_out = account(path, catalog, used, findings.left_out, findings.problems)
        findings.left_out = left_out if catalog.samples else findings.left_out
    findings.problems.sort(key=lambda problem: (not problem.stops_run, not isinstance(problem, Blocker), problem.file))
    if as_json:
        print(json.dumps(asdict(findings), indent=1))
    else:
        _show(findings, path)
    return int(any(problem.stops_run for problem in findings.problems))


def _examine(catalog: Catalog, settings: DataSettings, sheet: Path | None, findings: _Findings) -> list[Sample]:
    """Returns the samples that a run would use."""
    found = survey(catalog, settings)
    findings.patterns, findings.bands = catalog.patterns, found.bands.count
    findings.layout, findings.notes, findings.problems = catalog.layout, found.notes, list(found.problems)
    findings.left_out = list(found.left_out)
    findings.labelled = len({sample.name for sample in catalog.samples if sample.mask})
    findings.unlabelled = sum(sample.mask is None for sample in catalog.samples)
    counts = zip(catalog.classes, found.class_pixels, found.class_images, strict=True)
    findings.classes = [{"name": label.name, "pixels": pixels, "images": images} for label, pixels, images in counts]
    if not any(found.class_pixels):
        return [item.sample for item in found.items]
    splits = preview_splits(found, settings)
    findings.splits = {split: len(splits.labelled[split]) for split in SPLITS}
    findings.folds = len(splits.folds)
    findings.notes += splits.notes
    findings.problems += splits.problems
    findings.left_out += splits.left_out
    if sheet:
        _refuse_overwriting(sheet, catalog)
        write_contact_sheet(found, sheet)
        findings.sheet = str(sheet)
    return [item.sample for part in (*splits.labelled.values(), *splits.pool.values()) for item in part]


def _refuse_overwriting(sheet: Path, catalog: Catalog) -> None:
    files = (file for sample in catalog.samples for file in (sample.image, sample.mask_file) if file)
    if sheet.exists() and any(file.exists() and file.samefile(sheet) for file in files):
        raise ThriftsegError(f"{sheet}: is part of the data; choose another name for the contact sheet")


def _show(findings: _Findings, root: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(text: str, style: str = "") -> None:
        console.print("\n    ".join(map(printable, text.split("\n    "))), style=style)  # an offer's lines stay

    def say_all(title: str, style: str, lines: list[tuple[str, str]]) -> None:
        if lines:
            console.print(f"\n{title}: {len(lines):,}", style=style)
        short = (
            (str(Path(file).relative_to(root)) if root in Path(file).parents else file, text) for file, text in lines
        )
        for line in by_kind(short):
            say(f"  {line}")

    say(f"{root}: {findings.layout}", "bold")
    splits = ", ".join(f"{count:,} {split}" for split, count in findings.splits.items())
    splits = f"cross-validated in {findings.folds} folds" if findings.folds else splits
    say(f"{findings.labelled:,} labelled images{f' ({splits})' if splits else ''}, {findings.unlabelled:,} unlabelled")
    if findings.files:
        say("Files: " + ", ".join(f"{count:,} {role}" for role, count in findings.files.items()))
    for name, patterns in findings.patterns.items():
        say(f"data.{name}: {json.dumps(patterns[0] if len(patterns) == 1 else patterns, ensure_ascii=False)}")
    if findings.classes:
        console.print(_class_table(findings.classes))
    for note in findings.notes:
        say(note)
    stopping = [problem for problem in findings.problems if problem.stops_run]
    warnings = [problem for problem in findings.problems if not problem.stops_run]
    say_all("Problems that stop a run", "bold red", [(each.file, each.message) for each in stopping])
    say_all("Warnings, which don't stop a run", "bold yellow", [(each.file, each.message) for each in warnings])
    say_all("Files that are left out", "bold", [(each.file, each.reason) for each in findings.left_out])
    console.print()
    if findings.sheet:
        say(f"Contact sheet: {findings.sheet}")
    if not all(isinstance(problem, Blocker) for problem in stopping):
        say(LEAVE_OUT_HINT)
    say("The data can't be used as it is." if stopping else "The data can be used.", "bold")


def _class_table(classes: list[dict[str, str | int]]) -> Table:
    table = Table(box=None)
    for heading in ("#", "class", "share", "pixels", "images"):
        table.add_column(heading, justify="left" if heading == "class" else "right", overflow="fold")
    total = max(sum(int(label["pixels"]) for label in classes), 1)
    for number, label in enumerate(classes):
        share = f"{int(label['pixels']) / total:.2%}"
        table.add_row(
            str(number), Text(printable(str(label["name"]))), share, f"{label['pixels']:,}", f"{label['images']:,}"
        )
    return table
