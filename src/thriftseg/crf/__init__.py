"""A dense CRF in tensor operations: as post-processing, and as a loss for weak labels."""

from thriftseg.crf.loss import DenseCRFLoss
from thriftseg.crf.refinement import refine

__all__ = ["DenseCRFLoss", "refine"]
