"""Finite maxima and escapes, told apart under each estimator, and when the search stops."""

import numpy as np
import pytest
from scipy import optimize, special
from scipy.sparse.csgraph import connected_components

from egm_core import Model, Options, Table, fit
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.design import prepare
from egm_core.model.task import Task
from egm_core.solver.reduced import total_chances
from egm_core.solver.stopping import Allowance, Arrival, StoppingRule
from egm_core.solver.verdict import Descent, Rigour, Rung
from tests import tables
from tests.tables import codes

KERNEL = DenseKernel(prepare(Task(tables.table("caith"), Model()), Options()).problem)


def escapes(radius, loss, rigour, follow):
    """The verdict on a path, given as functions of the penalty."""

    def rung(penalty):
        held = max(penalty, 1e-16)
        return Rung(penalty, loss(held), np.array([1, radius(held)]))

    descent = Descent(KERNEL, rung(1.0), rigour, follow=follow)
    for power in range(1, 12):
        descent.add(rung(10.0**-power))
        if descent.escapes or descent.has_settled:
            return descent.escapes or descent.would_escape(rung(0.0))
    pytest.fail("There was no verdict.")


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("rigour", Rigour)
def test_paths_that_are_known_in_closed_form_get_their_verdicts(rigour, follow):
    # The minima of (r - 6)^2 / 2, of 1 / r and roughly of exp(-r), each plus penalty * r^2 / 2.
    assert not escapes(lambda p: 6 / (1 + p), lambda p: 18 * (p / (1 + p)) ** 2, rigour, follow)
    assert escapes(lambda p: p ** (-1 / 3), lambda p: p ** (1 / 3), rigour, follow)
    assert escapes(lambda p: 1 - np.log(p), lambda p: p, rigour, follow)


def partial_credit_logs(abilities, slopes, steps):
    """Each score's log chance, (people, items, scores), in generalised partial credit."""
    logs = np.cumsum(np.outer(abilities, slopes)[:, :, None] - steps, axis=2)
    return special.log_softmax(np.pad(logs, ((0, 0), (0, 0), (1, 0))), axis=2)


def test_a_well_filled_rating_scale_has_its_maximum():
    random = np.random.default_rng(3)
    slopes = np.linspace(1, 2.2, 8)
    steps = np.sort(random.normal(size=(8, 5)), axis=1)
    logs = partial_credit_logs(random.normal(size=500), slopes, steps)
    scores = (logs + random.gumbel(size=logs.shape)).argmax(axis=2)
    chosen = (scores[:, :, None] == np.arange(6)).reshape(500, -1) * 1.0
    nodes = np.linspace(-6, 6, 81)

    def loss(flat):
        logs = partial_credit_logs(nodes, flat[:8], flat[8:].reshape(8, 5)).reshape(81, -1)
        return -np.log(np.exp(chosen @ logs.T) @ special.softmax(-(nodes**2) / 2)).sum()

    best = optimize.minimize(loss, np.append(slopes, steps), options={"gtol": 0.01})
    for penalty in ("auto", 0):
        result = fit(scores, family="rasch", discriminations=True, penalty=penalty)
        assert (result.penalty, result.convergence.status) == (0, "converged")
        assert result.log_likelihood == pytest.approx(-best.fun, abs=0.01)
        assert result.details.discriminations == pytest.approx(best.x[:8], rel=0.01)


def test_items_that_always_agree_have_no_finite_slopes():
    random = np.random.default_rng(0)
    answers = 1 * (random.logistic(size=(200, 5)) < random.normal(size=(200, 1)))
    answers = np.column_stack([answers, answers[:, 0]])
    default, plain = (
        fit(answers, family="rasch", discriminations=True, penalty=penalty)
        for penalty in ("auto", 0)
    )
    assert default.penalty > 0
    assert default.convergence.status == "converged"
    assert "no_finite_optimum" in codes(default)
    assert plain.convergence.status == "unbounded"


