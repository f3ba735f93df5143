"""Whether a run escapes. Every minimiser and every estimator is judged here.

A vanishing gradient does not show a finite optimum, because it vanishes along an escape too. What
does is how the fit answers as a penalty falls, a rung at a time. At a finite optimum the points
settle. On an escape their radii keep growing, or some rate falls in step with the penalty.

A minimiser solves the rungs and describes each as a `Rung`. A `Descent` draws the conclusions.
"""

import copy
import math
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.kernels.departures import largest_departure

# The ladder of penalties.

RUNG = 10  # The penalty falls by this factor at a time.
_LOWEST_PENALTY = 1e-9  # In the kernel's unit. A distant finite optimum has settled by then.
_SMALL_COUNTS = 100  # That unit is at most this many of the smallest count, which must be fitted.
_ABOVE_NOISE = 10  # A penalty nearer than this to the rounding error moves nothing.

# Radii. A growth is the largest share by which any point's radius rose in one rung.

_NEAR_CENTRE = 0.1  # Added to each radius, or the noise in a small one would pass for growth.
_SETTLED_GROWTH = 0.03  # Rough rungs leave this much. Escapes mostly grow by 15% a rung or more.
_RUNNING_GROWTH = 0.1  # Plainly more than a rough rung leaves, or all those below a settled one.
_FADING = 3  # Near a finite optimum each growth is a tenth of the last. A third is steady growth.
_HORIZON = 50.0  # Rates across a map of this radius differ by a factor of e^50 or more.
_HORIZON_OVER_FIRST = 2  # A map that was wide from the first must also have doubled.
_FAR_OUT = 8.0  # Under an inner product, only the ends of a long gradient stay this far out.
_FAR_OUT_IN_DISTANCE = 12.0  # A distance changes a rate more slowly than a product does.
_LEAVING = 4.0  # A start that is slow to come to rest, with a point this far out, seldom does.

# Gains in half the deviance. An escape is spent when a rung gains less than either.

_SPENT_SHARE = 1e-3  # Of the half deviance. What is left would change no comparison of starts.
_SPENT_GAIN = 5e-5  # For a deviance that falls to 0, of which each gain is a large share.
_MOST_CRAWLS = 2  # A distance can run off so slowly that no rung comes to rest. One may be chance.

# Curvatures.

_VANISHING = 3  # A cell's curvature that falls by this factor in a rung is following the penalty.
_FLAT = 100  # A gradient of so many times the rounding error is as good as none.
_ALIVE = 10  # A curvature of so many times a flat gradient has not vanished.
# Log odds that change by this much from one node of a grid to the next are a step. The grid cannot
# tell it from a steeper one, so it may come to rest though the integral itself would not.
_STEP_LIKE = 5.0

# A band of counts, as along a long gradient.

_BAND_FILL = 0.8  # It has counts in less than this share of its cells,
_BAND_CORRELATION = 0.85  # and its rows and columns correlate more than this.


class Rigour(IntEnum):
    """How much evidence a minimiser can afford. Each level adds a shortcut to those before it."""

    EXHAUSTIVE = 0  # Rungs are cheap and exact, so a finite optimum is followed to the lowest.
    CAREFUL = 1  # One rung on which nothing moves is enough to drop the rest of the penalty.
    ROUGH = 2  # Low rungs stall. A spent run escapes if it grows steadily or is past the horizon.
    HASTY = 3  # A rung takes seconds, so one is enough for a map that is far out and running.


class Rung(NamedTuple):
    """Where a run came to under one penalty."""

    penalty: float
    half_deviance: float
    radii: Floats  # How far each point is from the centre.
    at_rest: bool = True  # Whether the minimiser converged.
    far_out: bool = False  # Whether it has been seen further out than finite optima come.
    curvatures: Floats | None = None  # Of each cell's loss, if the kernel holds them all.
    steepest: float = 0.0  # On a grid: the most that log odds change between neighbouring nodes.

    @property
    def is_step_like(self) -> bool:
        return self.steepest > _STEP_LIKE


