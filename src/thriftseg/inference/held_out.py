"""Which of a folder's labelled images can score a model fairly."""

from dataclasses import replace

from thriftseg.data.catalog import Catalog
from thriftseg.data.checking.survey import Survey, Surveyed, survey
from thriftseg.data.splitting.groups import Kinship
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import StudyImages
from thriftseg.formats.splits import SPLITS, Split
from thriftseg.settings.data import DataSettings


def choose_images(
    catalog: Catalog, settings: DataSettings, split: Split | None, study: StudyImages | None
) -> tuple[Survey, Split | None, list[str]]:
    """The images, their split, and notes on the choice. A split is the data's own or, failing that, the study's."""
    labelled = [sample for sample in catalog.samples if sample.mask]
    given = [name for name in SPLITS if any(sample.split == name for sample in labelled)]
    split = split or ("test" if "test" in given else None)
    # An image that is listed in two splits counts once.
    samples = {sample.name: sample for sample in labelled if split not in given or sample.split == split}
    found = survey(replace(catalog, samples=list(samples.values())), settings)
    found.require_usable()
    items, notes = found.items, list(catalog.notes)
    if split and split not in given:
        digests = set(getattr(study, split, ()))
        if not (items := [item for item in items if item.short_digest in digests]):
            has = f"it has {', '.join(given)}" if given else "it names no splits"
            raise ThriftsegError(
                f"{settings.source}: has no {split} split ({has}); leave out --split to score the rest"
            )
    if split in ("train", "val") or (study is None and split is None):
        notes.append("If the model was trained or chosen on any of these images, the score is too high.")
    elif study and (seen := _seen(items, study, settings)):
        notes.append(f"Left out, as the model was trained or chosen on them or on their like: {len(seen)} images.")
        if not (items := [item for number, item in enumerate(items) if number not in seen]):
            raise ThriftsegError(
                f"{settings.source}: the model was trained or chosen on all of these images, so they can't score it. "
                "Give it others, or ask for these with --split train or --split val."
            )
    if (full := [item for item in items if not item.sparse]) and len(full) < len(items):
        notes.append(f"Left out, as their labels are scribbles or clicks: {len(items) - len(full)} images.")
    return replace(found, items=full or items), split, notes


def _seen(items: list[Surveyed], study: StudyImages, settings: DataSettings) -> set[int]:
    """With their near-duplicates and groups, but for those that the study itself tested on."""
    used, tested = {*study.train, *study.val}, set(study.test)
    seen = {number for number, item in enumerate(items) if item.short_digest in used}
    if not seen:
        return seen
    kinship = Kinship.of(items, settings.group_by)
    groups = {kinship.group_names[number] for number in seen} - {None}
    kin = {*kinship.near(seen), *(number for number, name in enumerate(kinship.group_names) if name in groups)}
    return seen | {number for number in kin if items[number].short_digest not in tested}
