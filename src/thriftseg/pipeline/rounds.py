"""One start of Python on each rank: for a large training that is sliced over them, or for small ones side by side."""

import gc
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial

import psutil
import torch

from thriftseg.data.index import LABELLED_INDEX, LabelledIndex, pool
from thriftseg.errors import ThriftsegError
from thriftseg.formats.records import Record
from thriftseg.pipeline import ahead, cores
from thriftseg.pipeline.eta import announce, read_forecast, read_plans
from thriftseg.pipeline.job import files_hash, fingerprint_of
from thriftseg.pipeline.placement import Placement, place_all, this_machine
from thriftseg.runtime.console import say
from thriftseg.runtime.files import remove_unused, replacing, text_hash
from thriftseg.runtime.hardware import autocast_dtype
from thriftseg.runtime.host import is_first_rank
from thriftseg.runtime.workspace import PACKS, PLANS, state_folder
from thriftseg.studies.plans import FinetunePlan, PretrainPlan, StagePlan, WeightsPlan
from thriftseg.tracking.run_tags import Context
from thriftseg.training.launch import is_launched, launch, local_ranks
from thriftseg.training.ranks import joined_ranks

ROUND_FILE, CLAIMS = PLANS / "round.json", PLANS / "claimed"
ATTEMPTS = 3
WATCHED_PIXELS = 1e8
"""A shorter training's curves reach MLflow with a later one's, since starting an uploader takes seconds."""


class Threads(Record):
    by_stage: dict[str, int] = {}


class Round(Record):
    placements: dict[str, Placement]
    queue: list[str]
    """The whole trainings of this round, which the ranks take in turn."""
    threads: Threads


def run(stage: str, context: Context, execute: Callable[..., None]) -> None:
    """In the stage's own process, and again on each rank that this starts."""
    plans = read_plans(context)
    if is_launched():
        return _train(stage, plans, context, execute)
    ranks = local_ranks()
    for _ in range(ATTEMPTS):  # another experiment that runs at once may take the output first
        count = _prepare(stage, plans, ranks, context, partial(_run_ahead, stage, plans, context, execute))
        announce(stage, context, forecast=True, beside=[name for name in Round.read(ROUND_FILE).queue if name != stage])
        if not ranks and count == 1:
            _train(stage, plans, context, execute)
        elif status := launch(count, sys.argv):
            sys.exit(status)
        if ahead.collect(plans[stage]):
            return
    raise ThriftsegError(f"{stage} left no output in {state_folder('ahead')}, which every node must see")


