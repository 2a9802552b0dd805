"""The one training loop."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.samples import Samples
from thriftseg.errors import ThriftsegError
from thriftseg.formats.scores import History
from thriftseg.runtime.console import Progress, say
from thriftseg.runtime.hardware import autocast, autocast_dtype, fixed_shapes, is_out_of_memory, synchronise
from thriftseg.settings.recipes import Schedule
from thriftseg.training.batches import Loader, collate, training_keys, validation_keys
from thriftseg.training.checkpoints import Checkpoints
from thriftseg.training.interrupts import deferred_interrupts
from thriftseg.training.optimisers import build_optimiser, rate_factor
from thriftseg.training.ranks import Ranks
from thriftseg.training.task import Batch, Step, Task

CURVE_POINTS = 50
STEPS_BETWEEN_AGREEMENTS = 10
"""Ranks must agree on when to save and stop, which makes them wait for each other."""
PICTURED_SAMPLES = 8


class Log(Protocol):
    def metrics(self, values: dict[str, float], step: int = 0) -> None: ...


@dataclass
class Position:
    """All of a training's state but the task's, the optimiser's and the scaler's."""

    step: int = 0
    seconds: float = 0.0
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    recent: dict[str, Tensor] = field(default_factory=dict)
    """Each loss's sum and count since the last point of its curve."""
    best_step: int = 0
    best_score: float = -math.inf
    best_state: dict[str, Tensor] = field(default_factory=dict)


