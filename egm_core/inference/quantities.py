"""Every estimate that a result reports, as one vector, and the way back to the result's shape."""

from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from egm_core.arrays import Floats, Indices, Mask, listed, listed_or_none
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import quantile
from egm_core.fitted.translation import Details
from egm_core.inference import measured
from egm_core.runtime.collection import collector_paused
from egm_core.schema.base import Note
from egm_core.schema.uncertainty import Corrected, Figures, Noise, SideFigures, StandardErrors

_T = TypeVar("_T")
_N = TypeVar("_N", bound=np.generic)


class Intervals(NamedTuple):
    """For every estimate. An end that is NaN beside an error is infinite."""

    centres: Floats  # The estimates less their bias.
    lower: Floats
    upper: Floats

    def holding(self, other: "Intervals") -> "Intervals":
        """Stretched to hold the others."""
        lower = np.minimum(self.lower, other.lower)
        return self._replace(lower=lower, upper=np.maximum(self.upper, other.upper))


class _Arrays(NamedTuple, Generic[_T]):
    """Something of each estimate that is an array, in the vector's order."""

    row_points: _T
    column_points: _T
    row_effects: _T
    column_effects: _T
    association: _T
    main_effect: _T


class Quantities:
    """The vector holds the arrays, flattened, and then the numbers of the nested reports.

    It leaves out what measured.py has.
    """

    def __init__(self, fit: Fit, *, with_matrix: bool = True) -> None:
        """A `pair_matrix` is too large to follow along every direction, and has another way."""
        self.fit = fit
        details = fit.interpretation[0]
        matrix = {details.pair_matrix.field} if details and details.pair_matrix else set()
        self._has_matrix = with_matrix and bool(matrix)
        # The parts that are nested lists. Their numbers are taken in the order of this one's.
        nested = _nested(fit.shown, _estimated(details, () if with_matrix else matrix))
        self._template = _planned(nested)
        self._terms = nested["terms"]
        arrays = self._arrays_of(fit.shown)
        self._shapes = _Arrays(*(array.shape for array in arrays))
        ends = np.cumsum([0, *(array.size for array in arrays)])
        self._slices = _Arrays(*(slice(*pair) for pair in pairwise(ends)))
        self.values = self._vector(arrays, nested)
        self.effects = slice(self._slices.row_effects.start, self._slices.column_effects.stop)
        self.main_effect = self._slices.main_effect
        # The positions of each set of effects that is known only up to a constant.
        by_side = self._slices.row_effects, self._slices.column_effects
        self.centred = [np.arange(part.start, part.stop) for part in by_side]
        self.centred += map(self.detail, details.centred if details else ())

    @property
    def coefficients(self) -> Mask:
        """Where those of the cell covariates are."""
        return self._where({"coefficients": self._terms.get("coefficients")})

    def field(self, term: str, name: str) -> Indices:
        """The positions of the numbers in one field of a term's report, such as the skew's."""
        return np.flatnonzero(self._where({term: {name: self._terms[term][name]}}))

    def detail(self, name: str) -> Indices:
        """The positions of the numbers in one field of the details."""
        values = getattr(self.fit.interpretation[0], name)
        return np.flatnonzero(~np.isnan(self._of_details({name: values})))

    def owners(self) -> tuple[Indices, Indices]:
        """For each side of the problem, the line that each estimate belongs to, or -1."""
        design = self.fit.design
        details = self.fit.interpretation[0]
        owners = np.full((2, len(self.values)), -1)
        for side, name in enumerate(("rows", "columns")):
            of_side = owners[design.order[side]]
            lines = design.axes[design.order[side]].positions
            if len(lines) != len(self.fit.shown.sides[side].labels):
                continue
            for array in (side, 2 + side):  # Its points and its effects.
                n_lines, width = self._shapes[array]
                of_side[self._slices[array]] = np.repeat(lines[:n_lines], width)
            for field in details.listings.get(name, ()) if details else ():
                if field in (self._template["details"] or ()):
                    entries = getattr(details, field) or ()
                    counts = [_n_numbers(entry) for entry in entries]
                    of_side[self.detail(field)] = np.repeat(lines[: len(counts)], counts)
        return owners[0], owners[1]

    def _arrays_of(self, shown: Estimates) -> _Arrays[Floats]:
        arrays = _arrays(shown)
        if self.fit.estimator.by_row:
            return arrays._replace(row_points=arrays.row_points[:0])
        return arrays

    def weights(self, side: str, covariates: Mask | None = None) -> Mask:
        """Where a side's weights are, with any copies of them; or just these covariates' slopes."""
        weights = getattr(self.fit.shown, side).weights
        part = weights.model_dump()
        if covariates is not None:
            part = {
                name: [
                    line if keep else None
                    for line, keep in zip(part[name], covariates, strict=True)
                ]
                for name in ("slopes", "standardized")
            }
        sides = zip(("rows", "columns"), self.fit.shown.sides, strict=True)
        nested = {name: part for name, its in sides if its.weights == weights}
        details = self.fit.interpretation[0]
        nested["details"] = {name: part for name, value in details or () if value == weights}
        blanks = [np.full(shape, np.nan) for shape in self._shapes]
        return ~np.isnan(self._vector(blanks, nested))

    def _where(self, terms: dict[str, Any]) -> Mask:
        blanks = [np.full(shape, np.nan) for shape in self._shapes]
        return ~np.isnan(self._vector(blanks, {"terms": terms}))

    def _of_details(self, some: dict[str, Any]) -> Floats:
        return self._vector([np.full(shape, np.nan) for shape in self._shapes], {"details": some})

    def _vector(self, arrays: Iterable[Floats], nested: dict[str, Any]) -> Floats:
        leaves = _leaves(self._template, nested)
        return np.concatenate([*(array.ravel() for array in arrays), *leaves])

    def of(self, other: Fit) -> Floats:
        """Of another fit of the same labels. NaN where it has no estimate."""
        shown = other.shown
        details = None
        if self._template["details"]:
            quick = None if self._has_matrix else other.translation.estimated
            details = quick(other) if quick else _estimated(other.interpretation[0])
        return self._vector(self._arrays_of(shown), _nested(shown, details))

    def points(self, vector: NDArray[_N], side: int) -> NDArray[_N]:
        """A view of one side's coordinates, (..., labels, dimensions)."""
        return vector[..., self._slices[side]].reshape(*vector.shape[:-1], *self._shapes[side])

    @property
    def association(self) -> Indices:
        """Its positions."""
        return np.arange(len(self.values))[self._slices.association]

    def figures(self, vector: Floats) -> Figures:
        """The vector in the result's shape."""
        places = zip(self._slices, self._shapes, strict=True)
        arrays = _Arrays(*(vector[part].reshape(shape) for part, shape in places))
        nested = _refilled(self._template, iter(listed(vector[self._slices.main_effect.stop :])))
        figures = Figures(
            association=None if self.fit.shown.association is None else listed(arrays.association),
            main_effect=listed(arrays.main_effect)[0],
            rows=_side_figures(arrays.row_points, arrays.row_effects, nested["rows"]),
            columns=_side_figures(arrays.column_points, arrays.column_effects, nested["columns"]),
            details=None,
            **nested["terms"],
        )
        figures.details = nested["details"]  # Validating JSON of any shape is very slow.
        return figures

    @collector_paused()
    def report(
        self,
        errors: Floats,
        deviations: Floats,
        noise: Noise,
        intervals: Intervals,
        **facts: Any,
    ) -> StandardErrors:
        fit = self.fit
        options = self.fit.design.options
        details = self.fit.interpretation[0]
        sides = (self.points(deviations, k) for k in (0, 1))
        covariances = list(map(_covariances, sides))
        errors = errors + 0 * self.values
        for k, side in enumerate(covariances):
            side[~np.isfinite(self.points(errors, k).sum(axis=1))] = np.nan
        figures = self.figures(errors)
        lower = self.figures(intervals.lower + 0 * errors)
        upper = self.figures(intervals.upper + 0 * errors)
        reach = quantile(noise, options.confidence)
        if fit.estimator.by_row:
            covariances[0] = measured.row_covariances(fit)
            measured.add_row_figures(fit, covariances[0], [figures, lower, upper], reach)
        measured.add_measured_details(fit, [figures, lower, upper], reach)
        if details and figures.details:

            def of_field(name: str) -> Floats:
                positions = self.detail(name)
                return np.asarray(deviations[:, positions] + 0 * errors[positions])

            more = details.from_deviations(of_field, options.confidence)
            for part, added in zip((figures, lower, upper), more, strict=True):
                part.details = (part.details or {}) | added
        rows, columns = map(listed_or_none, covariances)
        defaults = {
            "conditional": False,
            "dispersion": noise.factor,
            "replicates": None,
            "failed": None,
        }
        found = StandardErrors(
            **dict(figures) | {"details": None},
            **(defaults | facts),
            method=options.standard_errors,
            confidence=options.confidence,
            lower=lower,
            upper=upper,
            corrected=self._corrected(intervals.centres + 0 * errors),
            row_covariances=rows,
            column_covariances=columns,
        )
        found.details = figures.details
        return found

    def _corrected(self, centres: Floats) -> Corrected:
        figures = self.figures(centres)
        return Corrected(
            association=figures.association,
            layers=figures.layers,
            skew_association=figures.skew.association if figures.skew else None,
        )


