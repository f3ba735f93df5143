"""Fit the training part of each fold roughly, and as the default would, so that none runs off."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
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
_TOLERANCE = 1e-5  # A fold's loss is far noisier than this leaves it.
_MARGINAL_TOLERANCE = 1e-7  # Likewise.
_MOST_NEWTON_STEPS = 20  # From the whole fit, only a fold that is running off takes more.
_MOST_SWEEPS = 60  # The same for a large table's L-BFGS.
# A fold has run off if it has changed a held-out cell's log rate by this much: a factor of 20.
_RUN_OFF = 3.0
# Among large counts a smaller factor is as bad. So it has also run off if the deviance between its
# predictions and the whole fit's is so many times that between the whole fit and the counts.
_WILD = 4.0
_HEAVIER = (1, 4, 16, 64)  # Times the chosen penalty. The last leaves little of a map.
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
        # The latest fold's. Choosing takes long, so the next keeps it if it serves.
        self._chosen_penalty: float | None = None

    def fit(self, fold: Fold) -> Parameters:
        """Parameters for every cell of the table, at the rates of the whole."""
        whole = self._found.kernel.problem
        offsets = whole.predictor.offsets
        predictor = whole.predictor.replacing(offsets, offsets.scaled(fold.training_share))
        cells = unseen.set_aside(self._design, fold.training)
        training = replace(whole, cells=cells, predictor=predictor)
        if self._found.estimator.by_row:
            return self._marginally(fold, training)
        return self._jointly(fold, training)

    def _marginally(self, fold: Fold, training: Problem) -> Parameters:
        estimator = self._found.estimator
        likelihood = estimator.reduced(training, self._found.law)
        assert likelihood
        run = Run(likelihood.phi(self._found.run.theta))
        ridge = estimator.ridge or _LEAST_COLUMNS_RIDGE
        steps = self._design.options.max_iterations
        likelihood.minimise(run, ridge, _MARGINAL_TOLERANCE, self._monitor, steps)
        kernel = kernel_for(training, self._monitor)
        return self._completed(fold, kernel, likelihood.theta(run.theta))

    def _jointly(self, fold: Fold, training: Problem) -> Parameters:
        """Under the fit's own penalty or none, and under a chosen one if it then runs off."""
        solved = training.solved(training.escapes) if training.escapes else training
        method = method_for(solved, self._monitor, self._design.options.max_iterations)
        if solved.predictor.convex:  # What the fold leaves open must not come from the whole fit.
            start = method.matched(Starts(method, 0).plain()[0])
        else:
            start = method.resumed(self._found.as_start.points)

        def under(penalty: float) -> Parameters:
            return self._completed(fold, method.kernel, _minimised(method, start, penalty))

        if self._found.estimator.penalty:
            penalised = under(self._found.estimator.penalty)
            if self._design.options.penalty != "auto" or not self._is_wild(fold, penalised):
                return penalised
        elif not solved.predictor.held:
            plain = under(_LEAST_PENALTY * penalties.first_guess(method.kernel))
            if not (solved.layout.ridge.any() and self._has_run_off(fold, plain)):
                return plain
        if self._chosen_penalty is not None and not solved.predictor.convex:
            penalised = under(self._chosen_penalty)
            if not self._is_wild(fold, penalised):
                return penalised
        light_fit = _minimised(method, start, penalties.first_guess(method.kernel))
        choice = penalties.best_to_predict(method, light_fit)
        self._chosen_penalty = choice.penalty
        return self._tamed(fold, method, choice)

    def _tamed(self, fold: Fold, method: Method[Any], choice: penalties.Choice) -> Parameters:
        """Under the chosen penalty, or under the first heavier one whose fit is not wild.

        The choice left out one cell at a time, and a small table may have lost half of a line.
        """
        theta = choice.start
        tried = []
        for factor in _HEAVIER:
            theta = _minimised(method, theta, factor * choice.penalty)
            tried.append(self._completed(fold, method.kernel, theta))
            if method.predictor.convex or not self._is_wild(fold, tried[-1]):
                return tried[-1]
        return min(tried, key=partial(self._wildness, fold))

    def _completed(self, fold: Fold, kernel: Kernel, theta: Floats) -> Parameters:
        whole = self._found.kernel.problem
        parameters = unseen.with_unseen_effects(
            parameters_at(kernel, theta), self._design.cells, fold.training, kernel.cells
        )
        return replace(parameters, predictor=whole.predictor)

    def _has_run_off(self, fold: Fold, parameters: Parameters) -> bool:
        before, after = self._predictions(fold, parameters)
        moved = np.abs(after - before).max(initial=0)
        return not moved < _RUN_OFF or self._is_wild(fold, parameters)

    def _predictions(self, fold: Fold, parameters: Parameters) -> tuple[Floats, Floats]:
        """The whole fit's and the fold's. A fold is judged by these, not by its held-out counts."""
        kernel = self._found.kernel
        self._whole_fit = self._whole_fit or parameters_at(kernel, self._found.run.theta)
        lowest = np.log(_LEAST_RATE * penalties.first_guess(kernel))
        before = np.maximum(self._predict(self._whole_fit, fold), lowest)
        after = np.maximum(self._predict(parameters, fold), lowest)
        return before, after

    def _is_wild(self, fold: Fold, parameters: Parameters) -> bool:
        return not self._wildness(fold, parameters) <= _WILD

    def _wildness(self, fold: Fold, parameters: Parameters) -> float:
        """The deviance from the whole fit's predictions, over the whole fit's from the counts."""
        kernel = self._found.kernel
        likelihood = kernel.problem.likelihood
        if not kernel.problem.can_clump:
            return 0.0
        before, after = self._predictions(fold, parameters)
        shift = likelihood.deviances(after, likelihood.means(before)).sum()
        misfit = penalties.mean_deviance(kernel, self._found.run.half_deviance)
        return float(shift / (max(len(before), 1) * max(misfit, penalties.first_guess(kernel))))


def _minimised(method: Method[Any], start: Floats, penalty: float) -> Floats:
    run = Run(start)
    steps = _MOST_SWEEPS if method.basins_are_dear else _MOST_NEWTON_STEPS
    method.minimise([run], Stage(penalty, _SMOOTHING), Effort(_TOLERANCE, steps))
    return run.theta