class Trainer:
    """Randomness comes from the seed and the step's number alone, so a resumed training equals an unbroken one."""

    def __init__(self, task: Task, schedule: Schedule, seed: int, ranks: Ranks) -> None:
        if schedule.batch_size < 2 * ranks.count:
            raise ThriftsegError(
                f"batch_size {schedule.batch_size} leaves fewer than two images for each of {ranks.count} ranks: "
                "raise it, or use fewer ranks with THRIFTSEG_RANKS"
            )
        self.task, self.schedule, self.seed, self.ranks = task, schedule, seed, ranks
        self.steps = schedule.total_steps(len(task.training_samples))
        self.position = Position()
        task.to(ranks.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parallel: Callable = ranks.parallel(task)
        task.train()  # a task may keep parts in evaluation mode, and `parallel` may have replaced those
        if os.environ.get("THRIFTSEG_COMPILE") == "1":
            self._parallel = torch.compile(self._parallel)
        self._optimiser = build_optimiser(task.parameter_groups(), schedule)
        self._rates = [group["lr"] for group in self._optimiser.param_groups]
        self._dtype = autocast_dtype(ranks.device) if schedule.precision == "auto" else None
        self._scaler = torch.amp.GradScaler(ranks.device.type, enabled=self._dtype == torch.float16)
        self._validation = self.held_out(task.validation_samples) if len(task.validation_samples) else None

    def fit(self, label: str, log: Log, checkpoints: Checkpoints | None) -> History:
        """Leaves the task with its best state. Only the first rank has checkpoints."""
        saved = checkpoints and checkpoints.load()
        # The others read the file too: gathering its content would put a copy for each rank on every GPU.
        if file := self.ranks.gather(checkpoints and checkpoints.loaded)[0]:
            self._restore(saved or torch.load(file, map_location="cpu", weights_only=True))
            del saved
            if self.ranks.is_first:
                say(f"{label}: resuming at step {self.position.step} of {self.steps}")
        position = self.position
        validations = self._spread(min(self.schedule.validations, self.schedule.epochs or self.steps))
        points = validations | self._spread(CURVE_POINTS)
        saved_at = ticked = time.monotonic()
        since_point = position.step, position.seconds
        with (
            deferred_interrupts() as interrupts,
            Progress(label, self.steps, position.step) as progress,
            self._naming_memory_faults(),
        ):
            for batch in self.batches():
                self.step(batch)
                if position.step in points:
                    synchronise(self.ranks.device)
                position.seconds += time.monotonic() - ticked
                if position.step in points:
                    images = (position.step - since_point[0]) * self.schedule.batch_size
                    speed = {"train/images_per_second": images / (position.seconds - since_point[1])}
                    log.metrics(self._add_point(validate=position.step in validations) | speed, position.step)
                    since_point = position.step, position.seconds
                    shown = [name for name in ("train/loss", "val/loss", "val/miou") if name in position.curves]
                    progress.note = "  ".join(f"{name} {position.curves[name][-1][1]:.3f}" for name in shown)
                progress.advance()
                due = checkpoints is not None and time.monotonic() - saved_at >= checkpoints.interval
                save, stop = self._agree(due, bool(interrupts))
                if (save or stop) and checkpoints:
                    self._require_finite()
                    checkpoints.save(self._state())
                    saved_at = time.monotonic()
                if stop:
                    self.ranks.gather(None)  # torchrun ends every rank once one has exited
                    raise KeyboardInterrupt
                ticked = time.monotonic()
        self.task.load_state_dict(position.best_state, strict=False)
        return History(curves=position.curves, best_step=position.best_step or self.steps)

    def batches(self) -> Loader:
        samples = self.task.training_samples
        keys = training_keys(len(samples), self.schedule, self.seed, self.ranks, self.position.step)
        return Loader(samples, keys, math.ceil(self.schedule.batch_size / self.ranks.count), self.ranks)

    @fixed_shapes()
    def step(self, batch: Batch) -> None:
        position = self.position
        torch.manual_seed(hash((self.seed, position.step, self.ranks.rank)))
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor(self.schedule, position.step, self.steps)
        step = Step(position.step, position.step / self.steps, self.ranks.total)
        with autocast(self.ranks.device, self._dtype):
            losses = self._parallel(batch, step)
        self._scaler.scale(losses["loss"]).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad()
        self.task.after_step(step)
        for name, loss in losses.items():  # summed on the device: reading a value would stall a GPU
            position.recent[name] = position.recent.get(name, 0) + torch.stack([loss.detach(), torch.ones_like(loss)])
        position.step += 1

    def held_out(self, samples: Samples) -> Loader:
        batch_size = self.task.validation_batch_size or self.schedule.batch_size
        return Loader(samples, validation_keys(len(samples), batch_size, self.ranks), batch_size, self.ranks)

    def evaluate(self, batches: Loader) -> dict[str, float]:
        self.ranks.share_buffers(self.task)
        own: dict[str, Any] = defaultdict(float)
        with self._evaluating():
            for batch in batches:
                for name, value in self.task.validation_sums(batch).items():
                    own[name] = own[name] + value.double()
        everyone = [sums for sums in self.ranks.gather({name: value.cpu() for name, value in own.items()}) if sums]
        return self.task.metrics({name: torch.stack([sums[name] for sums in everyone]).sum(0) for name in everyone[0]})

    def picture(self) -> Pixels | None:
        samples = self.task.validation_samples
        batch = collate([samples[number, number] for number in range(min(len(samples), PICTURED_SAMPLES))])
        with self._evaluating():
            return self.task.picture({name: tensor.to(self.ranks.device) for name, tensor in batch.items()})

    def _add_point(self, validate: bool) -> dict[str, float]:
        position = self.position
        point = {f"train/{name}": float(total / count) for name, (total, count) in position.recent.items()}
        point["train/learning_rate"] = self._optimiser.param_groups[0]["lr"]
        self._require_finite()
        position.recent = {}
        if validate and self._validation:
            metrics = self.evaluate(self._validation)
            self._require_finite(*metrics.values())
            point |= {f"val/{name}": value for name, value in metrics.items()}
            if self.task.score(metrics) > position.best_score:
                position.best_score, position.best_step = self.task.score(metrics), position.step
                position.best_state = {name: tensor.clone() for name, tensor in self.task.learnt_state().items()}
        for name, value in point.items():
            position.curves.setdefault(name, []).append((position.step, value))
        return point

    def _spread(self, count: int) -> set[int]:
        return {math.ceil(self.steps * (place + 1) / count) for place in range(count)}

    def _agree(self, *wishes: bool) -> list[bool]:
        if self.ranks.count == 1:
            return list(wishes)
        if self.position.step % STEPS_BETWEEN_AGREEMENTS:
            return [False] * len(wishes)
        return self.ranks.total(torch.tensor(wishes, dtype=torch.float32, device=self.ranks.device)).bool().tolist()

    def _require_finite(self, *metrics: float) -> None:
        """The weights are checked too: mIoU is finite whatever a network puts out."""
        tensors = [*self.position.recent.values(), *self.task.learnt_state().values()]
        if not math.isfinite(float(torch.stack([tensor.sum().float() for tensor in tensors]).sum()) + sum(metrics)):
            raise ThriftsegError(
                f"training diverged by step {self.position.step}: a loss or a weight is NaN or infinite. "
                f"Lower learning_rate (now {self.schedule.learning_rate:g}), or set precision: fp32"
            )

    def _state(self) -> dict[str, Any]:
        parts = {"optimiser": self._optimiser.state_dict(), "scaler": self._scaler.state_dict()}
        return {"position": vars(self.position), "task": self.task.learnt_state()} | parts

    def _restore(self, state: dict[str, Any]) -> None:
        self.task.load_state_dict(state["task"], strict=False)
        self._optimiser.load_state_dict(state["optimiser"])
        self._scaler.load_state_dict(state["scaler"])
        self.position = Position(**state["position"])
        self.position.recent = {name: total.to(self.ranks.device) for name, total in self.position.recent.items()}

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.task.eval()
        with torch.no_grad(), autocast(self.ranks.device, self._dtype):
            yield
        self.task.train()

    @contextmanager
    def _naming_memory_faults(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise ThriftsegError(
                f"out of memory on {self.ranks.device}: lower batch_size (now {self.schedule.batch_size}) or size"
            ) from error
