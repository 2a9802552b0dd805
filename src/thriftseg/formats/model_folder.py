"""Copies a model without torch."""

import shutil
from pathlib import Path

import safetensors.numpy

from thriftseg.formats.card import ENCODER_FILE, WEIGHTS_FILE


def copy_whole(model: Path, folder: Path) -> None:
    """With all its tensors in one file."""
    shutil.copytree(model, folder, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(ENCODER_FILE))
    if (model / ENCODER_FILE).exists():
        encoder, rest = (safetensors.numpy.load_file(model / name) for name in (ENCODER_FILE, WEIGHTS_FILE))
        (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(encoder | rest))
