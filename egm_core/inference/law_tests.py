"""Wald's tests of the groups and the covariates that set the rows' law."""

from collections.abc import Iterator

from egm_core.inference.variability import Variability
from egm_core.inference.wald import wald_test
from egm_core.schema.term_tests import ALL, TermTest
from egm_core.solver.reduced.marginal import Marginal


def law_tests(variability: Variability) -> Iterator[TermTest]:
    fit = variability.fit
    background = fit.design.problem.background
    if not (background and fit.law and fit.law.populations):
        return
    likelihood = fit.reduced
    assert isinstance(likelihood, Marginal)
    moves = variability.spread.directions.sampled
    mean_moves, slope_moves = likelihood.population_changes(moves)
    means, _, slopes = fit.law.populations
    gaps = means[1:] - means[0]
    tests = [wald_test("groups", gaps, mean_moves[:, 1:] - mean_moves[:, :1], None, side=None)]
    terms = list(background.named.by_variable().items())
    if len(terms) > 1:
        terms.append((ALL, list(range(len(slopes)))))
    for name, columns in terms:
        estimated = [column for column in columns if background.independent[column]]
        tests.append(wald_test(name, slopes[estimated], slope_moves[:, estimated], None, "rows"))
    yield from filter(None, tests)
