"""The item-response engine, against closed forms and its own derivatives."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from egm_core.model import item_response as engine

LOCATIONS = np.linspace(-4, 4, 9)


def test_two_scores_follow_the_logistic_curve():
    effects = engine.effects_from_thresholds(np.array([0.7]))
    chances = engine.score_chances(effects[:, None], LOCATIONS)
    assert_allclose(chances[1], special.expit(LOCATIONS - 0.7))


def test_neighbouring_scores_are_equally_probable_at_their_threshold():
    thresholds = np.array([-1.0, 0.8, 0.2])
    effects = engine.effects_from_thresholds(thresholds)
    chances = engine.score_chances(effects[:, None], thresholds)
    assert_allclose(chances.diagonal(), chances.diagonal(-1))


def test_log_chances_agree_and_stay_exact_far_out():
    effects = np.array([[0.0], [-np.inf], [0.5]])
    logs = engine.log_score_chances(effects, LOCATIONS)
    assert_allclose(np.exp(logs), engine.score_chances(effects, LOCATIONS), atol=1e-100)
    far_out = engine.log_score_chances(effects, np.array([1000.0]))
    assert_allclose(far_out[:, 0], [-2000.5, -np.inf, 0])


def test_each_moment_is_the_slope_of_the_one_before():
    effects = np.array([[0, 0.3, -0.4], [0, 1.0, -np.inf]])
    items = np.arange(len(LOCATIONS)) % 2
    step = 1e-5
    below, moments, above = (
        engine.score_moments(effects, items, LOCATIONS + shift, 3) for shift in (-step, 0, step)
    )
    assert_allclose((above - below)[:2] / (2 * step), moments[1:], atol=1e-8)
