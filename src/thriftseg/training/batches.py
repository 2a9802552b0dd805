"""Which samples make each step's batch, and the loader that brings them to the device."""

import math
import os
import signal
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from thriftseg.data.sampling.samples import Key, Samples
from thriftseg.runtime.host import shared_memory, usable_cores
from thriftseg.settings.recipes import Schedule
from thriftseg.training.launch import die_with_parent
from thriftseg.training.ranks import Ranks
from thriftseg.training.task import Batch

SEEDS = 2**30
WORKER_GRACE_SECONDS = 30
BATCHES_A_WORKER = 6
"""Two waiting and one in hand, in the training's loader and in the validation's."""


def training_keys(samples: int, schedule: Schedule, seed: int, ranks: Ranks, first_step: int) -> Iterator[list[Key]]:
    """This rank's part of every global batch from `first_step` on. Batches are always full: a short epoch wraps."""
    steps, last_step = schedule.steps_per_epoch(samples), schedule.total_steps(samples)
    needed = steps * schedule.batch_size
    for epoch in range(first_step // steps, math.ceil(last_step / steps)):
        random = np.random.default_rng([seed, epoch])
        order = np.concatenate([random.permutation(samples) for _ in range(math.ceil(needed / samples))])[:needed]
        keys = np.stack([order, random.integers(SEEDS, size=needed)], 1).reshape(steps, -1, 2)
        for batch in keys[max(0, first_step - epoch * steps) : last_step - epoch * steps]:
            yield [(number, seed) for number, seed in batch[ranks.rank :: ranks.count].tolist()]


def validation_keys(samples: int, batch_size: int, ranks: Ranks) -> list[list[Key]]:
    """Whole batches are dealt to the ranks, so a batch is the same whatever their number. No sample is left out."""
    batches = np.array_split(np.arange(samples), math.ceil(samples / batch_size))
    return [[(number, number) for number in batch.tolist()] for batch in batches[ranks.rank :: ranks.count]]


def _stack(samples: list[dict[str, Any]]) -> dict[str, NDArray]:
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def collate(samples: list[dict[str, Any]]) -> Batch:
    return {name: torch.from_numpy(array) for name, array in _stack(samples).items()}


def worker_count(ranks: Ranks) -> int:
    if "THRIFTSEG_WORKERS" in os.environ:
        return int(os.environ["THRIFTSEG_WORKERS"])
    cores = usable_cores() // _ranks_here()
    # On a CPU the network wants the cores, and augmentation is a small share of a step.
    return max(0, min(cores - 1, 16)) if ranks.device.type == "cuda" else cores // 8


def _ranks_here() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


class Loader:
    """Can be iterated again, with the same workers, if `keys` can."""

    def __init__(self, samples: Samples, keys: Iterable[list[Key]], batch_size: int, ranks: Ranks) -> None:
        cv2.setNumThreads(0)  # samples are too small to share out, and its threads would fight torch's
        workers = worker_count(ranks)
        in_flight = workers and workers * batch_size * sum(array.nbytes for array in _stack([samples[0, 0]]).values())
        # Workers hand tensors over in shared memory, and arrays through a pipe, which is slower but can't fill up.
        has_room = in_flight * BATCHES_A_WORKER * _ranks_here() <= shared_memory()
        self._device = ranks.device
        self._loader: DataLoader = DataLoader(
            samples,  # type: ignore[arg-type]
            batch_sampler=keys,
            collate_fn=collate if has_room else _stack,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=ranks.device.type == "cuda",
            worker_init_fn=_start_worker,
            generator=torch.Generator(),  # or starting it would draw from the generator that dropout uses
        )

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._loader:
            yield {name: torch.as_tensor(array).to(self._device, non_blocking=True) for name, array in batch.items()}


def _start_worker(number: int) -> None:
    cv2.setNumThreads(0)
    die_with_parent()
    # Signals sent to the whole job must leave the workers alive until the checkpoint is written.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(WORKER_GRACE_SECONDS))
