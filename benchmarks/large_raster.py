"""python -m benchmarks.large_raster MODEL TILES FOLDER [HEIGHT]: time and memory of `predict` on a huge GeoTIFF.

The GeoTIFF is 20,000 pixels wide, and made in FOLDER of the GeoTIFF files in TILES. rasterio checks the mask's place.
"""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rasterio
import tifffile

from thriftseg.data.tiff import open_tiff

WIDTH = 20_000


def write_mosaic(tiles: list[Path], file: Path, height: int) -> None:
    parts = [tifffile.imread(tile) for tile in tiles[:16]]
    side, _, bands = parts[0].shape
    count = -(-height // side) * -(-WIDTH // side)
    with open_tiff(tiles[0]) as first:
        options = {"photometric": "rgb", "extrasamples": ["unassalpha"] * (bands - 3), "extratags": first.geography}
    data = itertools.islice(itertools.cycle(parts), count)
    tifffile.imwrite(file, data, shape=(height, WIDTH, bands), dtype=np.uint8, tile=(side, side), **options)


if __name__ == "__main__":
    model, tiles, folder = map(Path, sys.argv[1:4])
    folder.mkdir(parents=True)
    write_mosaic(sorted(tiles.glob("*.tif")), folder / "mosaic.tif", int((*sys.argv[4:], WIDTH)[0]))
    started = time.monotonic()
    process = subprocess.Popen(["thriftseg", "predict", model, folder / "mosaic.tif", "--out", folder / "masks"])
    _, status, usage = os.wait4(process.pid, 0)
    with rasterio.open(folder / "mosaic.tif") as image, rasterio.open(folder / "masks/mosaic.tif") as mask:
        placed = (image.crs, image.transform, image.shape) == (mask.crs, mask.transform, mask.shape)
    seconds = f"{time.monotonic() - started:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of processor time)"
    print(f"exit {status}, {seconds}, {usage.ru_maxrss / 1e6:.2f} GB at the peak, in the image's place: {placed}")
