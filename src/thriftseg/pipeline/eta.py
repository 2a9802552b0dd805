"""Tells the user where a study is, and how long remains.

DVC chooses the order and skips what is cached, so stages count themselves, in the folder that `plan` empties.
"""

import time
from collections.abc import Sequence

from thriftseg.data.index import LABELLED_INDEX, PIXELS, POOL_PIXELS, LabelledIndex, pool
from thriftseg.data.packs import Pack
from thriftseg.formats.records import Record
from thriftseg.formats.splits import SPLITS
from thriftseg.runtime import workspace
from thriftseg.runtime.console import duration, say
from thriftseg.studies.outlook import outlook
from thriftseg.studies.plans import FinetunePlan, StagePlan, read_plan
from thriftseg.tracking.run_tags import Context

STARTED, EARLY = workspace.PLANS / "started", workspace.PLANS / "early.txt"
FORECAST_FILE = workspace.PLANS / "forecast.json"
MOST_NAMED = 4
SETTLING_SECONDS = 60
"""Until about this much has run, the forecast counts for more than the pace so far."""


class Forecast(Record):
    made_at: float
    seconds: dict[str, float]
    features_seconds: float = 0
    frozen: dict[str, float] = {}
    """The stages of which the first to run computes the features, with the seconds of those that it needs itself."""

    def seconds_alone(self, stage: str) -> float:
        return self.seconds[stage] + self.frozen.get(stage, 0)

    def seconds_left(self, finished: set[str], now: float) -> float:
        done = sum(seconds for stage, seconds in self.seconds.items() if stage in finished)
        done += self.features_seconds * any(stage in finished for stage in self.frozen)
        pace = (now - self.made_at + SETTLING_SECONDS) / (done + SETTLING_SECONDS)
        return pace * (sum(self.seconds.values()) + self.features_seconds - done)


def announce(stage: str, context: Context, *, forecast: bool, beside: Sequence[str] = ()) -> None:
    STARTED.mkdir(parents=True, exist_ok=True)
    finished = {file.name for file in STARTED.iterdir()} - {stage}
    (STARTED / stage).touch()
    line = f"Stage {len(finished) + 1} of at most {len(context.stages)}: {stage}"
    if forecast:
        early = set(EARLY.read_text().split()) if EARLY.exists() else set()
        left = read_forecast(context).seconds_left(finished | early, time.time())
        EARLY.write_text(" ".join(early.union(beside)))
        line += f" (about {duration(left)} left in all, less what is cached)"
    others = ", ".join(beside) if len(beside) <= MOST_NAMED else f"{len(beside)} more trainings"
    say(line + (f"\nBeside it: {others}" if beside else ""))


def read_plans(context: Context) -> dict[str, StagePlan]:
    return {stage: read_plan(kind, workspace.PLANS / f"{stage}.json") for stage, kind in context.stages.items()}


def read_forecast(context: Context) -> Forecast:
    if not FORECAST_FILE.exists():
        _make_forecast(context).write(FORECAST_FILE)
    return Forecast.read(FORECAST_FILE)


def _make_forecast(context: Context) -> Forecast:
    import torch  # the early stages do without it

    from thriftseg.pipeline.estimate import DataSize, estimate
    from thriftseg.runtime.hardware import describe_all

    say(f"Networks run on {describe_all()}.")
    plans = read_plans(context)
    finetunings = {stage: plan for stage, plan in plans.items() if isinstance(plan, FinetunePlan)}
    first = next(iter(finetunings.values()))
    scale = first.scale.factor / first.magnify if first.scale.factor else 1
    index, stored = LabelledIndex.read(LABELLED_INDEX), Pack(PIXELS).index.shapes
    if warning := outlook(plans, len(index.classes), len(index.numbers("train"))):
        say(warning)
    shapes = [(round(shape[0] / scale), round(shape[1] / scale)) for shape in stored]
    train, val, test = ([shapes[number] for number in index.numbers(split)] for split in SPLITS)
    unlabelled = [(shape[0], shape[1]) for shape in Pack(POOL_PIXELS).index.shapes]
    size = DataSize(train, val, test, unlabelled, len(pool("train")), len(index.classes), len(index.folds))
    seconds, features_seconds, own, *_ = estimate(plans, size, torch.get_num_threads())
    frozen = {stage: own[stage] for stage, plan in finetunings.items() if plan.method.cached_views}
    return Forecast(made_at=time.time(), seconds=seconds, features_seconds=features_seconds, frozen=frozen)
