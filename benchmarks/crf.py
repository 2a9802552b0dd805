"""`thriftseg.crf.refine` against pydensecrf, on a network's outputs for VOC images."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from PIL import Image
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import unary_from_softmax

import thriftseg
from benchmarks.bench import DEVICE, SIMULATED, Bench
from benchmarks.crf_memory import peak_mb_after
from thriftseg.crf import refine

IMAGES = 2 if SIMULATED else 30
ROUNDS = 1

Case = tuple[np.ndarray, np.ndarray]


def refine_ours(image: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return refine(torch.from_numpy(image), torch.from_numpy(probabilities).to(DEVICE)).cpu().numpy()


def refine_peer(image: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """pydensecrf with the paper's settings."""
    classes, height, width = probabilities.shape
    crf = DenseCRF2D(width, height, classes)
    crf.setUnaryEnergy(unary_from_softmax(probabilities))
    crf.addPairwiseGaussian(sxy=1, compat=3)
    crf.addPairwiseBilateral(sxy=67, srgb=3, rgbim=image, compat=4)
    return np.asarray(crf.inference(10)).reshape(probabilities.shape)


def refine_speed(bench: Bench) -> dict[str, dict]:
    """Seconds an image, the share of pixels with the same label, and the peak memory of a process that refines."""
    segmenter = thriftseg.load(bench.model)
    cases = []
    for name in bench.listed("val")[:IMAGES]:
        image = np.array(Image.open(bench.voc / "JPEGImages" / f"{name}.jpg").convert("RGB"))
        cases.append((image, segmenter.probabilities(image).float().cpu().contiguous().numpy()))
    return {"crf_refine/pydensecrf": _compare(cases)}


def _compare(cases: list[Case]) -> dict:
    seconds = np.empty((ROUNDS, len(cases), 2))
    same = [refine_ours(*case).argmax(0) == refine_peer(*case).argmax(0) for case in cases]  # also warms both up
    for repeat, number, side in np.ndindex(seconds.shape):
        start = time.perf_counter()
        (refine_ours, refine_peer)[side](*cases[number])
        seconds[repeat, number, side] = time.perf_counter() - start
    ours, peer = np.median(seconds, axis=0).mean(axis=0).tolist()
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as fresh:
        peak_mb = max(fresh.submit(peak_mb_after, *case).result() for case in cases)
    return {
        "ours": ours,
        "peer": peer,
        "unit": "s/image",
        "speedup": peer / ours,
        "agreement": float(np.concatenate(same, axis=None).mean()),
        "peak_mb": peak_mb,
    }
