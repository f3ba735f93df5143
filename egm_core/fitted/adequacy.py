"""The test of fit, and whether the counts vary more than the model says."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from egm_core.arrays import ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.fitted.goodness import Goodness
from egm_core.fitted.noise import model_noise
from egm_core.fitted.noise_fitting import fitted_noise, has_amounts, parameters_used
from egm_core.kernels.observed import observed_cells
from egm_core.model.points import SIDES
from egm_core.schema.base import Note
from egm_core.schema.uncertainty import Noise, Overdispersion
from egm_core.solver.estimators.moving import Moving

LEVEL = 0.01  # A test that rejects at 5% would widen one interval in twenty for nothing.
# The textbook's tests stand while small counts move the deviance's mean by less than this many of
# its standard deviations. A test at 5% then rejects at most 6% of true models.
_HARMLESS_SHIFT = 0.1
_LEAST_TIE_FACTOR = 0.05  # A season of nothing but ties does not fix the abilities exactly.
_FEWEST_DF = 0.5  # Less is a statistic that the totals all but fix.
_WEIGHTED = Note(
    code="no_test_of_fit",
    message="There is no test of fit, because the deviance of weighted cases is no chi-square.",
)


class Adequacy(NamedTuple):
    p_value: float | None
    overdispersion: Overdispersion | None
    noise: Noise | None  # None if it would have to be estimated, and no df are left.
    notes: list[Note]


class HalfTies(NamedTuple):
    """What counting a tie as half a win each does."""

    factor: float = 1.0  # To the variance of the wins.
    excess: float = 0.0  # To Farrington's statistic, which takes each count as that many ones.


class _Tests(NamedTuple):
    """P-values. They are None if the totals leave the counts no room to depart from the fit."""

    deviance: float | None = None
    pearson: float | None = None


def examine(fit: Fit, figures: Goodness, df: int, *, in_haste: bool = False) -> Adequacy:
    """`in_haste` spares the sweep that shows how many df a penalty leaves."""
    design = fit.design
    likelihood = design.problem.likelihood
    if design.task.weighted_cases:  # Their errors come from each case's own score.
        has_note = df and fit.estimator.has_test_of_fit
        return Adequacy(None, None, model_noise(likelihood), [_WEIGHTED] if has_note else [])
    if isinstance(fit.estimator, Moving):  # It has allowed for the noise, and has no test of fit.
        clumping = fit.estimator.strengths.dispersion if design.problem.can_clump else 1.0
        return Adequacy(None, None, model_noise(likelihood, clumping), [])
    ties = half_ties(fit)
    tests = _Tests()
    overdispersion = None
    used: float = figures.observed - df
    if df and design.problem.can_clump:
        used = used if in_haste else parameters_used(fit, used)
        tests = _tests(fit, figures, figures.observed - used, ties)
    if tests.pearson is not None:
        overdispersion = Overdispersion(ratio=figures.pearson / df, p_value=tests.pearson)

    is_clumped = tests.pearson is not None and tests.pearson < LEVEL
    is_clumped &= not likelihood.estimated  # Its theta has taken that up.
    unit_unknown = has_amounts(design) and design.options.overdispersion is not False
    noise: Noise | None = model_noise(likelihood, ties.factor)
    if design.options.overdispersion is False:
        noise = model_noise(likelihood)
    elif design.options.overdispersion is True and overdispersion:
        estimated = {"df": df, "of_amounts": unit_unknown}
        noise = model_noise(likelihood, overdispersion.ratio).model_copy(update=estimated)
    elif fit.unexplained and (fit.unexplained.noise.df or not unit_unknown):
        noise = fit.unexplained.noise  # The residuals also hold what errors allow for apart.
        is_clumped &= noise.df is not None
    elif is_clumped or unit_unknown:
        noise = fitted_noise(fit, used).noise if df else None
    elif likelihood.estimated and likelihood.dispersion and df:
        # Theta sets only b. Small counts may still vary more than it lets them.
        found = fitted_noise(fit, used)
        if found.noise.linear > 1 + ndtri(1 - LEVEL) * found.linear_error:
            noise = found.noise

    notes = _notes_on_spread(fit, overdispersion if is_clumped and not unit_unknown else None)
    if not (df and fit.estimator.has_test_of_fit):
        return Adequacy(None, overdispersion, noise, notes)
    if cause := _why_no_test(fit, tests, unit_unknown=unit_unknown):
        note = Note(code="no_test_of_fit", message=f"There is no test of fit, because {cause}.")
        return Adequacy(None, overdispersion, noise, [*notes, note])
    return Adequacy(tests.deviance, overdispersion, noise, notes)


def _why_no_test(fit: Fit, tests: _Tests, *, unit_unknown: bool) -> str | None:
    likelihood = fit.design.problem.likelihood
    if likelihood.estimated and likelihood.dispersion:
        return "an estimated theta takes up any misfit"
    if unit_unknown:
        return (
            "the table has fractions, and the deviance of amounts depends on their unit. If they "
            "vary as counts do, set overdispersion to false"
        )
    if tests.deviance is None:
        return "each outcome was seen only once, and a single outcome cannot contradict its chance"
    return None


def _tests(fit: Fit, figures: Goodness, residual_df: float, ties: HalfTies) -> _Tests:
    """Chi-square where the fitted counts are large, and otherwise Farrington's test for both."""
    cells = figures.observed
    shift = (cells - figures.filled) * residual_df / cells
    is_plain = fit.design.problem.likelihood.loglinear and ties.factor == 1
    if has_amounts(fit.design) or (is_plain and shift < _HARMLESS_SHIFT * np.sqrt(2 * residual_df)):
        deviance, pearson = chdtrc(residual_df, [figures.deviance, figures.pearson]).tolist()
        return _Tests(deviance, pearson)
    p_value = _farrington(fit, figures.excess + ties.excess, cells, residual_df, ties.factor)
    return _Tests(p_value, p_value)