@pytest.mark.parametrize("links", [0, 1])
@pytest.mark.parametrize("people", [30, 1000])
def test_a_conditional_maximum_exists_just_when_the_items_are_linked(people, links):
    """Fischer (1981): from each item to each other, by people who pass one and fail the next."""
    random = np.random.default_rng(0)
    some = random.integers(2, size=(2, people, 3))
    weak = np.hstack([some[0], np.zeros((people, 3), int)])
    strong = np.hstack([np.ones((people, 3), int), some[1]])
    answers = np.vstack([weak, strong, *[[0, 1, 1, 1, 0, 0]] * links])
    linked = connected_components(answers.T @ (1 - answers), connection="strong")[0] == 1
    assert linked == bool(links)
    assert fit(answers, family="rasch").penalty == (0 if linked else 1)
    plain = fit(answers, family="rasch", method="conditional", penalty=0)
    assert plain.convergence.status == ("converged" if linked else "unbounded")


def test_a_long_conditional_evaluation_stops_at_the_limit(monkeypatch):
    scores = np.random.default_rng(0).integers(13, size=(200, 4))
    monkeypatch.setattr(total_chances, "_expected", lambda *_: pytest.fail("It went on."))
    result = fit(scores, family="rasch", method="conditional", time_limit=1e-9)
    assert result.convergence.status == "time_limit"

    # By its definition, from the reported thresholds.
    logs = -np.pad(np.cumsum(result.details.thresholds, axis=1), ((0, 0), (1, 0)))
    totals = np.ones(1)
    for item in np.exp(logs):
        totals = np.convolve(totals, item)
    expected = logs[np.arange(4), scores].sum() - np.log(totals[scores.sum(axis=1)]).sum()
    assert result.log_likelihood == pytest.approx(expected)


def test_a_rugged_table_gets_its_finite_maximum_however_it_is_laid_out():
    random = np.random.default_rng(0)
    counts = tables.counts("author").T
    counts = counts[random.permutation(len(counts))][:, random.permutation(counts.shape[1])]
    result = fit(Table.from_counts(counts), geometry="distance")
    assert (result.estimator, result.convergence.status) == ("maximum_likelihood", "converged")
    assert result.deviance < 1.03 * 478.2  # Poorer basins lie at 499 and above.
    assert result.deviance == pytest.approx(tables.deviance(counts, tables.fitted(result)))


def varied(losses):
    return [Arrival(loss, basin=loss, is_fresh=False) for loss in losses]


def test_the_search_stops_once_its_best_has_stood_against_enough_starts():
    rule = StoppingRule(Allowance(1, 30, np.inf, 100, np.inf))
    rule.note_round(varied([5.0] * 12), 1)
    assert not rule.starts_left(12)
    rule.note_round(varied([5.0] * 11 + [4.0]), 1)
    assert rule.starts_left(12) == 24  # Seven for each of two basins, in whole rounds.
    rule.note_round(varied(np.linspace(3.9999, 3.999, 30)), 1)  # Too small a gain to begin again.
    assert not rule.starts_left(12)


def test_starts_that_all_agree_need_no_whole_round_to_follow_them():
    rule = StoppingRule(Allowance(1, 72, np.inf, 120, np.inf))
    rule.note_round([Arrival(5.0, basin="one", is_fresh=True)] * 3, 1)
    assert rule.starts_left(12) == 7 - 2
    rule.note_round([Arrival(6.0, basin="another", is_fresh=True)], 1)
    assert rule.starts_left(12) == 12


def test_a_best_basin_that_fresh_starts_often_reach_need_stand_against_fewer():
    def starts_left(n_hits):
        rule = StoppingRule(Allowance(1, 168, np.inf, 600, np.inf))
        losses = [1.0] * n_hits + list(range(2, 50 - n_hits))
        rule.note_round([Arrival(loss, basin=loss, is_fresh=True) for loss in losses], 1)
        return rule.starts_left(1)

    assert starts_left(24) == 0  # Twenty times two starts, and 47 have followed the first.
    assert starts_left(12) == 20 * 4 - 47
    assert starts_left(1) == 168 - 47
