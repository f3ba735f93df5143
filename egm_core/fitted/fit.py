"""The fitted object. Fitted values, errors, predictions and pictures all ask it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data.row_data import with_mean_one
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.laws import reported_law
from egm_core.fitted.normalisation import Normalised, Towards, map_weights, normalise
from egm_core.fitted.translation import Interpretation, Translation
from egm_core.fitted.unexplained import Unexplained
from egm_core.kernels.base import Kernel
from egm_core.kernels.choice import kernel_for
from egm_core.kernels.observed import Observed, observed_cells
from egm_core.model.cells import Places
from egm_core.model.design import Design
from egm_core.model.law import Law
from egm_core.model.pairs import Grid, Listed
from egm_core.model.parameters import Parameters
from egm_core.model.points import Points
from egm_core.runtime.monitor import Monitor
from egm_core.schema.base import Report
from egm_core.solver.estimators import Estimate, Estimator
from egm_core.solver.reduced.base import Reduced


class Fit:
    """`parameters` are over the problem's lines. All else is in the order of the task's table."""

    is_turned = False  # As its estimates say.

    def __init__(
        self,
        translation: Translation,
        design: Design,
        estimator: Estimator,
        monitor: Monitor,
        normalised: Normalised,
        kernel: Kernel | None = None,
    ) -> None:
        self.translation = translation
        self.design = design
        self.estimator = estimator
        self.parameters, self.association, self.weights, self.law = normalised
        self.penalty = estimator.penalty
        self.monitor = monitor
        if kernel:
            self.kernel = kernel

    @staticmethod
    def of(
        translation: Translation,
        design: Design,
        found: Estimate,
        monitor: Monitor,
        towards: Towards | None = None,
    ) -> "Fit":
        design = design.under(found.kernel.problem.likelihood)
        normalised = normalise(design, found.kernel, found.run.theta, towards, law=found.law)
        fit = Fit(translation, design, found.estimator, monitor, normalised, found.kernel)
        fit.is_turned = bool(towards and towards.estimates.is_turned)
        return fit

    def of_rows(self, rows: Indices) -> "Fit":
        """On some of the problem's rows, with the same parameters."""
        whole = self.parameters
        slots = whole.slots._replace(rows=whole.slots.rows[:, rows])
        effects = whole.effects._replace(rows=whole.effects.rows[rows])
        design = self.design.of_rows(rows)
        parameters = Parameters(design.problem.predictor, slots, effects, whole.main_effect)
        normalised = Normalised(parameters, self.association, map_weights(design), self.law)
        fit = Fit(self.translation, design, self.estimator, self.monitor, normalised)
        fit.is_turned = self.is_turned
        return fit

    def with_effects_as_parameters(self) -> "Fit":
        """The same fit, if each row has one effect and a kernel minimised it out."""
        problem = self.design.problem
        effects = problem.predictor.effects
        predictor = problem.predictor.replacing(effects, replace(effects, profiled=False))
        design = replace(self.design, problem=replace(problem, predictor=predictor))
        parameters = replace(self.parameters, predictor=predictor)
        normalised = Normalised(parameters, self.association, self.weights)
        fit = Fit(self.translation, design, self.estimator, self.monitor, normalised)
        fit.is_turned = self.is_turned
        return fit

    @cached_property
    def reduced(self) -> Reduced | None:
        """The likelihood that was maximised, if the rows' points were not among its parameters."""
        return self.estimator.reduced(self.kernel.problem, self.law)

    @cached_property
    def kernel(self) -> Kernel:
        return kernel_for(self.estimator.solved(self.design.problem), self.monitor)

    @cached_property
    def theta(self) -> Floats:
        """From the parameters as reported, so that a restored fit has the very same."""
        points = self.estimates.start(self.design)
        return self.kernel.layout.pack(Points(*map(np.nan_to_num, points)))[0, :]

    def at(
        self,
        theta: Floats,
        towards: Towards | None = None,
        *,
        law: Law | None = None,
        shortest: bool = False,
    ) -> "Fit":
        """The same model at other parameters, or in another frame."""
        normalised = normalise(self.design, self.kernel, theta, towards, law=law, shortest=shortest)
        given = self.translation, self.design, self.estimator, self.monitor
        fit = Fit(*given, normalised, self.kernel)
        fit.is_turned = bool(towards and towards.estimates.is_turned)
        return fit

    @property
    def _of_one_case(self) -> Parameters:
        """The parameters that give a row the rates of its own answers, whatever its weight."""
        cells = self.design.cells
        if cells.rows.weights is None:
            return self.parameters
        effects = self.parameters.effects
        return replace(
            self.parameters, effects=effects._replace(rows=effects.rows - cells.log_weights)
        )

    @cached_property
    def case_weights(self) -> Floats:
        """For each of the table's rows. They are all 1 unless it has some."""
        given = self.design.task.table.case_weights
        return np.ones(len(self.design.rows.labels)) if given is None else with_mean_one(given)

    @cached_property
    def estimates(self) -> Estimates:
        parameters = self.parameters
        design = self.design
        reports: dict[str, Report] = {}
        rows, columns = (Placement.of(self._of_one_case, k, design.axes[k]) for k in design.order)
        for seat in (parameters.predictor.map_seat, *parameters.predictor.further):
            reports |= seat.term.report(seat.of(parameters.slots), self.weights)
        if self.law:
            reports["law"] = reported_law(self.law, design.problem.background)
        level = parameters.main_effect
        return Estimates(rows, columns, level, self.association, reports, self.is_turned)

    @cached_property
    def shown(self) -> Estimates:
        """As the result has them."""
        return self.translation.view.shown(self.estimates)

    @property
    def rows(self) -> Placement:
        return self.estimates.rows

    @property
    def columns(self) -> Placement:
        return self.estimates.columns

    @property
    def dimensions(self) -> int:
        return self.parameters.predictor.map.dimensions

    @cached_property
    def interpretation(self) -> Interpretation:
        return self.translation.interpret(self)

    @cached_property
    def unexplained(self) -> Unexplained | None:
        return self.translation.view.unexplained(self)

    @property
    def parts(self) -> tuple[Indices, Indices]:
        """A number for each row and column, shared by those that can be compared, or -1."""
        axes = self.design.axes
        parts = self.design.problem.parts
        rows, columns = (np.append(parts[k], -1)[axes[k].positions] for k in self.design.order)
        return rows, columns

    def observed(self) -> Iterator[Observed]:
        """A piece at a time. A symmetric table's pairs come twice, and no case is weighted."""
        axes = self.design.axes
        first, second = self.design.order
        for part in observed_cells(self.design.cells.unweighted, self._of_one_case):
            places = axes[0].kept[part.i], axes[1].kept[part.j]
            yield Observed(places[first], places[second], part.counts, part.logs)

    def log_rates(self) -> Floats:
        """Of every cell. NaN where a line has no estimate."""
        design = self.design
        n, m = self.design.cells.shape
        logs = np.full((len(design.axes[0].labels), len(design.axes[1].labels)), np.nan)
        kept_logs = self._of_one_case.log_rates(Grid(slice(0, n), slice(0, m)))
        logs[design.axes[0].kept[:, None], design.axes[1].kept] = kept_logs
        return logs.T if design.transposed else logs

    def log_rates_at(self, i: Indices, j: Indices) -> Floats:
        """Of the cells (i[k], j[k])."""
        places, kept = self.places_of(i, j)
        return np.where(kept, self._of_one_case.log_rates(Listed(*places))[0], np.nan)

    def places_of(self, i: Indices, j: Indices) -> tuple[Places, Mask]:
        """Where those cells are in the problem, and which of them it has."""
        places = self.design.rows.positions[i], self.design.columns.positions[j]
        rows, columns = (places[k].clip(min=0) for k in self.design.order)
        return Places(rows, columns), (places[0] >= 0) & (places[1] >= 0)
