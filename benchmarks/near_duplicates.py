"""python -m benchmarks.near_duplicates OUT FOLDER...: false and missed pairs among the photos of each folder.

Misses are counted on edited copies, which are hidden among the photos. Whether a pair of the photos themselves is false
takes a look, so those are drawn side by side in OUT/<number of the folder>.png.
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance
from scipy.cluster.hierarchy import DisjointSet

from thriftseg.data.images import list_files, read_image
from thriftseg.data.splitting.near_duplicates import near_duplicates, signature

COPIES_OF_EACH_KIND = 40
SHOWN_PAIRS, SHOWN_SIDE, ACROSS = 96, 120, 8


def _cropped(photo, random):
    left, top = random.uniform(0, 0.05, 2) * photo.size
    return photo.crop((left, top, left + 0.95 * photo.width, top + 0.95 * photo.height))


EDITS = {
    "halved": lambda photo, random: photo.reduce(2),
    "brighter": lambda photo, random: ImageEnhance.Brightness(photo).enhance(random.uniform(0.7, 1.3)),
    "turned": lambda photo, random: photo.transpose(Image.Transpose(random.integers(7))),
    "cropped": _cropped,
    "all": lambda photo, random: EDITS["turned"](EDITS["brighter"](_cropped(photo, random), random), random).reduce(2),
}


def edited(pixels, edit, random):
    """Every copy is also saved as a JPEG of quality 60."""
    file = io.BytesIO()
    EDITS[edit](Image.fromarray(pixels), random).save(file, "JPEG", quality=60)
    return np.array(Image.open(file))


def missed_copies(files, signatures, edit):
    """How many copies end in another group than their photo, and how many were made."""
    random = np.random.default_rng(0)
    chosen = random.permutation(len(files))[:COPIES_OF_EACH_KIND].tolist()
    everything = signatures + [signature(edited(read_image(files[n]), edit, random)) for n in chosen]
    # The photos keep their order, and a copy's name says nothing.
    order = np.argsort(np.r_[np.arange(len(files)), random.uniform(0, len(files), len(chosen))]).tolist()
    groups = DisjointSet(order)
    for one, other in near_duplicates([everything[n] for n in order]):
        groups.merge(order[one], order[other])
    return sum(not groups.connected(n, len(files) + copy) for copy, n in enumerate(chosen)), len(chosen)


def draw_pairs(files, pairs, out):
    """The least alike, where the false ones are."""
    pairs = pairs[-SHOWN_PAIRS:]
    sheet = Image.new("RGB", (ACROSS * (2 * SHOWN_SIDE + 10), -(-len(pairs) // ACROSS) * (SHOWN_SIDE + 10)))
    for place, pair in enumerate(pairs):
        for side, n in enumerate(pair):
            corner = place % ACROSS * (2 * SHOWN_SIDE + 10) + side * SHOWN_SIDE, place // ACROSS * (SHOWN_SIDE + 10)
            sheet.paste(Image.fromarray(read_image(files[n])).resize((SHOWN_SIDE, SHOWN_SIDE)), corner)
    sheet.save(out)


if __name__ == "__main__":
    for number, folder in enumerate(sys.argv[2:]):
        files = [
            file for file in list_files(Path(folder)) if file.suffix in (".jpg", ".tif") and "mask" not in str(file)
        ]
        signatures = [signature(read_image(file)) for file in files]
        started = time.perf_counter()
        pairs = near_duplicates(signatures)
        print(f"{folder}: {len(files)} photos, {len(pairs)} pairs in {time.perf_counter() - started:.1f} s")
        if pairs:
            draw_pairs(files, pairs, Path(sys.argv[1], f"{number}.png"))
        missed = {edit: "{} of {}".format(*missed_copies(files, signatures, edit)) for edit in EDITS}
        print(f"  missed: {missed}", flush=True)
