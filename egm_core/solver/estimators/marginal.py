"""Marginal maximum likelihood, for rows that have too few answers to fix their own points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.model.law import COARSEST_SPACING, Law
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.solver.estimators.base import Criteria, Earlier, Totals
from egm_core.solver.estimators.reduced import ROUGH, WEAK_RIDGE, OfColumns, Progress
from egm_core.solver.quasi_newton.first_guess import spectral_map
from egm_core.solver.reduced.base import Reduced
from egm_core.solver.reduced.marginal import Marginal
from egm_core.solver.reduced.of_the_unit import OfTheUnit
from egm_core.solver.reduced.scored_start import scored_start
from egm_core.solver.runs import Run

_FEWEST_BLOCKS = 3  # With fewer, the answers cannot tell a map from the law's shape.
_MOST_ANSWERS = 100  # So many fix a row's point, and would need a very fine grid.
_SAMPLE = 4_000  # So many patterns find the basin and the spacing.

# The grid's spacing, in the standard deviations of the narrower posteriors.
_NARROWER = 0.1  # That is this quantile of them.
_WIDEST = 1.25  # It loses under 1e-5 of a row's likelihood.
_MARGIN = 0.88  # A new grid is this much finer than is needed, so that it need not change again.
_LITTLE_FINER = 0.6  # A grid that keeps more of the last one's spacing has much the same optimum.
_BESIDE_A_KINK = 0.5  # In the law's own. A wider grid would miss the kink.
# With no ridge, log odds may change by this much between nodes, which loses under 1e-3 of a row's
# likelihood. On a coarser grid a steep item comes to rest where the true integral would not.
_STEEPEST = 2.5

_NEGLIGIBLE_STRETCH = 0.01  # It changes a slope or a gap by half as much.

_MOST_STARTS = 12  # A round of the joint estimators' search.
_MOST_STARTS_IN_ONE_BASIN = 2  # Where each point has one basin, they nearly always agree.
_STEPS = 80  # About so many evaluations bring a start to its basin.
_WORK_ALLOWED = 1e6  # For all the starts: about a second.
_SCATTER = 0.7  # The size of random coordinates, at which answers are neither sure nor even.
_NEW_AXIS = 0.1  # The noise on an axis that an earlier fit lacked. An empty one is a saddle.


def obstacle(problem: Problem) -> str | None:
    """Why the rows' points cannot be integrated out."""
    predictor = problem.predictor
    cells = problem.cells
    rows, columns = predictor.effects.margins
    widths = np.bincount(cells.columns.blocks, minlength=columns.n_blocks)
    causes = {
        "the columns have no blocks": columns.blocks is None,
        "the rows have blocks": rows.blocks is not None,
        "the rows' points are tied, fixed or follow covariates": predictor.tied
        or any(part is not None for part in predictor.map.restrictions[ROWS][:2]),
        "some cells have offsets or covariates of their own": bool(predictor.further),
        "the counts are not Poisson": not problem.likelihood.loglinear,
        "some row lacks only a part of a block": ((cells.sizes > 0) & (cells.sizes < widths)).any(),
    }
    return next((cause for cause, holds in causes.items() if holds), None)


def is_wanted(problem: Problem) -> bool:
    """Whether the rows have a few single answers each."""
    cells = problem.cells
    if not problem.predictor.effects.profiled or cells.totals.shape[1] < _FEWEST_BLOCKS:
        return False
    are_few = len(cells.counts) < _MOST_ANSWERS * cells.shape[0]
    return cells.holds_single_answers and are_few and not obstacle(problem)


def _narrower_spread(likelihood: Marginal, phi: Floats) -> float:
    """The standard deviation, in z, of its narrower posteriors across their narrowest direction."""
    _, covariances, _ = likelihood.moments(phi, np.float32)
    variances = np.linalg.eigvalsh(covariances)[:, 0]
    return float(np.quantile(variances, _NARROWER, method="lower").clip(0) ** 0.5)


