"""The report as text: for the terminal, and as Markdown."""

import re

from thriftseg.report import wording
from thriftseg.report.arms import Comparison
from thriftseg.report.study import StudyResults
from thriftseg.report.tables import Table, area_table, baseline_table, factor_tables, score_table
from thriftseg.runtime.phrases import printable

# An underscore inside a word, as in pce_crf, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def terminal(study: StudyResults, comparison: Comparison) -> str:
    blocks = [[printable(study.title)]]
    for table in _tables(comparison):
        rows = _aligned([[printable(cell) for cell in row] for row in [table.header, *table.rows]])
        blocks.append([printable(f"{table.title}. {table.caption}"), *("  " + "  ".join(row) for row in rows)])
    best = comparison.ranked[0]
    timing = f"It takes {wording.speed(best)} an image on {wording.devices(best)}{', before the CRF' * best.crf}."
    blocks.append([printable(line) for line in [*wording.verdict(study, comparison), timing]])
    blocks.append([printable(f"Note: {note}") for note in [*study.notes, *wording.remarks(study, comparison)]])
    # A redirected terminal may not be UTF-8.
    return "\n\n".join("\n".join(block) for block in blocks if block).replace(wording.MISSING, "-")


def markdown(study: StudyResults, comparison: Comparison) -> str:
    blocks = [f"# {_escaped(study.title)}", *(f"> **Note:** {_escaped(note)}" for note in study.notes)]
    blocks.append(_escaped(" ".join(wording.verdict(study, comparison))))
    for table in filter(None, [*_tables(comparison), area_table(study, comparison)]):
        header, *rows = _aligned([[_escaped(cell) for cell in row] for row in [table.header, *table.rows]])
        rule = ["-" * len(header[0]), *(":".rjust(max(len(cell), 2), "-") for cell in header[1:])]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
        blocks += [f"## {_escaped(table.title)}", table.caption, lines]
    blocks += map(_escaped, wording.remarks(study, comparison))
    return "\n\n".join(blocks) + "\n"


def _tables(comparison: Comparison) -> list[Table]:
    tables = [score_table(comparison), baseline_table(comparison), *factor_tables(comparison)]
    return [table for table in tables if table]


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