class Descent:
    """One run on its way down the rungs, from the `first`.

    With `follow`, the deviance at the end of an escape is wanted, and none is called until it is
    spent. Without, it is called as soon as it is plain. A run that is far out from the first is a
    suspect, for which steady growth is enough.
    """

    def __init__(self, kernel: Kernel, first: Rung, rigour: Rigour, *, follow: bool) -> None:
        self._kernel = kernel
        self._rigour = rigour
        self._follow = follow
        self._suspect = first.far_out
        self._horizon = max(_HORIZON, _HORIZON_OVER_FIRST * first.radii.max(initial=0))
        self._latest = first
        self._growth = math.inf
        self._growth_before = math.inf
        self._vanishing = False
        self._crawls = 0  # The latest rungs in a row that gained, and did not come to rest.
        self.gain = math.inf  # Of the latest rung.
        self.rungs = 0  # Below the first.

    def add(self, rung: Rung) -> None:
        """The next rung down. One with no penalty is the last."""
        before = self._latest
        self._latest = rung
        if self._rigour >= Rigour.ROUGH:  # Its first rung is too firm to let a map go far.
            self._suspect = before.far_out
        self._growth_before = self._growth
        self._growth = _growth(before.radii, rung.radii)
        if rung.curvatures is not None and before.curvatures is not None:
            self._vanishing = bool((rung.curvatures < before.curvatures / _VANISHING).any())
        self.gain = before.half_deviance - rung.half_deviance
        self._crawls = 0 if rung.at_rest or self._is_spent else self._crawls + 1
        self.rungs += 1

    @property
    def escapes(self) -> bool:
        """Whether the rungs so far show an escape."""
        if not self._latest.penalty:
            return self._moved_when_freed
        if self._is_lowest:
            return self._is_moving or not self._is_spent
        beyond = self.is_beyond_horizon(self._latest.radii)
        if self._rigour >= Rigour.ROUGH and self._is_spent and (beyond or self._is_steady):
            return True
        if not self._is_moving:
            return False
        if beyond:
            return self._is_spent or not self._follow
        if self._crawls >= _MOST_CRAWLS and not self._follow:
            return True
        if not (self._suspect and self._is_running):
            return False
        return self._is_steady or self._rigour is Rigour.HASTY

    def is_beyond_horizon(self, radii: Floats) -> bool:
        return bool(radii.max(initial=0) > self._horizon)

    def would_escape(self, rung: Rung) -> bool:
        """Whether it would escape if this were the next rung."""
        trial = copy.copy(self)
        trial.add(rung)
        return trial.escapes

    @property
    def has_settled(self) -> bool:
        """Whether, if it does not escape, the rest of the penalty may be dropped at once."""
        return self._is_lowest or (self._rigour >= Rigour.CAREFUL and not self._is_moving)

    @property
    def needs_no_precision(self) -> bool:
        """Whether it is far out and has not slowed down, so that a rough rung will tell enough."""
        far_out = self._latest.far_out if self._rigour >= Rigour.ROUGH else self._suspect
        return far_out and self._is_running

    @property
    def _is_running(self) -> bool:
        return self._growth > _RUNNING_GROWTH and not self._follow

    @property
    def _is_lowest(self) -> bool:
        return self._latest.penalty < math.sqrt(RUNG) * lowest_penalty(self._kernel)

    @property
    def _is_moving(self) -> bool:
        """An inner product can grow as slowly as sqrt(log(1 / penalty)). Its rates show it."""
        return self._growth > _SETTLED_GROWTH or self._vanishing or self._cannot_rest

    @property
    def _cannot_rest(self) -> bool:
        """A term is held if the data alone have shown that it runs off."""
        return self._kernel.predictor.held or self._latest.is_step_like

    @property
    def _is_steady(self) -> bool:
        if self._kernel.predictor.held:
            return True
        return self._growth > max(_SETTLED_GROWTH, self._growth_before / _FADING)

    @property
    def _is_spent(self) -> bool:
        least = _SPENT_GAIN * min(1, self._kernel.unit)
        return self.gain < max(_SPENT_SHARE * self._latest.half_deviance, least)

    @property
    def _moved_when_freed(self) -> bool:
        """With no penalty, a point that the data do not fix can drift. So rates tell it better."""
        if self._latest.curvatures is not None:
            return self._vanishing
        return not self._growth < _RUNNING_GROWTH or self._cannot_rest


def _growth(before: Floats, after: Floats) -> float:
    """The inner points' is relative to the mean radius, since the outer ones push them about."""
    scales = np.maximum(before, before.mean()) + _NEAR_CENTRE
    return float(((after - before) / scales).max())


def lowest_penalty(kernel: Kernel) -> float:
    """That of the last rung."""
    least_count, _ = kernel.cells.count_sizes
    unit = min(kernel.firmness, _SMALL_COUNTS * least_count)
    lowest = max(_LOWEST_PENALTY * unit, _ABOVE_NOISE * kernel.noise)
    return lowest / kernel.predictor.map.stride**2


def flat_gradient(kernel: Kernel) -> float:
    """A gradient below this is as good as none."""
    return max(lowest_penalty(kernel), _FLAT * kernel.noise)


def is_ordinary_optimum(kernel: Kernel, gradient_norm: float, least_curvature: float) -> bool:
    """Whether a point with no penalty is a finite optimum, with no need of rungs.

    A rate that has vanished leaves no gradient either, and only rungs can tell it from an escape.
    """
    flat = flat_gradient(kernel)
    return gradient_norm < flat and least_curvature > _ALIVE * flat


class Prospects:
    """What a problem's geometry and table say about escapes, before any rung."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._predictor = kernel.predictor

    @cached_property
    def escapes_alike(self) -> bool:
        """Whether a round of starts that all run off shows that any others would too."""
        predictor = self._predictor
        if predictor.shrunk or predictor.effects.layers:
            return False
        return predictor.map.one_basin and not self._is_a_band

    def is_leaving(self, theta: Floats) -> bool:
        """Whether a start that has been slow to come to rest is probably on an escape."""
        return self.escapes_alike and self._radius(self._kernel.radii(theta)) > _LEAVING

    def is_far_out(self, radii: Floats) -> bool:
        """Whether a map that a penalty holds is wider than finite optima come."""
        if self.escapes_alike:
            return self._radius(radii) > _FAR_OUT
        if not self._predictor.kinked:
            return False
        return self._radius(radii) > _FAR_OUT_IN_DISTANCE and not self._is_a_band

    def _radius(self, radii: Floats) -> float:
        return float(radii.max(initial=0)) / self._predictor.map.stride

    @cached_property
    def _is_a_band(self) -> bool:
        """A band's finite maxima are far out, and it has many orderings."""
        cells = self._kernel.cells
        sparse = len(cells.counts) < _BAND_FILL * cells.n_observed
        if not (sparse and self._predictor.map.present and self._kernel.problem.can_clump):
            return False
        return largest_departure(cells, as_correlation=True) > _BAND_CORRELATION
