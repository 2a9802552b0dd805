"""Tells the user where a study is, and how long remains.

DVC chooses the order and skips what is cached, so stages count themselves, in the folder that `plan` empties.
"""

import time

from thriftseg import workspace
from thriftseg.console import duration, say
from thriftseg.data.catalog import SPLITS
from thriftseg.data.packs import LABEL_SET_FILE, LabelSet, Pack
from thriftseg.plan.stages import Context, FinetunePlan, read_plan
from thriftseg.records import Record

STARTED = workspace.PLANS / "started"
FORECAST_FILE = workspace.PLANS / "forecast.json"
SETTLING_SECONDS = 60
"""Until about this much has run, the forecast counts for more than the pace so far."""


class Forecast(Record):
    made_at: float
    seconds: dict[str, float]
    features_seconds: float = 0
    frozen: list[str] = []
    """The stages of which the first to run computes the features."""

    def seconds_left(self, finished: set[str], now: float) -> float:
        done = sum(seconds for stage, seconds in self.seconds.items() if stage in finished)
        done += self.features_seconds * any(stage in finished for stage in self.frozen)
        pace = (now - self.made_at + SETTLING_SECONDS) / (done + SETTLING_SECONDS)
        return pace * (sum(self.seconds.values()) + self.features_seconds - done)


def announce(stage: str, context: Context, *, forecast: bool) -> None:
    STARTED.mkdir(parents=True, exist_ok=True)
    finished = {file.name for file in STARTED.iterdir()} - {stage}
    (STARTED / stage).touch()
    line = f"Stage {len(finished) + 1} of at most {len(context.stages)}: {stage}"
    if forecast:
        if not FORECAST_FILE.exists():
            _make_forecast(context).write(FORECAST_FILE)
        left = Forecast.read(FORECAST_FILE).seconds_left(finished, time.time())
        line += f" (about {duration(left)} left in all, less what is cached)"
    say(line)


def _make_forecast(context: Context) -> Forecast:
    from thriftseg.pipeline.estimate import DataSize, estimate  # brings torch, which the early stages do without

    plans = {stage: read_plan(kind, workspace.PLANS / f"{stage}.json") for stage, kind in context.stages.items()}
    scale = next((plan.scale for plan in plans.values() if isinstance(plan, FinetunePlan)), None) or 1
    stored = [Pack(workspace.PACKS / "images" / split).index.shapes for split in SPLITS]
    train, val, test = ([(round(shape[0] / scale), round(shape[1] / scale)) for shape in part] for part in stored)
    classes = len(LabelSet.read(workspace.PACKS / "masks" / LABEL_SET_FILE).classes)
    size = DataSize(train, val, test, len(Pack(workspace.PACKS / "pool/train")), classes)
    seconds, features_seconds, _ = estimate(plans, size)
    frozen = [stage for stage, plan in plans.items() if isinstance(plan, FinetunePlan) and plan.frozen_views]
    return Forecast(made_at=time.time(), seconds=seconds, features_seconds=features_seconds, frozen=frozen)
