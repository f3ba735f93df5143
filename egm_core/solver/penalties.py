"""Choose a penalty that predicts about as well as any, and that only shrinks the map.

Of those that do, it is the one nearest to the light penalty, which is a standard normal prior.
Where predicting every cell at every penalty is too dear, empirical Bayes stands in for it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel, Stage
from egm_core.kernels.departures import largest_departure
from egm_core.schema.uncertainty import PenaltyPath
from egm_core.solver import leave_one_out
from egm_core.solver.method import Method
from egm_core.solver.runs import Effort, Run

_STEP = 2.0  # From one penalty of the path to the next. The losses are smooth at this spacing.
_ROUGH_STEP = 4.0  # For a fit that is not reported, at half the cost.
_LIGHTEST = 0.1  # In light penalties. A wider prior hardly holds a point that would run off.
_POINTS_IN_A_STEP = 16  # Between two steps the choice is to within 5%.
# A penalty predicts about as well as the best if it is within a standard error and this share.
# The error alone is too lenient: if a few cells are predicted wildly, it grows with their loss.
_NEGLIGIBLE_SHARE = 0.01
# Below the light penalty, leaving out by one step flatters a map by about this share, for it
# cannot see a far point change its basin. So a heavier penalty is allowed that much more loss.
_FLATTERY = 0.1
_EFFORT = Effort(1e-5, 60)  # The losses of two neighbours on the path differ by far more.
_SMOOTHING = 0.03  # Of a distance's kink. Sharper ones take many steps, and predict the same.
# A map that correlates less than this with the lightly penalised one is no shrunken copy of it.
_SAME_MAP = 0.97
_NOTHING_LEFT = 0.02  # A map that has shrunk to this share has no axes to turn.
# To keep the map, a lighter penalty may give up this share of what the map gains in prediction.
_AFFORDABLE_SHARE = 1 / 3
_LEAST_NOISE = 1e-3  # Of a typical amount. A perfect fit needs a ridge too.
_MOST_UPDATES = 4  # Of empirical Bayes. Each takes a fit, and leaves a fraction of the error.
_SETTLED = 1.3  # A penalty matters only to about this factor.

_BY_PREDICTION = "chosen by approximate leave-one-out cross-validation"
_BY_EVIDENCE = "chosen by empirical Bayes"
_LOWERED = " and lowered so as not to turn the map's axes"
_TURNED = " (a light penalty gives a map with other axes, which predicts much worse)"


class Light(NamedTuple):
    """A standard normal prior, and the fit under it."""

    penalty: float
    fit: Floats


class Choice(NamedTuple):
    penalty: float
    source: str  # How it was chosen.
    start: Floats  # The fit at a penalty near it.
    light: Light
    path: PenaltyPath | None = None
    lowered: bool = False  # From one that turned the map.

    @property
    def words(self) -> str:
        """For a methods section."""
        return self.source + _LOWERED if self.lowered else self.source


def first_guess(kernel: Kernel) -> float:
    """At the light penalty, before any fit has shown the noise. It shrinks with proportions."""
    return min(1.0, kernel.unit)


def _light(method: Method[Any], first_fit: Floats) -> Light:
    """The prior is scaled by the noise, so that the counts' unit does not change the map."""
    kernel = method.kernel
    guess = first_guess(kernel)
    if not kernel.problem.can_clump:
        return Light(guess, first_fit)
    has_fractions = (kernel.cells.counts % 1).any()
    least = _LEAST_NOISE * kernel.firmness if has_fractions else guess
    half_deviance, _ = kernel.diagonal(first_fit, _SMOOTHING)
    penalty = max(mean_deviance(kernel, half_deviance), least)
    if 1 / _SETTLED < penalty / guess < _SETTLED:
        return Light(guess, first_fit)
    return Light(penalty, _fitted(method, first_fit, penalty))


def mean_deviance(kernel: Kernel, half_deviance: float) -> float:
    """For each cell: a rough measure of the noise. Single trials have no more than their own."""
    if not kernel.problem.can_clump:
        return 1.0
    return 2 * half_deviance / (kernel.cells.weight * kernel.cells.n_observed)


def chosen(method: Method[Any], first_fit: Floats) -> Choice:
    """`first_fit` is the optimum under the first guess."""
    predictor = method.predictor
    if predictor.convex or not predictor.map.present:
        return _by_evidence(method, Light(first_guess(method.kernel), first_fit))
    light = _light(method, first_fit)
    if leave_one_out.is_affordable(method.kernel):
        return _by_prediction(method.kernel, _whole_path(method, light, _STEP))
    return _with_the_map_kept(method, _by_evidence(method, light))


