"""Decides which class each value in a data set's masks stands for."""

from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.masks import COLOURED, WHITE_16, code_of, colour_of, describe_code
from thriftseg.data.sources.class_lists import ClassList, Entry, is_background, is_ignored, label_classes
from thriftseg.data.sources.mask_values import Evidence, Tally
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import MAX_CLASSES, VOID, LabelClass, default_colour
from thriftseg.runtime.phrases import some_of
from thriftseg.settings.data import DataSettings

_WHITES = frozenset({VOID, WHITE_16})
_VOC_VOID = code_of(default_colour(VOID))
_VOC_NUMBERS = {code_of(default_colour(number)): number for number in range(MAX_CLASSES)}
_COLOUR_NAMES = {
    code_of(colour): name
    for name, colour in {
        **{"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)},
        **{"cyan": (0, 255, 255), "magenta": (255, 0, 255), "white": (255, 255, 255)},
    }.items()
}
_ARTEFACT_REACH = 40
"""A stray value at most this far from a class's, in every channel, is that class."""
_FEWEST_PIXELS = 20
_TRACE = 1e-3
"""Among colours, a smaller share of black is what was left unpainted, not a background."""


@dataclass(frozen=True)
class Meaning:
    classes: list[LabelClass]
    numbers: dict[int, int]
    """The class number, or VOID, of each code."""
    by_index: bool
    numbered: bool
    """The values are class numbers, so a value close to a class's has nothing to do with it."""
    notes: list[str]
    objects: bool = False
    """Every value that `numbers` lacks is an object of class 1."""

    def translate(self, codes: NDArray) -> NDArray:
        """Class numbers for distinct codes. A stray goes to a class that it is very close to, or else is ignored."""
        numbers = np.array([self.numbers.get(code, 1 if self.objects else -1) for code in codes.tolist()])
        if not self.numbered and (strays := np.flatnonzero(numbers < 0)).size:
            known = _colours(list(self.numbers))
            distances = np.abs(_colours(codes[strays].tolist())[:, None] - known).max(axis=2)
            nearest = np.array(list(self.numbers.values()))[distances.argmin(axis=1)]
            numbers[strays] = np.where(distances.min(axis=1) <= _ARTEFACT_REACH, nearest, VOID)
        return np.where(numbers < 0, VOID, numbers).astype(np.uint8)


def interpret(evidence: Evidence, listed: ClassList | None, settings: DataSettings, root: Path) -> Meaning:
    entries, value_255 = listed.entries if listed else [], settings.value_255
    colours = {code_of(entry.colour) for entry in entries if entry.colour} | {0, _VOC_VOID}
    shows_listed_colours = len(colours) > 2 and set(evidence.by_code.pixels) <= colours
    by_index = evidence.indices_count and not shows_listed_colours
    tally = evidence.by_index if by_index else evidence.by_code
    names = [entry for entry in entries if not is_background(entry.name) and not is_ignored(entry.name)]
    may_be_objects = settings.mask_values == "auto" and evidence.numbers_objects and len(names) < 2
    if may_be_objects or settings.mask_values == "objects":
        return _as_objects(evidence, names, by_index, value_255, root)
    codes = _class_codes(tally, evidence.lossy)
    # GIS programs often call 0 no data where it is the background of a single class.
    nodata = {code for code in evidence.nodata & set(tally.pixels) if len(codes - {code}) > 1}
    nodata -= {0} if any(entry.value == 0 or is_background(entry.name) for entry in entries) else set()
    codes -= nodata
    if len(codes - _WHITES) > MAX_CLASSES:
        raise ThriftsegError(
            f"{root}: the masks hold {len(codes)} or more values; the limit is {MAX_CLASSES} classes. "
            "If each value is one object, set data.mask_values to objects."
        )
    notes: list[str] = []
    if (
        shows_listed_colours
        or any(code >= COLOURED for code in codes)
        or (len(colours) > 2 and not _is_numbering(codes))
    ):
        numbered = False
        ignored = {VOID} if value_255 == "ignore" else set()
        meanings = _by_colour(codes - ignored, tally, listed)
    else:
        numbered = _is_numbering(codes) and not evidence.lossy and bool(codes - {0} - _WHITES)
        ignored, notes = _ignored_whites(codes, evidence, entries, value_255, root)
        meanings = _by_value(codes - ignored, listed, evidence.palette if by_index else {})
    ignored |= {code for code, entry in meanings.items() if is_ignored(entry.name)}
    if value_255 == "class":
        ignored -= _WHITES
    ignored |= nodata
    notes += [f"In the masks, {code} is ignored: the files mark it as no data." for code in sorted(nodata)]
    if listed and numbered and 0 in codes and 0 in meanings and meanings[0] in names and meanings[0].value is None:
        notes.append(
            f"In the masks, 0 is taken for {meanings[0].name}, the first class in {listed.file.name}. "
            "If 0 is the background, add `background` as that file's first line."
        )
    kept = {code: entry for code, entry in meanings.items() if code not in ignored}
    numbers = {code: number for number, code in enumerate(kept)} | dict.fromkeys(ignored, VOID)
    return Meaning(
        label_classes(list(kept.values()), listed.file if listed else root), numbers, by_index, numbered, notes
    )


def _as_objects(evidence: Evidence, names: list[Entry], by_index: bool, value_255: str, root: Path) -> Meaning:
    is_counted_up_to = not 0 < max(evidence.objects, default=0) < VOID - 1
    is_object = value_255 == "class" or (value_255 == "auto" and is_counted_up_to)
    ignored = evidence.nodata - {0} | {_VOC_VOID} | (set() if is_object else _WHITES)
    classes = label_classes([Entry("background"), *(names[:1] or [Entry("foreground")])], root)
    note = "Each value in the masks is taken for one object of the same class (see data.mask_values)."
    return Meaning(classes, {0: 0} | dict.fromkeys(ignored, VOID), by_index, True, [note], objects=True)


def _colours(codes: list[int]) -> NDArray:
    return np.array([colour_of(code) for code in codes], np.int16).reshape(-1, 3)


def _is_numbering(codes: set[int]) -> bool:
    """0, 1, 2, ... rather than grey levels spread out to be seen."""
    numbers = codes - _WHITES
    highest = max(numbers, default=0)
    return highest < MAX_CLASSES and (highest < 20 or 3 * len(numbers) > highest)


def _class_codes(tally: Tally, lossy: bool) -> set[int]:
    """The codes that are meant, without those that anti-aliasing or compression left."""
    codes = set(tally.pixels)
    if max(codes) >= COLOURED and len(codes) > 2 and tally.pixels[0] < _TRACE * tally.pixels.total():
        codes.discard(0)
    solid = {code for code in codes if tally.is_solid(code)}
    thin = codes - solid - _WHITES - {0}
    smeared = VOID in codes and max(thin, default=0) > 200 and len(thin) > len(solid)
    if _is_numbering(codes) and not lossy and not smeared:
        return {code for code in codes if code not in thin or tally.pixels[code] >= _FEWEST_PIXELS or code - 1 in codes}
    meant = codes - thin
    if not lossy and len(thin) <= (16 if max(codes) >= COLOURED else 2):
        lines = {code for code in thin if tally.pixels[code] >= _FEWEST_PIXELS}
        return meant | {code for code in lines if code < COLOURED or not _is_blend(code, meant)}
    # Compression also leaves flat patches a few levels away from a class's own.
    distinct: list[int] = []
    for code in sorted(meant, key=lambda code: (code not in (0, VOID), -tally.pixels[code], code))[: 4 * MAX_CLASSES]:
        if not distinct or np.abs(_colours(distinct) - colour_of(code)).max(axis=1).min() > (
            _ARTEFACT_REACH if lossy else 4
        ):
            distinct.append(code)
    return set(distinct)


def _is_blend(code: int, meant: set[int]) -> bool:
    point = np.array(colour_of(code), float)
    for one, other in combinations(_colours(sorted(meant)[:MAX_CLASSES]).astype(float), 2):
        detour = np.linalg.norm(point - one) + np.linalg.norm(point - other) - np.linalg.norm(one - other)
        if detour < 0.5:
            return True
    return False


def _ignored_whites(
    codes: set[int], evidence: Evidence, entries: list[Entry], value_255: str, root: Path
) -> tuple[set[int], list[str]]:
    """The top value (255, or 65535) if it means "ignore", and a note on how that was decided."""
    if not codes & _WHITES:
        return set(), []
    white = max(codes & _WHITES)
    if value_255 != "auto":
        return ({white} if value_255 == "ignore" else set()), []
    others = codes - {white}
    names = [entry for entry in entries if not is_ignored(entry.name)]
    if any(entry.value == white for entry in entries):
        return set(), []
    if others <= {0} and len(names) <= 2:
        is_class, reason = True, "the masks are black and white"
    elif evidence.palette.get(white) == _VOC_VOID:
        is_class, reason = False, "the palette gives it PASCAL VOC's void colour"
    elif names and _is_numbering(others) and (len(others) >= len(names) or len(names) > len(codes)):
        is_class, reason = False, "the class list has no place for it"
    elif not _is_numbering(others) and min(np.diff(sorted(codes))) >= 16 and max(others) > white // 5:
        is_class, reason = True, "it is one of several grey levels"
    elif _is_numbering(others) and evidence.strokes_on_255:
        is_class, reason = False, "it surrounds sparse labels"
    # Where some masks hold 0 and 1 and the rest 0 and 255, two tools may have written the same class.
    elif _is_numbering(others) and (len(others - {0}) > 1 or evidence.white_beside_objects):
        is_class, reason = False, "the other values are class numbers"
    else:
        raise ThriftsegError(
            f"{root}: the masks hold {some_of(sorted(others), 8)} and {white}, and don't show whether {white} is a "
            "class or marks pixels to ignore. Set data.value_255 to class or ignore."
        )
    verdict = "is a class" if is_class else "is ignored"
    return (set() if is_class else {white}), [f"In the masks, {white} {verdict}: {reason} (see data.value_255)."]


def _by_value(codes: set[int], listed: ClassList | None, palette: dict[int, int]) -> dict[int, Entry]:
    numbers = codes - _WHITES
    if listed is None:
        values = sorted(codes | set(range(max(numbers, default=0) + 1)) if _is_numbering(codes) else codes)
        meanings = {value: Entry("background" if value == 0 else f"class_{value}") for value in values}
        if len(values) == 2 and values[0] == 0:
            meanings[values[1]] = Entry("foreground")
    else:
        meanings = _listed_values(codes, listed)
    shown = {value: colour_of(palette[value]) for value in meanings if palette.get(value, 0) >= COLOURED and value}
    return {value: replace(entry, colour=entry.colour or shown.get(value)) for value, entry in meanings.items()}


def _listed_values(codes: set[int], listed: ClassList) -> dict[int, Entry]:
    entries = listed.entries
    first = int(
        entries[0].value is None
        and not any(is_background(entry.name) for entry in entries)
        and (len(entries) in codes if _is_numbering(codes) and not codes & _WHITES else len(codes) > len(entries))
    )
    meanings = {first + n if entry.value is None else entry.value: entry for n, entry in enumerate(entries)}
    if 0 not in meanings and 0 in codes:
        meanings[0] = Entry("background" if all(entry.name != "background" for entry in entries) else "class_0")
    meanings = dict(sorted(meanings.items()))
    unlisted = codes - set(meanings)
    if not unlisted or (_is_numbering(codes) and not unlisted & _WHITES) or not _is_numbering(set(meanings)):
        return meanings
    counted = [entry for value, entry in meanings.items() if value != VOID]
    if len(counted) == len(codes):  # the list counts 0, 1, 2 where the masks show 0, 128, 255
        return dict(zip(sorted(codes), counted, strict=True))
    raise ThriftsegError(
        f"{listed.file}: lists {len(counted)} classes, but the masks hold the values {some_of(sorted(codes), 8)}. "
        "Give each class its value, as in `road,255`."
    )


def _by_colour(codes: set[int], tally: Tally, listed: ClassList | None) -> dict[int, Entry]:
    entries = listed.entries if listed else []
    follows_voc = codes - {_VOC_VOID} <= set(_VOC_NUMBERS)
    if entries and entries[0].colour:
        meanings = {code_of(entry.colour): entry for entry in entries if entry.colour}
        if 0 in codes and 0 not in meanings and not any(is_background(entry.name) for entry in entries):
            meanings = {0: Entry("background")} | meanings
        meanings = dict(sorted(meanings.items(), key=lambda item: not is_background(item[1].name)))
    elif listed and follows_voc:
        numbered = _listed_values({_VOC_NUMBERS[code] for code in codes - {_VOC_VOID}}, listed)
        meanings = {code_of(default_colour(value)): entry for value, entry in numbered.items()}
    else:
        ordered = sorted(
            codes - {_VOC_VOID} if follows_voc else codes, key=lambda code: _VOC_NUMBERS[code] if follows_voc else code
        )
        if 0 not in codes:
            ordered.sort(key=lambda code: 2 * tally.pixels[code] < tally.pixels.total())
        meanings = {code: Entry(_colour_name(code), colour=colour_of(code)) for code in ordered}
        if listed and (0 not in codes or len(codes) != 2 or len(entries) > 2):
            shown = some_of([describe_code(code) for code in ordered])
            raise ThriftsegError(
                f"{listed.file}: doesn't say which class has which of the masks' colours, {shown}. "
                "Give each class its colour, as in `road,128,64,128`."
            )
        meanings |= {
            code: replace(entry, colour=colour_of(code))
            for code, entry in zip(ordered[::-1], entries[::-1], strict=False)
        }
    if _VOC_VOID in codes and (follows_voc or listed):
        meanings.setdefault(_VOC_VOID, Entry("void"))
    return meanings


def _colour_name(code: int) -> str:
    return "background" if code == 0 else _COLOUR_NAMES.get(code) or "rgb_{}_{}_{}".format(*colour_of(code))


def is_made_up(label: LabelClass) -> bool:
    """Whether its name is one that a colour gets where no file names it."""
    return label.name == _colour_name(code_of(label.colour))
