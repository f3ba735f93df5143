"""Tests of the groups and the covariates that set the rows' law."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.inference.two_step import (
    Regression,
    is_stretched,
    may_have_a_spare_axis,
    two_step_regression,
)
from egm_core.inference.variability import Variability
from egm_core.inference.wald import wald_test
from egm_core.model.background import Background
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.term_tests import ALL, LEVEL, TermTest, Whose
from egm_core.solver.reduced.marginal import Marginal

_MOVED = 0.01  # Of the most that a flat move changes any parameter. Less is its own error.
_PLAIN = 0.001  # On real axes, so small a p-value is hardly ever above 5% in the other test.


class _Term(NamedTuple):
    name: str
    places: list[int]  # Among a `Regression`'s terms.
    side: Whose


def law_tests(variability: Variability) -> tuple[list[TermTest], list[Note]]:
    """Wald's. Where those may mislead, the two-step test stands in if its p-value is larger."""
    fit = variability.fit
    background = fit.design.problem.background
    if not (background and fit.law and fit.law.populations):
        return [], []
    own, is_unidentified = _of_the_law(variability)
    terms = [term for term in _terms(background) if term.places]
    walds = [None if is_unidentified[term.places].any() else _test(term, own) for term in terms]
    may_be_spare = may_have_a_spare_axis(fit)
    if not (may_be_spare or is_stretched(fit)):
        return list(filter(None, walds)), []

    regression = two_step_regression(fit, background)
    tests = []
    overruled = []
    for term, wald in zip(terms, walds, strict=True):
        two_step = _two_step_test(term, regression)
        tests.append(wald if wald and wald.p_value > two_step.p_value else two_step)
        if may_be_spare and wald and wald.p_value < _PLAIN and two_step.p_value > LEVEL:
            overruled.append(term.name)
    return tests, [_spare_axis(overruled)] if overruled else []


def _terms(background: Background) -> Iterator[_Term]:
    n_gaps = len(background.sizes) - 1
    yield _Term("groups", list(range(n_gaps)), None)
    variables = list(background.named.by_variable().items())
    if len(variables) > 1:
        variables.append((ALL, list(range(len(background.independent)))))
    for name, columns in variables:
        places = [n_gaps + column for column in columns if background.independent[column]]
        yield _Term(name, places, "rows")


def _test(term: _Term, regression: Regression) -> TermTest | None:
    estimates, deviations, df = regression
    return wald_test(term.name, estimates[term.places], deviations[:, term.places], df, term.side)


def _two_step_test(term: _Term, regression: Regression) -> TermTest:
    if test := _test(term, regression):
        return test.model_copy(update={"method": "two_step"})
    # The answers alone show no axis at all.
    return TermTest(term=term.name, side=term.side, statistic=0, df=0, p_value=1, method="two_step")


def _of_the_law(variability: Variability) -> tuple[Regression, Mask]:
    """And the terms that nothing identifies, as when no item links two groups."""
    fit = variability.fit
    likelihood = fit.reduced
    assert isinstance(likelihood, Marginal)
    assert fit.law
    assert fit.law.populations

    def as_terms(means: Floats, slopes: Floats) -> Floats:
        return np.concatenate([means[..., 1:, :] - means[..., :1, :], slopes], axis=-2)

    estimates = as_terms(fit.law.populations.means, fit.law.populations.slopes)
    directions = variability.spread.directions
    deviations = as_terms(*likelihood.population_changes(directions.sampled))
    # A turn of the map is flat too, but changes no estimate's length.
    lengthening = np.vecdot(as_terms(*likelihood.population_changes(directions.flat)), estimates)
    sizes = np.abs(directions.flat).max(axis=1, initial=0)[:, None]
    is_moved = np.abs(lengthening) > _MOVED * sizes * np.linalg.norm(estimates, axis=1)
    return Regression(estimates, deviations), is_moved.any(axis=0)


def _spare_axis(names: list[str]) -> Note:
    return Note(
        code="spare_axis",
        message=f"A map that is fitted without them shows no effect of {quoted(names)}. What this "
        "one shows of them may be chance, fitted by an axis that the answers do not need. Try "
        "fewer `dimensions`.",
    )
