"""Everything but the network: the input path, and the time until a stage's first step."""

import itertools
import subprocess
import sys
import time

import torch

from benchmarks import peers
from benchmarks.bench import DEVICE, ON_GPU, Bench, compared, in_turn, now, task_of
from thriftseg import workspace
from thriftseg.pipeline.plan import write_plans
from thriftseg.tasks.task import unit_images
from thriftseg.template import template_root
from thriftseg.tracking.journal import EVENTS_FILE, journals_folder
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks

BATCHES = 30


def input_speed(bench: Bench) -> dict[str, dict]:
    """Both sides get the whole machine: the peer has a worker for every core."""
    plan = bench.plan("pretrain@cc")
    recipe, size = plan.recipe.model_copy(update={"steps": 10 * BATCHES}), plan.recipe.batch_size
    task = task_of(plan)
    trainer = Trainer(task, recipe, 0, Ranks(DEVICE))
    files = peers.Files(bench.photos(), peers.WithCutouts())

    def our_batches():
        for batch in trainer.batches():
            truth = unit_images(batch["image"])
            yield task.normalised(task.corrupt(truth, batch["seed"])[0]), truth

    def peer_batches():
        for pair in peers.loader(files, size, 10 * BATCHES, workers=peers.usable_cores()):
            yield [tensor.to(DEVICE, non_blocking=True) for tensor in pair]

    for batches in (our_batches(), peer_batches()):
        hidden = torch.cat([inputs.abs() < 0.01 for inputs, _ in itertools.islice(batches, 2)]).float().mean()
        if not 0.37 < hidden < 0.42:
            raise AssertionError(f"a side hides {hidden:.0%} of the values rather than 39%")

    def speed(batches) -> float:
        stamps = [now() for _ in itertools.islice(batches, BATCHES + 5)]
        return BATCHES * size / (stamps[-1] - stamps[4])

    speeds = in_turn(ours=lambda: speed(our_batches()), plain=lambda: speed(peer_batches()))
    return {"input/plain": compared(*speeds.values(), **({"gpu_waiting": _waiting(trainer)} if ON_GPU else {}))}


def _waiting(trainer: Trainer) -> float:
    """The share of a training's time that is saved by giving it one batch again and again."""
    batches = iter(trainer.batches())

    def seconds(source) -> float:
        started = now()
        for batch in itertools.islice(source, BATCHES):
            trainer.step(batch)
        return now() - started

    seconds(batches)
    return 1 - seconds(itertools.repeat(next(batches))) / seconds(batches)


def startup(bench: Bench) -> dict[str, dict]:
    """From the launch of a fine-tuning's script until its first step has ended and is in the journal."""
    batch_size = 128 if ON_GPU else 16
    write_plans(bench.study("pretraining", "skip=[imagenet]", "finetune.epochs=1", f"finetune.batch_size={batch_size}"))
    for leftover in journals_folder().glob(f"*/{EVENTS_FILE}"):
        leftover.unlink()
    command = [sys.executable, template_root() / "stages/finetune.py", workspace.PLANS / "finetune@none-0.json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as stage:
        while not any(b"train/loss" in file.read_bytes() for file in journals_folder().glob(f"*/{EVENTS_FILE}")):
            if stage.poll() is not None:
                raise AssertionError("the stage ended before its first step")
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        stage.terminate()
    return {"startup": {"ours": seconds, "unit": "s"}}
