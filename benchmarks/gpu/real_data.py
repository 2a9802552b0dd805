"""One whole training on VOC, which also gives the benchmarks their model."""

from benchmarks.bench import SIMULATED, Bench
from thriftseg.formats.scores import Cost, Score
from thriftseg.runtime import workspace

LEAST_MIOU = 0.25
"""A CPU gets 0.39 in twice the epochs, and a network that learns nothing 0.04."""


def train_unet(bench: Bench) -> dict:
    bench.train_model(until="score")
    scored = workspace.scored(workspace.RUNS / "imagenet-0")
    score, cost = Score.read(scored / "scores/plain.json"), Cost.read(scored / "cost.json")
    if not SIMULATED and score.val.miou() < LEAST_MIOU:
        raise AssertionError(f"the U-Net's validation mIoU is only {score.val.miou():.3f}")
    return {"val_miou": score.val.miou(), "test_miou": score.test.miou(), **cost.model_dump()}