@dataclass(frozen=True)
class MarginalLikelihood(OfColumns):
    name = "marginal"

    @property
    def words(self) -> str:
        words = (
            "marginal maximum likelihood, with the rows' points integrated out over a normal law "
            "and reported at their posterior means"
        )
        if self.penalty:
            words += f", with a ridge penalty of {self.penalty:.3g} on the columns' points"
        return words

    def reduced(self, solved: Problem, law: Law | None) -> Marginal:
        return Marginal(solved, law or Law.standard(solved.predictor.map.dimensions))

    def begin(
        self, kernel: Kernel, earlier: Sequence[Earlier], monitor: Monitor
    ) -> tuple[Reduced, Iterator[Floats]]:
        geometry = kernel.predictor.map
        random = np.random.default_rng(self.options.seed)
        likelihood = self.reduced(kernel.problem, None)
        if geometry.kinked:
            likelihood = likelihood.with_nodes(_BESIDE_A_KINK)
        if laws := [
            start.law
            for start in earlier
            if start.law and len(start.law.mean) == geometry.dimensions
        ]:
            likelihood = likelihood.with_nodes(laws[0].spacing)
        count = self.options.starts
        if count == "auto":
            affordable = _WORK_ALLOWED / (_STEPS * likelihood.sample(_SAMPLE).work)
            most = _MOST_STARTS_IN_ONE_BASIN if geometry.one_basin else _MOST_STARTS
            count = int(np.clip(affordable, 1, most))
        if geometry.restrictions[COLUMNS].known or geometry.restrictions[COLUMNS].scores:
            count = 1
        resumed = (self._resumed(likelihood, start, random) for start in earlier)
        return likelihood, islice(
            chain(resumed, self._fresh(kernel, likelihood, random, monitor)),
            max(count, len(earlier)),
        )

    def _resumed(self, likelihood: Marginal, start: Earlier, random: np.random.Generator) -> Floats:
        """An earlier fit's map, in the frame in which its rows have the standard law."""
        predictor = likelihood.problem.predictor
        points = start.points.copy()
        x, y = predictor.coordinates(points.at(0))
        y[np.isnan(y)] = random.normal(0, _NEW_AXIS, np.isnan(y).sum())
        geometry = predictor.map
        law = start.law
        fixed = geometry.restrictions[COLUMNS].fixed
        if law and len(law.mean) == len(y) and geometry.shifts_apart and fixed is None:
            points.columns[0, 0] += law.mean @ y
            y[...] = law.root @ y
        if np.isnan(points.columns).any():
            return likelihood.plain(Points(np.nan_to_num(points.rows), points.columns))
        x[...] = 0
        return likelihood.phi(likelihood.layout.pack(points)[0])

    def _fresh(
        self, kernel: Kernel, likelihood: Marginal, random: np.random.Generator, monitor: Monitor
    ) -> Iterator[Floats]:
        """The spectral start, or one for known scores, and then random ones."""
        restriction = kernel.predictor.map.restrictions[COLUMNS]
        points = kernel.predictor.blank()
        if restriction.scores:
            kernel.predictor.coordinates(points).columns[...] = scored_start(kernel.problem)
        elif not restriction.known:
            points = spectral_map(kernel, random, monitor.crew._replace(check_in=lambda: None))
            x, y = kernel.predictor.coordinates(points)
            y *= x.std(axis=2, keepdims=True)
        while True:
            yield likelihood.plain(points)
            y = kernel.predictor.coordinates(points := kernel.predictor.blank()).columns
            y[...] = random.normal(0, _SCATTER, y.shape)

    def explore(self, progress: Progress, run: Run, strength: float, monitor: Monitor) -> None:
        whole = progress.likelihood
        assert isinstance(whole, Marginal)
        whole.rough(_SAMPLE).minimise(run, strength, ROUGH, monitor, self.options.max_iterations)

    def refine(self, progress: Progress, run: Run, strength: float, monitor: Monitor) -> None:
        """To a grid that is fine enough, of which only the nodes near each row are kept."""
        likelihood = progress.likelihood
        assert isinstance(likelihood, Marginal)
        while True:
            law = likelihood.law(run.theta)
            needed = law.needed_reach(likelihood.problem.background)
            reach = law.reach if needed <= law.reach else needed / _MARGIN
            finest = law._replace(reach=reach).finest
            widest = self._widest_spacing(likelihood, run.theta)
            spacing = law.spacing
            if spacing > max(widest, finest):
                # On a grid that is too coarse, a posterior seems narrower than it is.
                spacing = max(_MARGIN * widest, spacing / 2, finest)
            if (spacing, reach) == (law.spacing, law.reach):
                break
            progress.likelihood = likelihood = likelihood.with_nodes(spacing, reach)
            if spacing <= law.spacing * _LITTLE_FINER or reach != law.reach:
                self.explore(progress, run, strength, monitor)
        progress.likelihood = likelihood.near(run.theta)

    def _widest_spacing(self, likelihood: Marginal, phi: Floats) -> float:
        """That resolves the posteriors, and with no ridge the steepest item too."""
        spread = _narrower_spread(likelihood.sample(_SAMPLE), phi)
        if fullest := likelihood.fullest():  # They may be few, and yet far the narrowest.
            spread = min(spread, _narrower_spread(fullest.sample(_SAMPLE), phi))
        widest = _WIDEST * spread
        if populations := likelihood.law(phi).populations:  # A small group may be the narrowest.
            widest = min(widest, _WIDEST * np.linalg.eigvalsh(populations.covariances).min() ** 0.5)
        if not self.penalty and (steepest := likelihood.steepest(phi)):
            return min(widest, likelihood.law(phi).spacing * _STEEPEST / steepest)
        return widest

    def with_own_ridge(self, problem: Problem) -> OfColumns:
        """The unit matters where slopes are reported, or gaps in units of the law."""
        geometry = problem.solved().predictor.map
        restriction = geometry.restrictions[COLUMNS]
        columns_hold_the_unit = geometry.shifts_apart and not restriction.known
        if columns_hold_the_unit and (restriction.scores or problem.background):
            return Unstretched(self.options, WEAK_RIDGE)
        return super().with_own_ridge(problem)

    def parameters(self, likelihood: Reduced) -> int:
        """Less the moves of the map that leave the likelihood alone."""
        geometry = likelihood.problem.predictor.map
        rotations = math.comb(geometry.dimensions, 2)
        restriction = geometry.restrictions[COLUMNS]
        moves = 0
        if restriction.scores and restriction.fixed is None:
            moves = rotations
        elif geometry.shifts_apart and not geometry.fixes_points:
            moves = geometry.dimensions * geometry.shifts(COLUMNS) + rotations
        return super().parameters(likelihood) - moves


