"""Tests of groups and covariates stay true where a survey's map has more axes than it needs."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from egm_core import fit

ROLES = {"family": "categorical", "group": "school", "covariates": ["noise"], "threads": 1}


def survey(seed, n_axes, gap=0.0):
    """The schools differ on the last axis alone. `noise` goes with the school, and adds nothing."""
    random = np.random.default_rng(seed)
    n_people = random.integers(300, 600)
    n_questions = random.integers(8, 12)
    is_south = random.random(n_people) < 0.4
    points = random.normal(size=(n_people, n_axes))
    points[:, -1] += gap * is_south
    leanings = points[:, np.arange(n_questions) % n_axes] * random.uniform(0.7, 1.4, n_questions)
    logs = leanings[..., None] * np.arange(4) - np.arange(4) ** 2 / 10
    answers = pd.DataFrame((logs + random.gumbel(size=logs.shape)).argmax(axis=2)).add_prefix("q")
    school = np.where(is_south, "south", "north")
    return answers.assign(school=school, noise=is_south + random.normal(size=n_people)), points


def p_values(result):
    return {test.term: test.p_value for test in result.tests}


@pytest.mark.parametrize("ordered", [False, True])
def test_a_spare_axis_does_not_make_equal_groups_differ(ordered):
    """Wald's test alone gave p < 0.001 in up to half of these."""
    results = [fit(survey(seed, n_axes=1)[0], **ROLES, ordered=ordered) for seed in range(7)]
    found = np.array([list(p_values(result).values()) for result in results])
    assert found.min() > 0.001
    assert (found < 0.05).mean() <= 0.15


def test_a_fit_whose_axis_only_parts_the_groups_says_so_and_quotes_no_gap():
    results = (fit(survey(seed, n_axes=1)[0], **ROLES) for seed in range(10))
    result = next(one for one in results if "spare_axis" in [note.code for note in one.notes])
    assert "two_step" in [test.method for test in result.tests]
    assert "fitted without the terms" in result.methods
    assert "Against group" not in result.summary()


@pytest.mark.parametrize(("n_axes", "ordered"), [(1, False), (1, True), (2, False), (2, True)])
def test_a_real_gap_is_found(n_axes, ordered):
    """With no spare axis, nearly as surely as if the points were known."""
    frame, points = survey(0, n_axes, gap=0.7)
    is_south = frame.school == "south"
    known = ttest_ind(points[is_south, -1], points[~is_south, -1]).pvalue
    found = p_values(fit(frame, **ROLES, ordered=ordered))
    assert known < found["groups"] < (known**0.4 if n_axes == 2 else 0.05)
    assert found["noise"] > 0.01


def test_answers_that_show_no_axis_leave_nothing_for_groups_to_differ_on():
    """Each pattern of answers is as common as any other, in each school."""
    patterns = np.tile(np.indices((2, 2, 2, 2)).reshape(4, -1).T, (6, 1))
    frame = pd.DataFrame(patterns).add_prefix("q")
    frame["school"] = np.repeat(["north", "south"], len(frame) // 2)
    frame["noise"] = np.cos(np.arange(len(frame)))
    assert set(p_values(fit(frame, **ROLES)).values()) == {1}
