"""Patterns from what the names of one image and one mask have in common."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice, product
from pathlib import Path

from thriftseg.data.sources.names import TOKEN, split_named, subject_of, tokens
from thriftseg.data.sources.patterns import WILDCARD, Patterns
from thriftseg.data.sources.tree import Tree

MOST_WILDCARDS = 3


def literal(text: str) -> str:
    return re.sub(r"[*{}$]+", "*", text)


def patterns_for(tree: Tree, image: Path, mask: Path, *, loose: bool = False) -> Iterator[Patterns]:
    """What both names hold becomes `{id}`. With `loose`, what only one holds may become `*`."""
    (*folders, name), (*mask_folders, mask_name) = (tree.name(path).split("/") for path in (image, mask))
    folders, mask_folders = _aligned_folders(folders, mask_folders, tree.shared_depth)
    for stem, mask_stem in _aligned(Path(name).stem, Path(mask_name).stem):
        images = [f"{start}{suffix}" for start in _forms(folders, stem, loose) for suffix in (".*", image.suffix)]
        masks = [f"{start}{mask.suffix}" for start in _forms(mask_folders, mask_stem, loose)]
        yield from (
            Patterns((one,), (other,)) for one, other in product(filter(_is_plain, images), filter(_is_plain, masks))
        )


def _is_plain(pattern: str) -> bool:
    """Two hashes share scraps by chance, and a pattern of all those would take hours to match."""
    return all(len(WILDCARD.findall(name)) <= MOST_WILDCARDS for name in pattern.split("/"))


def _forms(folders: list[str], stem: str, loose: bool) -> list[str]:
    stems, homes = [stem], [folders]
    if loose:
        stems += [re.sub(r"\d+", "*", stem)]
        stems += ["*"] * any("{id}" in folder for folder in folders)
        homes += [[*folders[:n], "*", *folders[n + 1 :]] for n, folder in enumerate(folders) if "{" not in folder][-1:]
    return list(dict.fromkeys("/".join([*home, name]) for home in homes for name in stems))


def _aligned_folders(one: list[str], other: list[str], shared_depth: int) -> tuple[list[str], list[str]]:
    first, second = list(map(literal, one)), list(map(literal, other))
    for _, start, end, other_start, other_end in SequenceMatcher(None, one, other, autojunk=False).get_opcodes():
        own, theirs = range(start, end), range(other_start, other_end)
        alike = ((n, m) for n in own for m in theirs if set(tokens(one[n])) <= set(tokens(other[m])))
        for n, m in zip(own, theirs, strict=True) if len(own) == len(theirs) else islice(alike, 1):
            if n >= shared_depth and any(subject_of((name,)) or split_named(name) for name in (one[n], other[m])):
                splits = {split_named(name, among_others=not subject_of((one[n],))) for name in (one[n], other[m])}
                field = "{split}" if len(splits) == 1 and None not in splits else "{id}"
                first[n], second[m] = (form.replace("{id}", field) for form in next(_aligned(one[n], other[m])))
    return first, second


def _aligned(one: str, other: str) -> Iterator[tuple[str, str]]:
    """With all that they share as `{id}`, and then with only its longest run or one number."""
    for short, long, order in ((one, other, 1), (other, one, -1)):
        if inside := re.search(rf"(?<![^\W_]){re.escape(short)}(?![^\W_])", long, re.IGNORECASE):
            forms = "{id}", f"{literal(long[: inside.start()])}{{id}}{literal(long[inside.end() :])}"
            yield forms[::order]  # type: ignore[misc]
            return
    blocks = SequenceMatcher(None, tokens(one), tokens(other), autojunk=False).get_matching_blocks()[:-1]
    numbers = [
        (a, b, 1) for a, x in enumerate(tokens(one)) for b, y in enumerate(tokens(other)) if x == y and x.isdigit()
    ]
    runs = [(a, b, size) for a, b, size in blocks]
    for kept in (runs, *([run] for run in [*sorted(runs, key=lambda run: -run[2])[:1], *numbers[:4]])):
        yield _with_ids(one, [(a, size) for a, _, size in kept]), _with_ids(other, [(b, size) for _, b, size in kept])


def _with_ids(name: str, runs: list[tuple[int, int]]) -> str:
    spans, text, done = [token.span() for token in TOKEN.finditer(name)], "", 0
    for first, count in runs:
        text, done = f"{text}{literal(name[done : spans[first][0]])}{{id}}", spans[first + count - 1][1]
    return text + literal(name[done:])
