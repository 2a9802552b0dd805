"""Copies a model without torch."""

import shutil
from pathlib import Path

import safetensors.numpy

from thriftseg.formats.card import CARD_FILE, ENCODER_FILE, WEIGHTS_FILE


def copy_whole(model: Path, folder: Path) -> None:
    """With all its tensors in one file."""
    folder.mkdir(parents=True)
    shutil.copyfile(model / CARD_FILE, folder / CARD_FILE)
    if (model / ENCODER_FILE).exists():
        encoder, rest = (safetensors.numpy.load_file(model / name) for name in (ENCODER_FILE, WEIGHTS_FILE))
        (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(encoder | rest))
    else:
        shutil.copyfile(model / WEIGHTS_FILE, folder / WEIGHTS_FILE)