def errors_from(deviations: Floats) -> Floats:
    """From vectors whose outer products add up to the covariance."""
    return np.asarray(np.sqrt(np.einsum("rv,rv->v", deviations, deviations)))


def no_errors(reason: str) -> Note:
    return Note(code="no_standard_errors", message=reason)


def _covariances(deviations: Floats) -> Floats:
    """From (any, points, dimensions) to (points, dimensions, dimensions)."""
    _, n_points, n_dimensions = deviations.shape
    covariances = np.empty((n_points, n_dimensions, n_dimensions))
    # One sum for them all would be several times slower, with its short inner loops.
    for one, other in combinations_with_replacement(range(n_dimensions), 2):
        products = np.einsum("ri,ri->i", deviations[..., one], deviations[..., other])
        covariances[:, one, other] = covariances[:, other, one] = products
    return covariances


def _n_numbers(entry: Any) -> int:
    return sum(map(_n_numbers, entry)) if isinstance(entry, list) else isinstance(entry, float)


def _side_figures(points: Floats, effects: Floats, weights: Any) -> SideFigures:
    return SideFigures(
        coordinates=listed(points),
        effects=listed(effects[:, 0]) if effects.size else None,
        weights=weights,
    )


def _arrays(shown: Estimates) -> _Arrays[Floats]:
    rows, columns = shown.sides
    # Effects that differ by block get no errors.
    row_effects, column_effects = (
        side.effects[:, : not (other.block_names or side.effect_names)]
        for side, other in ((rows, columns), (columns, rows))
    )
    return _Arrays(
        row_points=rows.coordinates,
        column_points=columns.coordinates,
        row_effects=row_effects,
        column_effects=column_effects,
        association=np.zeros(0) if shown.association is None else shown.association,
        main_effect=np.array([shown.main_effect]),
    )