def _farrington(fit: Fit, excess: float, cells: int, df: float, tie_factor: float) -> float | None:
    """Pearson's statistic, less its part that is linear in the counts, given the estimates.

    What is left compares the observations of a cell two at a time. So its mean and variance hardly
    depend on the fitted counts, and a line with a total of 1 adds nothing to either.
    """
    problem = fit.design.problem
    margins = problem.predictor.effects.margins
    views = problem.cells, problem.cells.transposed
    free_df = df
    for side in SIDES:
        if margins[side].free:
            sizes = views[side].sizes * 1.0
            single_share = ratio(sizes, views[side].totals).clip(max=sizes).sum() / sizes.sum()
            free_df *= 1 - single_share
    if free_df < _FEWEST_DF:
        return None

    # Each row's effect lowers it by 1. Other parameters do so only where a row has counts to spare.
    effects = problem.cells.weight * np.count_nonzero(problem.cells.totals) * margins[0].free
    spare_share = max(1 - effects / (problem.cells.weight * problem.cells.total), 0)
    others = (cells - df - effects) * spare_share
    departure = (excess + effects) / tie_factor + others
    stretch = 1 + problem.likelihood.clumping  # The negative binomial has longer tails.
    return float(chdtrc(free_df / stretch, max(free_df + departure, 0) / stretch))


def half_ties(fit: Fit) -> HalfTies:
    design = fit.design
    halves = design.task.halves
    if not (halves and halves.evenness.any()):
        return HalfTies()
    evenness = halves.evenness[design.rows.kept]
    games = design.cells.totals[:, 0]
    variances = np.zeros(len(games))
    for part in observed_cells(design.cells, fit.parameters):
        wins = np.exp(part.logs)
        variances += sums(part.i, wins * (1 - wins / games[part.i]), len(games)) / 2
    factor = max(1 - evenness.sum() / variances.sum(), _LEAST_TIE_FACTOR)
    return HalfTies(float(factor), float(ratio(evenness, variances).sum()))


def _notes_on_spread(fit: Fit, found: Overdispersion | None) -> list[Note]:
    likelihood = fit.design.problem.likelihood
    if likelihood.estimated and not likelihood.dispersion:
        message = "The counts vary no more than Poisson counts do, so this is the Poisson fit."
        return [Note(code="no_overdispersion", message=message)]
    if not found:
        return []
    outcome = (
        "Standard errors and comparisons allow for that."
        if fit.design.options.overdispersion
        else "With overdispersion off, standard errors do not allow for that."
    )
    message = (
        f"Pearson's chi-square is {found.ratio:.3g} times its df: the counts are clumped, or "
        f"the model lacks something. {outcome}"
    )
    return [Note(code="overdispersed", message=message)]
