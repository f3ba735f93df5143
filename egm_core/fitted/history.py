"""Each moving point's path, with its errors."""

from typing import Any

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.fitted.fit import Fit
from egm_core.model.points import ROWS
from egm_core.schema.base import Note
from egm_core.schema.history import History
from egm_core.solver.estimators.moving import Moving
from egm_core.solver.moving.drift_limits import drift_limits
from egm_core.solver.moving.kernel import Evidence, WalkKernel


def walk_kernel(fit: Fit) -> WalkKernel:
    """At the strengths that the fit settled on."""
    assert isinstance(fit.estimator, Moving)
    if isinstance(fit.kernel, WalkKernel):
        fit.kernel.use(fit.estimator.strengths)
        return fit.kernel
    return WalkKernel(fit.kernel.problem, fit.monitor, fit.estimator.strengths)


def _evidence(fit: Fit, kernel: WalkKernel) -> Evidence:
    assert isinstance(fit.estimator, Moving)
    with np.errstate(all="ignore"):
        return kernel.evidence(kernel.evaluate(fit.theta, fit.estimator.stage, curvature=True))


def path_errors(fit: Fit) -> Floats:
    """(entries, axes), in the walk's order."""
    kernel = walk_kernel(fit)
    return _errors_from(kernel, _evidence(fit, kernel))


def _errors_from(kernel: WalkKernel, evidence: Evidence) -> Floats:
    return np.sqrt(evidence.along_map(kernel.variances(evidence))).T


def history_fields(fit: Fit) -> dict[str, Any]:
    """The result's `drift` and `history`, if the fit has time."""
    if not isinstance(fit.estimator, Moving):
        return {}
    kernel = walk_kernel(fit)
    walk = kernel.walk
    timeline = walk.timeline
    drift, spread = kernel.strengths.scales
    values = fit.theta[kernel.positions]
    is_a_map = timeline.source.side == ROWS
    if not is_a_map:  # Abilities have no origin but the newcomers'.
        values = values - walk.origin(values)[:, None]
    has_one_effect = is_a_map and not kernel.predictor.effects.profiled
    evidence = _evidence(fit, kernel)
    confidence = fit.design.options.confidence
    # Not validated, since the lists may be very long.
    history = History.model_construct(
        labels=_picked(timeline.labels, timeline.owners[walk.entries]),
        times=_picked(timeline.times.labels, timeline.times.of_lines[walk.entries]),
        coordinates=listed(values.T),
        errors=listed(_errors_from(kernel, evidence)),
        effects=listed(fit.rows.effects[walk.entries, 0]) if has_one_effect else None,
        newcomer_mean=listed(walk.origin(values) * is_a_map),
        newcomer_spread=spread,
        drift_limits=drift_limits(walk, evidence, kernel.strengths.scales, confidence),
    )
    return {"drift": drift, "history": history}


def last_errors(fit: Fit, history: History) -> Floats:
    """(owners, axes): at each one's last time. NaN for one that has none."""
    walk = fit.design.problem.walk
    assert walk
    lasts = np.flatnonzero(np.roll(walk.is_first, -1))
    errors = np.full((len(walk.timeline.labels), len(history.newcomer_mean)), np.nan)
    errors[walk.timeline.owners[walk.entries[lasts]]] = [history.errors[k] for k in lasts.tolist()]
    return errors


def notes_on_time(fit: Fit) -> list[Note]:
    walk = fit.design.problem.walk
    if not (walk and walk.timeline.step):
        return []
    unit = " years" * isinstance(walk.timeline.times.labels[0], str)
    message = (
        f"The times were so many that they were gathered into steps of {walk.timeline.step:.3g}"
        f"{unit}. The history gives each step by its last time."
    )
    return [Note(code="times_gathered", message=message)]


def _picked(labels: tuple[Any, ...], chosen: np.ndarray) -> list[Any]:
    picked: list[Any] = np.array(labels, dtype=object)[chosen].tolist()
    return picked