def _prepare(stage: str, plans: dict[str, StagePlan], ranks: int, context: Context, run_ahead: Callable) -> int:
    """Writes the round, and returns how many ranks to start."""
    index = LabelledIndex.read(LABELLED_INDEX)
    if ROUND_FILE.exists():  # `plan` empties its folder
        placements = Round.read(ROUND_FILE).placements
    else:
        sizes = len(index.numbers("train")), len(pool("train")), len(index.classes)
        placements = place_all(plans, this_machine(ranks), *sizes)
    lengths, all_cores = {name: placed.pixels for name, placed in placements.items()}, torch.get_num_threads()
    threads = Threads() if ranks else _threads(stage, plans, lengths, len(index.classes))
    of = {name: threads.by_stage.get(name, all_cores) for name in placements}
    queue = [stage]
    if not placements[stage].slices:
        # One that takes every core would leave a single rank for the rest of its round.
        alike = [n for n in of if not placements[n].slices and (of[n] == all_cores) == (of[stage] == all_cores)]
        remove_unused(state_folder("ahead"))
        if _is_only_part_asked_for(plans):
            others, later = _due(stage, plans, alike), list[str]()
            others = ahead.no_longer_than(stage, others, lengths, (ranks or all_cores // of[stage]) - 1)
        else:
            others, later = _rest_of_study(stage, plans, alike, run_ahead)
        seconds = read_forecast(context).seconds_alone  # the longest go first, so that the ranks end together
        queue = sorted([stage, *others], key=lambda name: (-of[name], plans[name].kind != "pretrain", -seconds(name)))
        queue += [name for name in later if of[name] == of[stage]]
    Round(placements=placements, queue=queue, threads=threads).write(ROUND_FILE)
    shutil.rmtree(CLAIMS, ignore_errors=True)
    CLAIMS.mkdir()
    if ranks:
        return placements[stage].slices or min(ranks, len(queue))
    return cores.side_by_side([of[name] for name in queue], all_cores)


def _due(stage: str, plans: dict[str, StagePlan], names: list[str]) -> list[str]:
    outputs = ahead.Outputs(plans, stage)
    return [name for name in names if name != stage and outputs.is_due(plans[name])]


def _rest_of_study(
    stage: str, plans: dict[str, StagePlan], trainings: list[str], run_ahead: Callable
) -> tuple[list[str], list[str]]:
    """Those of the trainings that can start now, once their weights are fetched, and those that start from these."""
    lacking = [name for name, plan in plans.items() if isinstance(plan, WeightsPlan) and not plan.out.exists()]
    for name in _due(stage, plans, lacking):
        run_ahead(name, wait=False)
    others, outputs = _due(stage, plans, trainings), ahead.Outputs(plans, stage)
    coming = {plans[name].out for name in (stage, *others)}
    return others, [name for name in trainings if outputs.waits_only_for(plans[name], coming)]


def _threads(stage: str, plans: dict[str, StagePlan], lengths: dict[str, float], classes: int) -> Threads:
    """Settled when these settings are first run, since a result's last bits depend on its threads."""
    if (count := torch.get_num_threads()) == 1:
        return Threads()
    trainings = {name: plan for name, plan in plans.items() if isinstance(plan, PretrainPlan | FinetunePlan)}
    key = text_hash([plan.model_dump_json() for plan in trainings.values()], files_hash([PACKS]), count)
    if not (file := state_folder("threads") / key).exists():
        outputs = ahead.Outputs(plans, stage)
        pending = {name: plan for name, plan in trainings.items() if not outputs.is_in_place(plan)}
        needs = partial(cores.training_bytes, classes=classes, half=bool(autocast_dtype(torch.device("cpu"))))
        with replacing(file, shared=True) as content:
            content.write(Threads(by_stage=cores.share_out(pending, lengths, count, needs)).model_dump_json().encode())
    return Threads.read(file)


def _is_only_part_asked_for(stages: Iterable[str]) -> bool:
    """DVC tells a stage nothing of its targets, so they are read from its command line."""
    names = {name for stage in set(stages) - {"score", "aggregate"} for name in (stage, stage.partition("@")[0])}
    words = (word for parent in psutil.Process().parents() for word in parent.as_dict(["cmdline"])["cmdline"] or ())
    return "DVC_STAGE" not in os.environ or any(word.rpartition(":")[2] in names or word == "--glob" for word in words)


def _train(stage: str, plans: dict[str, StagePlan], context: Context, execute: Callable[..., None]) -> None:
    this, plan = Round.read(ROUND_FILE), plans[stage]
    assert isinstance(plan, PretrainPlan | FinetunePlan)
    # Several machines may have too many ranks for its batch.
    if this.placements[stage].slices and plan.recipe.batch_size >= 2 * int(os.environ["WORLD_SIZE"]):
        with ahead.making(fingerprint_of(plan)) if is_first_rank() else nullcontext() as out:
            return execute(stage, plan, context, wait=True, out=out, recompute=this.placements[stage].recompute)
    with joined_ranks(independent=True):
        for name in _turns(this.queue, plans, stage):
            placed = this.placements[name]
            torch.set_num_threads(this.threads.by_stage.get(name, torch.get_num_threads()))
            wait = name == stage or placed.pixels > WATCHED_PIXELS
            _run_ahead(stage, plans, context, execute, name, wait=wait, recompute=placed.recompute)
            gc.collect()


def _run_ahead(
    stage: str, plans: dict[str, StagePlan], context: Context, execute: Callable[..., None], name: str, **options: bool
) -> None:
    """A fault in another stage than the present one is met again, and reported, in its own turn."""
    plan, places = plans[name], ahead.Outputs(plans, stage).places(plans[name])
    fingerprint = fingerprint_of(plan, places)
    if name != stage and (places is None or not ahead.is_new(plan, fingerprint)):
        return
    try:
        with ahead.making(fingerprint) as out:
            execute(name, plan, context, out=out, places=places, alone=True, **options)
    except ThriftsegError as error:
        if name == stage:
            raise
        ahead.note_tried(fingerprint)
        say(f"{name} is left to its own stage: {error}")


def _turns(queue: list[str], plans: dict[str, StagePlan], stage: str) -> Iterator[str]:
    """This rank's trainings. It waits while another rank may still make what the rest start from."""
    while left := [name for name in queue if not (CLAIMS / name).exists()]:
        busy, outputs = any(not (claim / "ended").exists() for claim in CLAIMS.iterdir()), ahead.Outputs(plans, stage)
        if name := next((name for name in left if outputs.places(plans[name]) is not None), None):
            if _claim(name):
                yield name
                (CLAIMS / name / "ended").touch()
        elif busy:
            time.sleep(1)
        else:
            return


def _claim(name: str) -> bool:
    try:
        (CLAIMS / name).mkdir()
    except FileExistsError:
        return False
    return True
