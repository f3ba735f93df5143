"""How a fit's parameters vary from sample to sample, as directions in which to move them.

With H the information and M the scores' variance, the covariance is H^-1 M H^-1. Each file has a
way to it that suits some fits.
"""

from egm_core.fitted.fit import Fit
from egm_core.inference.variation.base import Filling, Variation, linearised
from egm_core.inference.variation.by_case import IterativeByCase, WholeByCase
from egm_core.inference.variation.coupled import coupled_variation
from egm_core.inference.variation.eliminated import EliminatedVariation
from egm_core.inference.variation.eliminated_blocks import EliminatedByBlock
from egm_core.inference.variation.iterative import IterativeVariation
from egm_core.inference.variation.layered import LayeredVariation, has_small_parts
from egm_core.inference.variation.long_test import LongTestVariation
from egm_core.inference.variation.moving import MovingVariation
from egm_core.inference.variation.reduced import ReducedVariation
from egm_core.inference.variation.whole import WholeVariation
from egm_core.solver.reduced.marginal import Marginal


def variation_of(fit: Fit, *, by_line: bool = True, only_coefficients: bool = False) -> Variation:
    """Without `by_line`, its directions can each be followed through the normalisation."""
    if fit.design.problem.walk:
        return MovingVariation(fit)
    if by_line and isinstance(fit.reduced, Marginal) and fit.reduced.is_long:
        return LongTestVariation(fit, fit.reduced)
    if fit.reduced:
        return ReducedVariation(fit, fit.reduced)
    jacobian = linearised(fit)
    given = fit, jacobian, only_coefficients
    if fit.design.rows.fields.layers:
        kind = LayeredVariation if has_small_parts(fit) else IterativeVariation
        return kind(*given)
    if fit.design.cells.rows.weights is not None and not fit.design.options.clusters:
        return (WholeByCase if jacobian.is_small else IterativeByCase)(*given)
    is_profiled = fit.kernel.predictor.effects.profiled
    eliminating = EliminatedByBlock if is_profiled else EliminatedVariation
    if by_line and (eliminated := eliminating(*given)).is_suited:
        return eliminated
    if by_line and (coupled := coupled_variation(*given)):
        return coupled
    return (WholeVariation if jacobian.is_small else IterativeVariation)(*given)


__all__ = ["Filling", "Variation", "variation_of"]
