"""The `thriftseg` command as users call it: whole processes, start-up included."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.bench import Bench
from thriftseg.formats.card import CARD_FILE, ModelCard, Scale

LARGE_SIDE = 8000
LABELLED_EVERY = 10


def run_command(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    started = time.perf_counter()
    # Through a small process of its own, since a child's peak starts at that of the process that it was forked from.
    reporter = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    reporter += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-S", "-c", reporter, Path(sys.executable).with_name("thriftseg"), *map(str, arguments)]
    kibibytes = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return time.perf_counter() - started, kibibytes * 1024 / 1e6


def help_speed(bench: Bench) -> dict[str, dict]:
    return {"help": {"ours": float(np.median([run_command("--help")[0] for _ in range(5)])), "unit": "s"}}


def check_speed(bench: Bench) -> dict[str, dict]:
    """On VOC's labelled images alone, which cost the most: each has a mask to read too."""
    masks = sorted((bench.voc / "SegmentationClass").glob("*.png"))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(bench.voc / "SegmentationClass", Path(folder, "masks"), copy_function=shutil.copyfile)
        Path(folder, "masks").chmod(0o700)
        Path(folder, "images").mkdir()
        for mask in masks:
            shutil.copyfile(bench.voc / "JPEGImages" / f"{mask.stem}.jpg", Path(folder, "images", f"{mask.stem}.jpg"))
        seconds = float(np.median([run_command("check", folder, "--json")[0] for _ in range(3)]))
    return {"check": {"ours": len(masks) / seconds, "unit": "images/s", "images": len(masks)}}


def check_scaling(bench: Bench) -> dict[str, dict]:
    """On small generated images, so that what is kept of each shows."""
    results, random, made = {}, np.random.default_rng(0), 0
    with tempfile.TemporaryDirectory() as folder:
        for name in ("images", "masks"):
            Path(folder, name).mkdir()
        for count in (5_000, 50_000):
            for number in range(made, count):
                pixels = random.integers(0, 256, (16, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
                Image.fromarray(pixels).save(Path(folder, "images", f"{number}.jpg"))
                if number % LABELLED_EVERY == 0:
                    Image.fromarray(pixels[..., 0] // 100).save(Path(folder, "masks", f"{number}.png"))
            made = count
            seconds, megabytes = run_command("check", folder, "--json")
            results[f"check_scaling/{count}"] = {"ours": seconds, "unit": "s", "peak_mb": megabytes}
    return results


def large_image(bench: Bench) -> dict[str, dict]:
    """A mosaic of a VOC photo, predicted at its full size."""
    with tempfile.TemporaryDirectory() as folder:
        full_scale = Path(shutil.copytree(bench.model, Path(folder, "model"), copy_function=shutil.copyfile))
        ModelCard.read(bench.model / CARD_FILE).model_copy(update={"scale": Scale(factor=1)}).write(
            full_scale / CARD_FILE
        )
        photo = np.array(Image.open(min((bench.voc / "JPEGImages").iterdir())).convert("RGB"))
        padding = [(0, LARGE_SIDE - side) for side in photo.shape[:2]]
        Image.fromarray(np.pad(photo, [*padding, (0, 0)], "wrap")).save(Path(folder, "large.jpg"))
        seconds, megabytes = run_command("predict", full_scale, Path(folder, "large.jpg"), "--out", Path(folder, "out"))
    return {"large_image": {"ours": seconds, "unit": "s", "peak_mb": megabytes}}