@dataclass(frozen=True)
class Unstretched(MarginalLikelihood):
    """A ridge keeps the slopes finite, and then the unit is estimated again without it.

    To spare itself, a ridge on many slopes spreads few rows out far beyond their law. `penalty` is
    the ridge's strength in the new unit. The run keeps the trace and the gradient of the ridge's
    optimum.
    """

    gain: float = 0.0  # In log-likelihood, from the new unit.

    @property
    def ridge(self) -> float:
        return WEAK_RIDGE

    @property
    def words(self) -> str:
        if self.penalty == self.ridge:  # The unit was close enough, or time ran out.
            return super().words
        return f"{super().words}, whose unit was then estimated again without the penalty"

    def criteria(self, totals: Totals) -> Criteria:
        """Those of the ridge's optimum, so that they compare with other ridged fits'."""
        return super().criteria(totals._replace(log_likelihood=totals.log_likelihood - self.gain))

    def solve_penalised(self, progress: Progress, run: Run, monitor: Monitor) -> OfColumns:
        likelihood = progress.likelihood
        assert isinstance(likelihood, Marginal)
        reach = _reach_if_stretched(likelihood.problem)
        if reach > 1:
            progress.likelihood = likelihood.with_nodes(COARSEST_SPACING, reach)
            self.explore(progress, run, self.ridge, monitor)
        self._solve(progress, run, self.ridge, monitor)
        ridged = run.theta
        if not run.converged or likelihood.stretch(ridged, self.ridge) < _NEGLIGIBLE_STRETCH:
            return replace(self, penalty=self.ridge)
        progress.likelihood, freed = self._in_its_own_unit(progress.likelihood, ridged, monitor)
        gain = run.half_deviance - freed.half_deviance
        run.theta = freed.theta
        run.half_deviance = freed.half_deviance
        before, after = (likelihood.penalty(phi)[0] for phi in (ridged, run.theta))
        return replace(self, penalty=self.ridge * before / after, gain=gain)

    def _in_its_own_unit(
        self, ridged: Reduced, phi: Floats, monitor: Monitor
    ) -> tuple[Reduced, Run]:
        """Under the ridge that one item would have, in case they all run off together."""
        law = ridged.law(np.zeros_like(phi))  # That from which phi departs.
        assert law
        strength = self.ridge / ridged.problem.cells.totals.shape[1]
        likelihood = OfTheUnit(ridged.problem, law)
        progress = Progress(likelihood)
        run = Run(phi)
        self.explore(progress, run, strength, monitor)
        progress.likelihood = likelihood.with_nodes(law.spacing, reach=1.0)
        self._solve(progress, run, strength, monitor)
        return progress.likelihood, run


def _reach_if_stretched(problem: Problem) -> float:
    """The rows' spread grows as the fourth root of the items for each of their coordinates."""
    n_rows, n_items = problem.cells.totals.shape
    n_coordinates = n_rows * problem.predictor.map.dimensions
    return float((n_items / n_coordinates) ** 0.25)
