import pytest

from thriftseg.pipeline.overview import Forecast

FORECAST = Forecast(made_at=100, seconds={"a": 6000, "b": 3000, "c": 1000})


def test_the_time_left_starts_as_the_forecast():
    assert FORECAST.seconds_left({"split"}, now=100) == 10_000


@pytest.mark.parametrize("pace", [0.5, 1, 3])
def test_the_time_left_follows_the_pace_so_far(pace):
    assert FORECAST.seconds_left({"split", "a"}, now=100 + 6000 * pace) == pytest.approx(4000 * pace, rel=0.02)
