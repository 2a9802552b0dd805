import numpy as np
import pytest

from thriftseg.formats.scores import mean_iou, worst_images
from thriftseg.report.intervals import mean_over_images
from thriftseg.report.optimism import optimism


def counts(random, accuracy, images=20):
    """Of two equal classes, with an accuracy that varies from image to image."""
    right = np.round(1000 * random.normal(accuracy, 0.05, (images, 1))).astype(int).repeat(2, 1)
    return np.stack([right, np.full_like(right, 1000), np.full_like(right, 1000)], 1)


def test_the_winner_among_equal_arms_is_brought_back_to_their_score():
    random, truth, raw, corrected = np.random.default_rng(0), 0.8 / 1.2, [], []
    for _ in range(60):
        arms = [[counts(random, 0.8)] for _ in range(5)]
        raw.append(max(mean_iou(seeds[0].sum(0)) for seeds in arms))
        corrected.append(raw[-1] - optimism(arms))
    assert np.mean(raw) - truth > 0.015 and np.mean(corrected) == pytest.approx(truth, abs=0.004)


def test_a_clear_winner_and_a_lone_arm_keep_their_scores():
    random = np.random.default_rng(0)
    assert optimism([[counts(random, 0.85)], [counts(random, 0.6)]]) < 0.002
    assert optimism([[counts(random, 0.85)]]) == optimism([[counts(random, 0.8, 1)]] * 2) == 0


def test_the_worst_image_is_the_one_that_costs_most():
    scored = counts(np.random.default_rng(0), 0.85)
    scored[7, 0] = 100
    assert worst_images(scored)[0] == 7 and not worst_images(scored[:1].repeat(4, 0))


def test_a_mean_over_single_images_has_students_interval():
    estimate = mean_over_images(np.array([0.1, 0.2, 0.3, 0.4]), np.arange(4))
    assert (estimate.mean, estimate.high - estimate.mean) == pytest.approx((0.25, 3.182 * 0.06455), rel=1e-3)
