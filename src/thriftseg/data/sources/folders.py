"""Images with mask files, as `data.images` and `data.masks` pair them."""

from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from thriftseg.data.catalog import Catalog, LeftOut, Problem, Sample
from thriftseg.data.checking.problems import Blocker
from thriftseg.data.sources.mask_files import add_masks
from thriftseg.data.sources.patterns import Match, Pairing, Patterns, given_patterns, pair
from thriftseg.data.sources.proposal import Proposer, offer
from thriftseg.data.sources.roles import BY_PRODUCT, kinds_of, likely_masks, looks_like_mask
from thriftseg.data.sources.tree import Tree
from thriftseg.data.tiff import pages_of
from thriftseg.runtime.phrases import counted, some_of


def read_folders(tree: Tree, drawn: Set[Path]) -> Catalog:
    """All but the `drawn` images, which have shapes in an annotation file."""
    catalog = Catalog("images and masks", [], [])
    pairing = _paired(tree, drawn, catalog)
    for mask, fits in pairing.unpaired.items():  # those in data.exclude lose their problem later
        cause = f"this mask fits several images: {some_of(list(map(tree.name, fits)))}"
        catalog.problems.append(Problem(str(mask), cause if fits else "a mask without an image"))
    masks: dict[Path, list[Match]] = {}
    for image, match in pairing.images.items():
        given, pages = pairing.masks.get(image, []), pages_of(image)
        own = [(mask, pages_of(mask.path)) for mask in given if not tree.excludes(mask.path)]
        if image in drawn or tree.excludes(image) or (given and not own):
            cause = "has shapes in an annotation file, which are used" if image in drawn else "is in data.exclude"
            catalog.left_out += [LeftOut(str(mask.path), f"its image {cause}") for mask, _ in own]
            catalog.left_out += [LeftOut(str(image), "its mask is in data.exclude")] * (image not in drawn)
        elif odd := next((theirs for _, theirs in own if len(theirs) != len(pages)), None):
            message = f"has {counted(len(pages), 'page')}, but its mask has {counted(len(odd), 'page')}"
            catalog.problems.append(Problem(str(image), message))
        else:
            split = match.split or next((mask.split for mask, _ in own), None)
            group = match.group or next((mask.group for mask, _ in own), None)
            catalog.samples += [Sample(tree.name(page), page, split=split, group=group) for page in pages]
            masks |= {page: [m._replace(path=theirs[n]) for m, theirs in own] for n, page in enumerate(pages) if own}
    if masks:
        add_masks(tree, masks, catalog)
    return catalog


def _paired(tree: Tree, drawn: Set[Path], catalog: Catalog) -> Pairing:
    given, pictures = given_patterns(tree), []
    is_asked_for = any(map(BY_PRODUCT.search, (*given.images, *given.masks)))
    for path in tree.pictures:
        if BY_PRODUCT.search(tree.name(path)) and not is_asked_for and path not in drawn:
            catalog.left_out.append(LeftOut(str(path), "a preview or another by-product of a labelling tool"))
        else:
            pictures.append(path)
    patterns, suspects = (given, set[Path]()) if all(given) else _proposed(tree, pictures, given, drawn)
    pairing = pair(tree, pictures, patterns)
    paired = pairing.paired()
    if all(given):  # `{id}.png` may also match another labeller's masks
        suspects = likely_masks(tree, [path for path in pictures if not tree.excludes(path)], {*drawn, *pairing.masks})
    if not paired and (any(given) or not drawn):
        _explain_nothing_paired(tree, pictures, given, suspects, catalog)
    for path in (path for path in pictures if path not in paired and path not in pairing.unpaired):
        if path in suspects and not given.masks:
            pairing.unpaired[path] = []
        elif path in suspects or not (path in pairing.images or path in drawn or tree.excludes(path)):
            reason = "looks like a mask, but is not in data.masks" if path in suspects else "is not in data.images"
            catalog.left_out.append(LeftOut(str(path), reason))
            catalog.problems.append(Problem(str(path), f"is left out, as it {reason}", stops_run=False))
    pairing.images = {path: match for path, match in pairing.images.items() if path not in suspects}
    catalog.patterns = {name: list(texts) for name, texts in patterns._asdict().items() if paired}
    return pairing


def _proposed(tree: Tree, pictures: list[Path], given: Patterns, drawn: Set[Path]) -> tuple[Patterns, set[Path]]:
    """And the pictures that look like masks."""
    pictures = [path for path in pictures if not tree.excludes(path)]
    suspects, named = likely_masks(tree, pictures, drawn), pair(tree, pictures, given)
    masks = list(named.unpaired) if given.masks else [path for path in pictures if path in suspects]
    suspects.update(masks)
    images = [path for path in (named.images if given.images else pictures) if path not in suspects]
    return Proposer(tree, images, masks).propose(), suspects


def _explain_nothing_paired(
    tree: Tree, pictures: list[Path], given: Patterns, suspects: set[Path], catalog: Catalog
) -> None:
    """Offers the patterns that would hold if the flattest kind of picture were the masks."""
    free, readings = replace(tree, settings=tree.settings.model_copy(update={"images": None, "masks": None})), []
    likely = likely_masks(free, pictures, set()) if any(given) else suspects
    guesses = [likely] if likely else [set(kind) for kind in kinds_of(pictures).values() if looks_like_mask(kind[0])]
    for guess in guesses[:3]:
        images = [path for path in pictures if path not in guess]
        readings += [each for each in [Proposer(free, images, sorted(guess)).propose()] if each.masks]
    if suspects and len(suspects) == len(pictures):
        catalog.problems.append(Blocker(str(tree.root), "holds masks but no images; give the folder that holds both"))
    elif any(given) or readings:
        cause = f"{given} pairs no mask with an image" if any(given) else "no picture is clearly a mask"
        catalog.problems.append(Blocker(str(tree.root), f"{cause}. {offer(readings)}" if readings else cause))