def best_to_predict(method: Method[Any], first_fit: Floats) -> Choice:
    """Roughly, for a fit whose map nobody will see."""
    predictor = method.predictor
    if predictor.convex or not (
        predictor.map.present and leave_one_out.is_affordable(method.kernel)
    ):
        return _by_evidence(method, Light(first_guess(method.kernel), first_fit))
    path = _whole_path(method, _light(method, first_fit), _ROUGH_STEP)
    step = max(path.curve().best, 0)
    start = path.fits[math.ceil(step)]
    return Choice(_rounded(path.penalty(step)), _BY_PREDICTION, start, path.light)


def _fitted(method: Method[Any], start: Floats, penalty: float) -> Floats:
    run = Run(start)
    method.minimise([run], Stage(penalty, _SMOOTHING), _EFFORT)
    return run.theta


def _rounded(penalty: float) -> float:
    return float(f"{penalty:.2g}")


class _Path:
    """The fits at the light penalty times whole powers of a factor, and their held-out losses."""

    def __init__(self, method: Method[Any], light: Light, factor: float) -> None:
        self._method = method
        self.light = light
        self._factor = factor
        self.fits: dict[int, Floats] = {}
        self._losses: dict[int, Floats] = {}
        self.add(0, light.fit)

    def penalty(self, step: float) -> float:
        return float(self.light.penalty * self._factor**step)

    def add(self, step: int, start: Floats) -> None:
        kernel = self._method.kernel
        penalty = self.penalty(step)
        self.fits[step] = _fitted(self._method, start, penalty)
        self._losses[step] = leave_one_out.losses(
            kernel, self.fits[step], Stage(penalty, _SMOOTHING)
        )
        self._method.monitor.check_in()

    def curve(self) -> "_Curve":
        steps = np.array(sorted(self.fits))
        fine_steps = np.linspace(steps[0], steps[-1], 1 + _POINTS_IN_A_STEP * (len(steps) - 1))
        # A spline is linear in its values, so it can carry every observation's loss at once.
        shares = scipy.interpolate.CubicSpline(steps, np.eye(len(steps)))(fine_steps)
        losses = np.array([self._losses[step] for step in steps])
        weight = self._method.kernel.cells.weight
        totals = shares @ losses.sum(axis=1) * weight
        losses -= losses.sum(axis=1, keepdims=True) / max(losses.shape[1], 1)
        contrasts = shares - shares[totals.argmin()]
        variances = np.vecdot(contrasts @ (losses @ losses.T), contrasts) * weight
        return _Curve(fine_steps, totals, np.sqrt(variances.clip(0)))

    def report(self) -> PenaltyPath:
        steps = sorted(self.fits, reverse=True)
        weight = self._method.kernel.cells.weight
        return PenaltyPath(
            penalties=[self.penalty(step) for step in steps],
            held_out_deviances=[weight * self._losses[step].sum() for step in steps],
        )


class _Curve(NamedTuple):
    """The held-out deviance between a path's steps, from the lightest penalty up."""

    steps: Floats
    deviances: Floats
    errors: Floats  # The standard error of each one's excess over the lowest.

    @property
    def best(self) -> float:
        return float(self.steps[self.deviances.argmin()])

    def as_good(self) -> tuple[float, float]:
        """The first and last step of the stretch that predicts about as well as the best."""
        best = self.deviances.argmin()
        margins = np.minimum(self.errors, _NEGLIGIBLE_SHARE * self.deviances[best])
        margins[best:] = _FLATTERY * self.deviances[best]
        worse = np.flatnonzero(self.deviances - self.deviances[best] > margins)
        first = worse[worse < best].max(initial=-1) + 1
        last = worse[worse > best].min(initial=len(self.steps)) - 1
        return float(self.steps[first]), float(self.steps[last])


def _by_prediction(kernel: Kernel, path: _Path) -> Choice:
    """The one-standard-error rule, towards the light penalty."""
    curve = path.curve()
    step = float(np.clip(0, *curve.as_good()))
    source = _BY_PREDICTION
    lowered = False
    unturned = _heaviest_unturned(kernel, path, max(math.ceil(step), 0))
    if unturned < step:
        best = curve.deviances.min()
        gain = curve.deviances[-1] - best  # The heaviest penalty leaves no map.
        if np.interp(unturned, curve.steps, curve.deviances) - best <= _AFFORDABLE_SHARE * gain:
            step = unturned
            lowered = True
        else:
            source += _TURNED
    penalty = _rounded(path.penalty(step))
    return Choice(penalty, source, path.fits[int(step)], path.light, path.report(), lowered)


