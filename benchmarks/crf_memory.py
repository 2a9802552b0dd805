"""Run in a fresh process. It imports nothing but the CRF, whose memory would be lost among the other libraries'."""

import re
from pathlib import Path

import numpy as np
import torch

from thriftseg.crf import refine


def peak_mb_after(image: np.ndarray, probabilities: np.ndarray) -> float:
    """The whole process, torch included. Linux only: `ru_maxrss` would carry over the parent's peak."""
    refine(torch.from_numpy(image), torch.from_numpy(probabilities))
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6
