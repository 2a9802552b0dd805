"""Everything but the network: the input path, and the time until a stage's first step."""

import itertools
import subprocess
import sys
import time
from functools import partial

import torch

from benchmarks import peers
from benchmarks.bench import DEVICE, ON_GPU, SIMULATED, Bench, compared, in_turn, now, task_of
from thriftseg.pipeline.plan import write_plans
from thriftseg.runtime import workspace
from thriftseg.runtime.host import usable_cores
from thriftseg.studies.template import template_root
from thriftseg.tracking.event_log import EVENTS_FILE, logs_folder
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks
from thriftseg.training.task import unit_images

BATCHES, PREPARED_BATCHES = (8, 1) if SIMULATED else (100, 32)


def input_speed(bench: Bench) -> dict[str, dict]:
    """Both sides get the whole machine: the peer has a worker for every core."""
    plan = bench.plan("pretrain@cc")
    plan = plan.model_copy(update={"recipe": plan.recipe.model_copy(update={"steps": 2 * BATCHES})})
    files, size = peers.Files(bench.photos(), peers.WithCutouts()), plan.recipe.batch_size
    speeds = in_turn(
        {"ours": partial(_speed, _our_batches, plan)}, {"plain": partial(_speed, _peer_batches, files, size)}
    )
    return {"input/plain": compared(*speeds.values(), **({"gpu_waiting": _waiting(_trainer(plan))} if ON_GPU else {}))}


def _trainer(plan) -> Trainer:
    return Trainer(task_of(plan), plan.recipe, 0, Ranks(DEVICE))


def _our_batches(plan):
    trainer = _trainer(plan)
    for batch in trainer.batches():
        corrupted, _ = trainer.task.corrupt(batch["image"], batch["seed"])
        yield trainer.task.normalise(corrupted), unit_images(batch["image"])


def _peer_batches(files: peers.Files, size: int):
    for pair in peers.loader(files, size, 2 * BATCHES, workers=usable_cores()):
        yield [tensor.to(DEVICE, non_blocking=True) for tensor in pair]


def _speed(source, *arguments) -> float:
    batches = source(*arguments)
    first = [inputs for inputs, _ in itertools.islice(batches, 5)]
    hidden = (torch.cat(first).abs() < 0.01).float().mean()
    if not 0.37 < hidden < 0.42:
        raise AssertionError(f"{source.__name__} hides {hidden:.0%} of the values rather than 39%")
    # What workers prepared meanwhile is used up before the clock starts.
    stamps = [now() for _ in itertools.islice(batches, BATCHES + 1 + PREPARED_BATCHES)]
    return BATCHES * len(first[0]) / (stamps[-1] - stamps[PREPARED_BATCHES])


def _waiting(trainer: Trainer) -> float:
    """The share of a training's time that is saved by giving it one batch again and again."""
    batches = iter(trainer.batches())

    def seconds(source) -> float:
        started = now()
        for batch in itertools.islice(source, BATCHES // 2):
            trainer.step(batch)
        return now() - started

    seconds(batches)
    return 1 - seconds(itertools.repeat(next(batches))) / seconds(batches)


def startup(bench: Bench) -> dict[str, dict]:
    """From the launch of a fine-tuning's script until its first step has ended and is in the log."""
    batch_size = 128 if ON_GPU else 16
    write_plans(bench.study("pretraining", "skip=[imagenet]", "finetune.epochs=1", f"finetune.batch_size={batch_size}"))
    for leftover in logs_folder().glob(f"*/{EVENTS_FILE}"):
        leftover.unlink()
    command = [sys.executable, template_root() / "stages/finetune.py", workspace.PLANS / "finetune@none-0.json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as stage:
        while not any(b"train/loss" in file.read_bytes() for file in logs_folder().glob(f"*/{EVENTS_FILE}")):
            if stage.poll() is not None:
                raise AssertionError("the stage ended before its first step")
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        stage.terminate()
    return {"startup": {"ours": seconds, "unit": "s"}}
