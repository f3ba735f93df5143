"""Fit the training part of each fold roughly, and as the default would, so that none runs off."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.inference import unseen
from egm_core.kernels.base import Kernel, Stage
from egm_core.kernels.choice import kernel_for
from egm_core.model.design import Design
from egm_core.model.parameters import Parameters
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.solver import penalties
from egm_core.solver.choice import method_for
from egm_core.solver.estimators import Estimate
from egm_core.solver.folds import Fold
from egm_core.solver.method import Method
from egm_core.solver.runs import Effort, Run
from egm_core.solver.starts import Starts

# In light penalties. It stands in for none, and centres a line that has lost its cells.
_LEAST_PENALTY = 1e-3
_LEAST_COLUMNS_RIDGE = 0.01  # The same for a marginal likelihood.
_SMOOTHING = 0.01  # Of a distance's kink.
_EFFORT = Effort(1e-6, 60)  # A fold's loss is far noisier than this leaves it.
_MARGINAL_TOLERANCE = 1e-7  # Likewise.
# A fold has run off if it has changed a held-out cell's log rate by this much: a factor of 20.
_RUN_OFF = 3.0
# In typical counts of up to 1. A rate that is less is as good as none, however far it falls.
_LEAST_RATE = 1e-3

# The log rates or log chances that some parameters give to what a fold holds out.
Prediction = Callable[[Parameters, Fold], Floats]


def parameters_at(kernel: Kernel, theta: Floats) -> Parameters:
    points = kernel.layout.view(theta[None])
    profiled = kernel.profiled_effects(points) if kernel.predictor.effects.profiled else None
    return Parameters.of(kernel.predictor, points.at(0), profiled)


class FoldFitter:
    """For the folds of one fit. Each starts from that fit, and so shares its basin."""

    def __init__(
        self, design: Design, found: Estimate, predict: Prediction, monitor: Monitor
    ) -> None:
        self._design = design
        self._found = found
        self._predict = predict
        self._monitor = monitor
        self._whole_fit: Parameters | None = None
        # The first fold that needs a penalty chooses one, for the others too.
        self._chosen_penalty: float | None = None

    def fit(self, fold: Fold) -> Parameters:
        """Parameters for every cell of the table, at the rates of the whole."""
        whole = self._found.kernel.problem
        offsets = whole.predictor.offsets
        predictor = whole.predictor.replacing(offsets, offsets.scaled(fold.training_share))
        training = Problem(
            unseen.set_aside(self._design, fold.training), predictor, whole.likelihood
        )
        if self._found.estimator.by_row:
            return self._marginally(fold, training)
        return self._jointly(fold, training)

    def _marginally(self, fold: Fold, training: Problem) -> Parameters:
        estimator = self._found.estimator
        likelihood = estimator.reduced(training, self._found.law)
        assert likelihood
        run = Run(likelihood.phi(self._found.run.theta))
        ridge = estimator.penalty or _LEAST_COLUMNS_RIDGE
        steps = self._design.options.max_iterations
        likelihood.minimise(run, ridge, _MARGINAL_TOLERANCE, self._monitor, steps)
        kernel = kernel_for(training, self._monitor)
        return self._completed(fold, kernel, likelihood.theta(run.theta))

    def _jointly(self, fold: Fold, training: Problem) -> Parameters:
        """Under the fit's own penalty. With none, under a chosen one if it has no maximum."""
        solved = training.solved(training.escapes) if training.escapes else training
        method = method_for(solved, self._monitor, self._design.options.max_iterations)
        if solved.predictor.convex:  # What the fold leaves open must not come from the whole fit.
            start = method.matched(Starts(method, 0).plain()[0])
        else:
            start = method.resumed(self._found.as_start.points)

        def under(penalty: float) -> Parameters:
            return self._completed(fold, method.kernel, _minimised(method, start, penalty))

        if self._found.estimator.penalty:
            return under(self._found.estimator.penalty)
        if not solved.predictor.held:
            plain = under(_LEAST_PENALTY * penalties.light(method.kernel))
            if not (solved.layout.ridge.any() and self._has_run_off(fold, plain)):
                return plain
        if self._chosen_penalty is None:
            light_fit = _minimised(method, start, penalties.light(method.kernel))
            self._chosen_penalty = penalties.chosen(method, light_fit).penalty
        return under(self._chosen_penalty)

    def _completed(self, fold: Fold, kernel: Kernel, theta: Floats) -> Parameters:
        whole = self._found.kernel.problem
        parameters = unseen.with_unseen_effects(
            parameters_at(kernel, theta), whole.cells, fold.training, kernel.cells
        )
        return replace(parameters, predictor=whole.predictor)

    def _has_run_off(self, fold: Fold, parameters: Parameters) -> bool:
        """It looks at the predictions, and not at the held-out counts."""
        kernel = self._found.kernel
        self._whole_fit = self._whole_fit or parameters_at(kernel, self._found.run.theta)
        lowest = np.log(_LEAST_RATE * penalties.light(kernel))
        before = np.maximum(self._predict(self._whole_fit, fold), lowest)
        after = np.maximum(self._predict(parameters, fold), lowest)
        return not np.abs(after - before).max(initial=0) < _RUN_OFF


def _minimised(method: Method[Any], start: Floats, penalty: float) -> Floats:
    run = Run(start)
    method.minimise([run], Stage(penalty, _SMOOTHING), _EFFORT)
    return run.theta
