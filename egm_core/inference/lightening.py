"""The fit whose variation stands for a penalised one's.

The penalty that predicts best shrinks a map by several of its errors, and by more than any
correction at that point can undo. So errors are taken under a standard normal prior.
"""

from dataclasses import replace

from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import usual_dispersion
from egm_core.fitted.normalisation import Towards
from egm_core.schema.uncertainty import Noise
from egm_core.solver.estimators import Earlier


def lightened(fit: Fit, noise: Noise) -> Fit:
    """The fit itself, unless its penalty is heavier than that prior."""
    light = usual_dispersion(noise, fit.design.problem)
    if fit.penalty <= light or fit.estimator.by_row or fit.design.problem.walk:
        return fit
    design = fit.design
    estimator = replace(fit.estimator, penalty=light).for_replicates(design.problem)
    start = Earlier(fit.estimates.start(design))
    found = estimator.estimate(design.problem, fit.monitor.beside(estimator.options), [start])
    return Fit.of(fit.translation, design, found, fit.monitor, Towards(fit.estimates, False))
