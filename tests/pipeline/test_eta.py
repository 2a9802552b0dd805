import pytest

from thriftseg.pipeline import estimate
from thriftseg.pipeline.eta import Forecast
from thriftseg.studies.params import settings_from

FORECAST = Forecast(made_at=100, seconds={"a": 6000, "b": 3000, "c": 1000})


def test_the_time_left_starts_as_the_forecast():
    assert FORECAST.seconds_left({"split"}, now=100) == 10_000


@pytest.mark.parametrize("pace", [0.5, 1, 3])
def test_the_time_left_follows_the_pace_so_far(pace):
    assert FORECAST.seconds_left({"split", "a"}, now=100 + 6000 * pace) == pytest.approx(4000 * pace, rel=0.02)


@pytest.mark.parametrize("first", ["a", "b"])
def test_features_are_done_with_whichever_frozen_stage_runs_first(first):
    forecast = Forecast(made_at=0, seconds={"a": 20, "b": 20}, features_seconds=300, frozen={"a": 300, "b": 300})
    assert forecast.seconds_left(set(), now=0) == 340
    assert forecast.seconds_left({first}, now=320) == 20


def test_a_study_lasts_as_long_as_its_longest_training_however_idle_the_other_core(monkeypatch):
    monkeypatch.setattr(estimate, "_measure", lambda *_: estimate.Measured(1e-5, 0))

    def seconds(*epochs):
        arms = {f"arm{number}": {"encoder": "resnet18", "epochs": each} for number, each in enumerate(epochs)}
        typed = {"study": "scribbles", "profile": "demo", "encoders": [], "supervision": ["full"], "arms": arms}
        plans = settings_from(typed | {"finetune": {"seeds": [0]}}).stages()
        return estimate.estimate(plans, estimate.DataSize(*[[(64, 64)] * 6] * 4, 6, 2, 0), cores=2).total_seconds

    assert seconds(7000, 3000) == pytest.approx(seconds(7000, 7000), rel=0.01)
    assert seconds(7000, 3000) > 1.3 * seconds(5000, 5000)


def test_features_that_one_arm_alone_needs_are_computed_on_its_own_core():
    work, features = {"small": 100, "linear": 10, "base": 100}, {"small": 50, "linear": 50, "base": 200}
    assert estimate._longest(work, features, {"small": "S", "linear": "S", "base": "B"}, cores=2) == 100 + 2 * 200
    assert estimate._longest(work, features, {"small": "B", "linear": "S", "base": "B"}, cores=2) == 100 + 200
