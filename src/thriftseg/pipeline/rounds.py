"""One launch of torchrun: a large training sliced over the ranks, or a small one with others beside it."""

import os
from collections.abc import Callable

from thriftseg.data.index import LABELLED_INDEX, LabelledIndex, pool
from thriftseg.errors import ThriftsegError
from thriftseg.formats.records import Record
from thriftseg.pipeline import ahead
from thriftseg.pipeline.eta import announce, read_plans
from thriftseg.pipeline.job import fingerprint_of
from thriftseg.pipeline.placement import Placement, place_all, this_machine
from thriftseg.runtime.console import say
from thriftseg.runtime.files import replacing_folder
from thriftseg.runtime.workspace import PLANS
from thriftseg.studies.plans import FinetunePlan, PretrainPlan
from thriftseg.tracking.run_tags import Context
from thriftseg.training.ranks import joined_ranks

ROUND_FILE = PLANS / "round.json"


class Round(Record):
    placements: dict[str, Placement]
    due: list[str]
    """The whole trainings that may run beside this one."""


def prepare(stage: str, context: Context, ranks: int) -> int:
    """Returns how many ranks to start."""
    plans, index = read_plans(context), LabelledIndex.read(LABELLED_INDEX)
    if ROUND_FILE.exists():  # `plan` empties its folder
        placements = Round.read(ROUND_FILE).placements
    else:
        sizes = len(index.numbers("train")), len(pool("train")), len(index.classes)
        placements = place_all(plans, this_machine(ranks), *sizes)
    slices, whole = placements[stage].slices, [name for name, placed in placements.items() if not placed.slices]
    due = [] if slices or (ranks == 1 and "THRIFTSEG_TORCHRUN" not in os.environ) else ahead.due(stage, plans, whole)
    Round(placements=placements, due=due).write(ROUND_FILE)
    return min(ranks, slices or 1 + len(due))


def train(stage: str, context: Context, execute: Callable[..., None]) -> None:
    """On each rank."""
    plans, this = read_plans(context), Round.read(ROUND_FILE)
    plan, placed, count = plans[stage], this.placements[stage], int(os.environ["WORLD_SIZE"])
    assert isinstance(plan, PretrainPlan | FinetunePlan)
    if placed.slices and plan.recipe.batch_size >= 2 * count:  # several machines may have too many ranks for it
        announce(stage, context, forecast=True)
        return execute(stage, plan, context, wait=True, recompute=placed.recompute)
    with joined_ranks(independent=True) as ranks:
        hands = ahead.deal(stage, {name: this.placements[name].pixels for name in (stage, *this.due)}, count)
        announce(stage, context, forecast=True, beside=[name for hand in hands[1:] for name in hand])
        for name in hands[ranks.rank]:
            options = {"wait": True, "alone": True, "recompute": this.placements[name].recompute}
            if name == stage:
                execute(stage, plan, context, **options)
                continue
            fingerprint = fingerprint_of(plans[name])
            try:
                with replacing_folder(ahead.waiting_output(fingerprint)) as out:
                    execute(name, plans[name], context, out=out, **options)
            except ThriftsegError as error:
                ahead.note_done(plans[name], fingerprint)
                say(f"{name} is left to its own stage: {error}")
