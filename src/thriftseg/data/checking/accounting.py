"""What each file of a source became."""

import os
from collections import Counter
from pathlib import Path

from thriftseg.data.catalog import Catalog, LeftOut, Problem, Sample
from thriftseg.data.images import IMAGE_SUFFIXES, list_files
from thriftseg.data.sources.unread import unread_format
from thriftseg.data.tiff import file_and_page

ROLES = "images", "masks", "annotations", "unused"


def account(
    root: Path, catalog: Catalog, used: list[Sample], left_out: list[LeftOut], problems: list[Problem]
) -> tuple[dict[str, int], list[LeftOut]]:
    """How many files have each role, and `left_out` with a reason for every other file that is unused."""
    roles = dict.fromkeys(catalog.annotation_files, "annotations")
    gone = {entry.file: entry for entry in left_out}
    for sample in used:
        labels = (file_and_page(file)[0] for file in (sample.mask_file, *sample.more_mask_files) if file)
        roles |= {file: roles.get(file, "masks") for file in labels} | {file_and_page(sample.image)[0]: "images"}
    reasons = {str(each.mask_file): "its image is left out" for each in catalog.samples}
    reasons |= {str(each.image): "its labels can't be used" for each in catalog.samples}
    reasons |= {problem.file: problem.message for problem in problems if problem.stops_run}
    seen = set(list_files(root))
    files = sorted(seen | {Path(parent, name) for parent, _, names in os.walk(root) for name in names})
    for file in (file for file in files if file not in roles and str(file) not in gone):
        reason = reasons.get(str(file)) or _why_unused(file, catalog) if file in seen else "a hidden or system file"
        gone[str(file)] = LeftOut(str(file), reason)
    counts = Counter(roles.get(file, "unused") for file in files)
    return {role: counts[role] for role in ROLES}, list(gone.values())


def _why_unused(file: Path, catalog: Catalog) -> str:
    if catalog.has_protocols:
        return "not needed for this data.voc_protocol"
    if file.suffix.lower() in IMAGE_SUFFIXES:
        return "its image or its labels can't be used"
    return unread_format(file) or "not an image, a mask, or a file of shapes, classes or splits"
