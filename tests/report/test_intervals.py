import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from thriftseg.formats.scores import mean_iou
from thriftseg.report.intervals import Measurement, mean_over_seeds, measure, paired_difference


def simulated_counts(rng, images, seeds, seed_spread, image_spread, objects=3):
    """(2 arms, seeds, images, 3, classes). Each image holds background and one object, of which a share is found.

    The share varies with the image (alike for both arms, and apart), with the seed, and with both together.
    """
    label, area = rng.integers(1, objects + 1, images), rng.integers(200, 3000, images)
    logit = np.array([0.8, 0.5])[:, None, None] + rng.normal(0, 1, images)
    logit = logit + rng.normal(0, image_spread, (2, 1, images)) + rng.normal(0, seed_spread, (2, seeds, 1))
    found = (area / (1 + np.exp(-logit - rng.normal(0, 0.1, logit.shape)))).astype(int)
    counts = np.zeros((2, seeds, images, 3, objects + 1), np.int64)
    for column, (on_object, on_background) in enumerate(
        [(found, 10_000 - area), (area, 10_000 - area), (found, 10_000 - found)]
    ):
        counts[..., column, 0] = on_background
        counts[..., column, 1:] = np.eye(objects, dtype=int)[label - 1] * on_object[..., None]
    return counts


def coverage(seed_spread, image_spread, seeds=3, images=40, studies=1000, objects=3):
    """How often the interval holds the true difference; and how often the seeds' own range does."""
    rng = np.random.default_rng(0)
    large = (simulated_counts(rng, 2000, 4, seed_spread, image_spread, objects) for _ in range(150))
    truth = np.mean([np.subtract(*mean_iou(counts.sum(2))) for counts in large])
    held, held_by_range = 0, 0
    for _ in range(studies):
        counts = simulated_counts(rng, images, seeds, seed_spread, image_spread, objects)
        first, second = ({seed: measure(run) for seed, run in enumerate(arm)} for arm in counts)
        estimate = paired_difference(first, second)
        held += estimate.low <= truth <= estimate.high
        differences = [first[seed].value - second[seed].value for seed in first]
        held_by_range += min(differences) <= truth <= max(differences)
    return held / studies, held_by_range / studies


@pytest.mark.parametrize(
    ("seed_spread", "image_spread"), [(0.4, 0.0), (0.0, 0.7), (0.15, 0.7)], ids=["seeds", "images", "both"]
)
def test_three_seeds_cover_the_true_difference(seed_spread, image_spread):
    ours, widest_bootstrap_over_seeds = coverage(seed_spread, image_spread)
    assert 0.93 <= ours < 1
    assert widest_bootstrap_over_seeds < 0.8


def test_coverage_holds_with_two_images_a_class():
    assert 0.93 <= coverage(0.0, 0.7, images=20, objects=10)[0] < 1


def coverage_with_videos(videos=8, studies=1000):
    """Of one model's interval, with the frames grouped and taken as independent. Videos have 2 to 20 frames."""
    rng = np.random.default_rng(0)
    truth = mean_iou(simulated_counts(rng, 200_000, 1, 0, 0, objects=1)[0, 0].sum(0))
    held = np.zeros(2)
    for _ in range(studies):
        groups = np.arange(videos).repeat(rng.integers(2, 21, videos))
        frames = simulated_counts(rng, videos, 1, 0, 0, objects=1)[0, 0][groups]
        estimates = (mean_over_seeds([measure(frames, grouping)]) for grouping in (groups, None))
        held += [estimate.low <= truth <= estimate.high for estimate in estimates]
    return held / studies


def test_frames_of_a_video_count_as_one():
    grouped, independent = coverage_with_videos()
    assert grouped >= 0.9 and independent < 0.6


def test_without_image_noise_it_is_the_paired_t_interval():
    first, second = [0.50, 0.56, 0.61], [0.41, 0.49, 0.50]
    arms = ({seed: Measurement(v, np.full(9, v), 9) for seed, v in enumerate(values)} for values in (first, second))
    estimate = paired_difference(*arms)
    assert (estimate.low, estimate.high) == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def test_with_one_seed_it_follows_an_independent_bootstrap():
    counts = simulated_counts(np.random.default_rng(1), 200, 1, 0, 0.5)[0, 0]
    estimate = mean_over_seeds([measure(counts)])
    reference = stats.bootstrap(
        [np.arange(200)],
        lambda drawn: mean_iou(counts[drawn].sum(0)),
        n_resamples=2000,
        vectorized=False,
        random_state=0,
    )
    assert estimate.high - estimate.mean == pytest.approx(1.97 * reference.standard_error, rel=0.12)


def test_one_image_tells_nothing():
    counts = simulated_counts(np.random.default_rng(0), 1, 1, 0, 0)
    assert paired_difference(*({1: measure(arm[0])} for arm in counts)).outcome == "unclear"


@given(st.integers(0, 1000), st.integers(1, 20), st.integers(1, 4))
def test_differences_are_antisymmetric_and_bounded(seed, images, seeds):
    counts = simulated_counts(np.random.default_rng(seed), images, seeds, 0.5, 0.5)
    first, second = (dict(enumerate(map(measure, arm))) for arm in counts)
    forward, backward = paired_difference(first, second), paired_difference(second, first)
    assert -1 <= forward.low <= forward.mean <= forward.high <= 1
    assert (forward.low, forward.high) == pytest.approx((-backward.high, -backward.low))
    assert paired_difference(first, first).outcome == "unclear"
