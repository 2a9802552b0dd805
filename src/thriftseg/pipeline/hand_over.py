"""Gives the best model an 8-bit copy, which is quicker on a CPU, if the study's own labels show that it is as good."""

import shutil
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np

from thriftseg.data.index import ORIGINAL_MASKS
from thriftseg.data.packs import Pack
from thriftseg.formats.card import WEIGHTS_FILE
from thriftseg.formats.int8 import CHECK_FILE, INT8_FOLDER, LEAST_AGREEMENT, MOST_CHANGE, Int8Check
from thriftseg.formats.model_folder import copy_whole
from thriftseg.formats.scores import MODEL_FOLDER, mean_iou, pixel_counts
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models import int8
from thriftseg.models.conversion import trunk_inputs
from thriftseg.models.openvino_runtime import OpenVinoTrunk
from thriftseg.pipeline.job import files_hash
from thriftseg.pipeline.scorer import Scorer
from thriftseg.runtime import workspace
from thriftseg.runtime.files import file_hash, keep_newest, replacing_folder, text_hash
from thriftseg.runtime.hardware import default_device
from thriftseg.studies.code_hash import code_hash
from thriftseg.studies.plans import FinetunePlan

CALIBRATION_INPUTS = 16
FIRST_LOOK = 16
"""After so many images, a copy that changes too many pixels is given up."""
CHECKED_IMAGES = 100
"""Where val has fewer, training images make up the number: both models know them equally well."""


def int8_trial(training: FinetunePlan, variant: str) -> Path | None:
    """A folder with the check and, if that passed, the copy. None where int8 has no use."""
    if default_device().type != "cpu" or not int8.is_supported():
        return None
    if training.architecture.network == "foundation":  # a transformer's copy changes too many pixels to pass
        return None
    inputs = files_hash([training.out, workspace.IMAGES, workspace.MASKS])
    home = workspace.state_folder("int8")
    if not (kept := home / text_hash(inputs, variant, code_hash(f"{__name__}._try"))).exists():
        keep_newest(home, 2)
        with replacing_folder(kept) as folder:
            _try(training, variant, folder)
    return kept if (kept / CHECK_FILE).exists() else None


def _try(training: FinetunePlan, variant: str, folder: Path) -> None:
    copy_whole(training.out / MODEL_FOLDER, model := folder / MODEL_FOLDER)
    scorer, segmenter = Scorer(training), Segmenter.load(model)
    if trunk := next((part for part in segmenter.network.modules() if isinstance(part, OpenVinoTrunk)), None):
        with trunk_inputs(segmenter.network) as inputs:
            for image in scorer.images(scorer.index.numbers("train", CALIBRATION_INPUTS)):
                segmenter.predict(image)
                inputs[:] = islice(inputs, 0, None, 1 + len(inputs) // (2 * CALIBRATION_INPUTS))  # thins out tiles
        graph = int8.quantised(trunk.graph, inputs)
        int8.save_int8(graph, model, file_hash(model / WEIGHTS_FILE))
        check = _checked(scorer, segmenter, Segmenter.load(model), variant)
        check.write(folder / CHECK_FILE, indent=None)
        if check.passed:
            (model / INT8_FOLDER).rename(folder / INT8_FOLDER)
    shutil.rmtree(model)


def _checked(scorer: Scorer, plain: Segmenter, quantised: Segmenter, variant: str) -> Int8Check:
    index, classes = scorer.index, len(scorer.card.classes)
    numbers = index.numbers("val", CHECKED_IMAGES if index.folds else None)
    if not index.folds and (lacking := CHECKED_IMAGES - len(numbers)) > 0:
        numbers += index.numbers("train", lacking)
    agreements, counts, truths = [], np.zeros((2, 3, classes), np.int64), Pack(ORIGINAL_MASKS)
    for number, image in zip(numbers, scorer.images(numbers), strict=True):
        masks = plain.predict(image), quantised.predict(image)
        agreements.append(float(np.mean(masks[0] == masks[1])))
        counts += [pixel_counts(truths[number], mask, classes) for mask in masks]
        if len(agreements) >= FIRST_LOOK and fmean(agreements) < LEAST_AGREEMENT:
            break
    before, after = mean_iou(counts).tolist()
    check = Int8Check(images=len(agreements), agreement=fmean(agreements), change=after - before)
    if check.agreement < LEAST_AGREEMENT or abs(check.change) >= MOST_CHANGE:
        return check
    scorer.segmenter = quantised
    return check.model_copy(update={"passed": True, "test": None if index.folds else scorer.count("test", variant)})
