"""Halves the batches that would not fit the GPUs that `init` sees."""

from collections.abc import Iterator
from typing import Any

from thriftseg.pipeline.placement import Machine, TooLarge, place_all
from thriftseg.settings.parsing import overlay
from thriftseg.studies.params import settings_from

LEAST_BATCH = 2
Typed = dict[str, Any]


def fitted(chosen: Typed, asked: Typed, machine: Machine, train: int, pool: int, classes: int) -> Typed:
    """A batch that the user asked for is never changed."""
    while True:
        study = settings_from(chosen, "--set")
        plans = study.stages()
        try:
            place_all(plans, machine, train, pool, classes)
            return chosen
        except TooLarge as error:
            for change in _halvings(study.model_dump()):
                smaller = overlay(overlay(chosen, change), asked)
                if settings_from(smaller, "--set").stages()[error.stage] != plans[error.stage]:
                    chosen = smaller
                    break
            else:
                raise


def _halvings(section: Typed) -> Iterator[Typed]:
    for name, value in section.items():
        if isinstance(value, dict):
            yield from ({name: change} for change in _halvings(value))
        elif name == "batch_size" and value and value > LEAST_BATCH:
            yield {name: max(value // 2, LEAST_BATCH)}