def _estimated(details: Details | None, left_out: Iterable[str] = ()) -> dict[str, Any] | None:
    if not (details and details.estimates):
        return None
    return details.model_dump(include=set(details.estimates).difference(details.measured, left_out))


def _nested(shown: Estimates, details: dict[str, Any] | None) -> dict[str, Any]:
    rows, columns = (side.weights and side.weights.model_dump() for side in shown.sides)
    terms = {
        name: report.model_dump(exclude=set(report.settings))
        for name, report in shown.reports.items()
    }
    return {"rows": rows, "columns": columns, "details": details, "terms": terms}


class _Run(NamedTuple):
    """A list that holds no other, and where its numbers are."""

    items: list[Any]
    places: list[int]


def _planned(nested: Any) -> Any:
    """A template: the same nesting, with a `_Run` for each innermost list."""
    if isinstance(nested, dict):
        return {name: _planned(part) for name, part in nested.items()}
    if not isinstance(nested, list):
        return nested
    if {dict, list} & set(map(type, nested)):
        return list(map(_planned, nested))
    return _Run(nested, [k for k, item in enumerate(nested) if isinstance(item, float)])


def _leaves(template: Any, value: Any) -> Iterator[Floats]:
    """The numbers of `value` at the template's places. NaN where it has another shape."""
    if isinstance(template, _Run):
        items, places = template
        if not (isinstance(value, list) and len(value) == len(items)):
            yield np.full(len(places), np.nan)
        else:
            yield np.array(
                value if len(places) == len(value) else [value[k] for k in places], float
            )
    elif isinstance(template, dict):
        for name, part in template.items():
            yield from _leaves(part, (value or {}).get(name))
    elif isinstance(template, list):
        alike = isinstance(value, list) and len(value) == len(template)
        for k, part in enumerate(template):
            yield from _leaves(part, value[k] if alike else None)
    elif isinstance(template, float):
        yield np.array([value], float)


def _refilled(template: Any, numbers: Iterator[float | None]) -> Any:
    """The template with these numbers in its places."""
    if isinstance(template, _Run):
        items = list(template.items)
        for k, number in zip(template.places, numbers, strict=False):
            items[k] = number
        return items
    if isinstance(template, dict):
        return {name: _refilled(part, numbers) for name, part in template.items()}
    if isinstance(template, list):
        return [_refilled(part, numbers) for part in template]
    return next(numbers) if isinstance(template, float) else template
