"""What the CRF loss adds to a training step of the weak-label study."""

import numpy as np

from benchmarks.bench import DEVICE, SIMULATED, TIMED_STEPS, WARMUP_STEPS, Bench, now, task_of
from thriftseg.methods.supervised.task import crf_loss
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks
from thriftseg.training.task import Step

CROPS = (160,) if SIMULATED else (160, 513)


def share_of_step(bench: Bench) -> dict[str, dict]:
    """The loss is timed apart, forward and backward: two whole steps differ by more than it costs."""
    results = {}
    for size in CROPS:
        simulated = "data.weak_labels=scribbles", "data.train_images=all", "encoders=[]"
        simulated += ("arms.random={encoder: resnet50, weights: random}",)
        study = bench.study("scribbles", *simulated, f"finetune.size={size}")
        plan = study.stages()["arm@random-pce-0"]
        task, outputs = task_of(plan), []
        task.network.head.register_forward_hook(lambda head, inputs, logits, kept=outputs: kept.append(logits))
        trainer = Trainer(task, plan.recipe, 0, Ranks(DEVICE))
        batches, seconds = iter(trainer.batches()), []
        for _ in range(WARMUP_STEPS + TIMED_STEPS):
            started = now()
            trainer.step(batch := next(batches))
            stepped = now()
            crf_loss(study.crf_loss, batch, outputs.pop().detach().requires_grad_(), Step()).backward()
            seconds.append((stepped - started, now() - stepped))
        step, loss = np.median(seconds[WARMUP_STEPS:], axis=0).tolist()
        figures = {"ours": step + loss, "peer": step, "unit": "s/step", "speedup": step / (step + loss)}
        results[f"crf_loss/pce-{size}px"] = figures | {"added_share": loss / step}
    return results
