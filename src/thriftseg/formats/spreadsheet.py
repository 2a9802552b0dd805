"""Keeps users' text from running as a formula when a CSV file is opened."""


def as_text(cell: object) -> str:
    """A cell for a CSV writer: numbers as they are, and an apostrophe before text that would start a formula."""
    if isinstance(cell, str) and (
        cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    ):
        return "'" + cell
    return "" if cell is None else str(cell)
