"""Users' names and text, as they are compared and quoted."""

import unicodedata
from collections.abc import Sequence


def printable(text: str) -> str:
    """Without line breaks or control characters, which would break a table or drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def some_of(names: Sequence[object], shown: int = 5) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + rest


def fold(text: str) -> str:
    """Equal for names that differ only in case or in how their accents are stored."""
    return unicodedata.normalize("NFC", text).casefold()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