def _whole_path(method: Method[Any], light: Light, factor: float) -> _Path:
    """Up to the penalty that empties the map, since the loss can rise and then fall lower.

    Fits below the light penalty are slow, so a large table gets them only while they pay.
    """
    path = _Path(method, light, factor)
    emptying = max(path.penalty(1), largest_departure(method.kernel.cells))
    for step in range(1, 1 + math.ceil(math.log(emptying / path.penalty(0), factor))):
        path.add(step, path.fits[step - 1])
    for step in reversed(range(math.ceil(math.log(_LIGHTEST, factor)), 0)):
        if method.basins_are_dear and path.curve().best > step + 1:
            break
        path.add(step, path.fits[step + 1])
    return path


def _heaviest_unturned(kernel: Kernel, path: _Path, heaviest: int) -> float:
    """The last step up to `heaviest`, not always a whole one, whose map is the light one."""
    steps = range(heaviest + 1)
    likeness = [_likeness(kernel, path.fits[step], path.fits[0]) for step in steps]
    last = max(step for step in steps if step == 0 or likeness[step] >= _SAME_MAP)
    if last == steps[-1]:
        return last
    return last + (likeness[last] - _SAME_MAP) / (likeness[last] - likeness[last + 1])


def _likeness(kernel: Kernel, theta: Floats, light_fit: Floats) -> float:
    """The multiple correlation of a map with the light one, with lines weighted by their counts.

    A penalty shrinks rare lines most, and that is no turn. A turn moves the points of both sides,
    so the side that agrees better is the one to ask.
    """
    maps = [
        kernel.predictor.coordinates(kernel.layout.view(fit[None]).at(0))
        for fit in (theta, light_fit)
    ]
    views = kernel.cells, kernel.cells.transposed
    correlations = []
    for cells, points, light_points in zip(views, *maps, strict=True):
        totals = cells.totals.sum(axis=1)
        shrunk = _weighted_departures(points[:, : len(totals)], totals)
        reference = _weighted_departures(light_points[:, : len(totals)], totals)
        explained = reference @ np.linalg.lstsq(reference, shrunk)[0]
        size = np.linalg.norm(shrunk)
        emptied = size <= _NOTHING_LEFT * np.linalg.norm(reference)
        correlations.append(1.0 if emptied else np.linalg.norm(explained) / size)
    return float(max(correlations))


def _weighted_departures(points: Floats, weights: Floats) -> Floats:
    """From the weighted mean, as (lines, dimensions), each times the root of its weight."""
    centre = np.average(points, axis=1, weights=weights, keepdims=True)
    return np.asarray(((points - centre) * np.sqrt(weights)).T)


def _by_evidence(method: Method[Any], light: Light) -> Choice:
    """MacKay's update: the parameters that the data determine, over the sum of their squares.

    The light penalty counts as one parameter more. Counts that vary more than they should need a
    penalty that is stronger by the same factor.
    """
    kernel = method.kernel
    ridge = kernel.layout.ridge
    penalty, theta = light
    for update in range(_MOST_UPDATES):
        if update:
            theta = _fitted(method, theta, penalty)
        half_deviance, information = kernel.diagonal(theta, _SMOOTHING)
        dispersion = max(mean_deviance(kernel, half_deviance), first_guess(kernel))
        determined = (information / (information + penalty * ridge))[ridge > 0].sum()
        squares = ridge @ theta**2
        before = penalty
        penalty = _rounded(dispersion * (determined + 1) / (squares + 1))
        if 1 / _SETTLED < penalty / before < _SETTLED:
            break
    return Choice(penalty, _BY_EVIDENCE, theta, light)


def _with_the_map_kept(method: Method[Any], choice: Choice) -> Choice:
    """Lowered a step at a time, until its map is the light one shrunk."""
    light = choice.light
    while choice.penalty > light.penalty and is_turned(method.kernel, choice.start, light.fit):
        choice = a_step_lower(method, choice)
    return choice


def is_turned(kernel: Kernel, theta: Floats, lighter_fit: Floats) -> bool:
    return _likeness(kernel, theta, lighter_fit) < _SAME_MAP


def a_step_lower(method: Method[Any], choice: Choice) -> Choice:
    penalty = max(_rounded(choice.penalty / _STEP), choice.light.penalty)
    start = _fitted(method, choice.light.fit, penalty)
    return choice._replace(penalty=penalty, start=start, lowered=True)
