"""Every estimate that a result reports, as one vector, and the way back to the result's shape."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri

from egm_core.arrays import Floats, listed
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details
from egm_core.schema.base import Note
from egm_core.schema.uncertainty import Figures, SideFigures, StandardErrors

_LACKING = 2  # An estimate whose own error is this many times the computed one has lost its own.


class Quantities:
    def __init__(self, fit: Fit) -> None:
        self.fit, shown = fit, fit.shown
        # The parts that are nested lists. Their numbers are taken in the order of this one's.
        self._template = _nested(shown, fit.interpretation[0])
        arrays = _arrays(shown)
        self._shapes = [array.shape for array in arrays]
        ends = np.cumsum([0, *(array.size for array in arrays)])
        self._slices = [slice(*pair) for pair in pairwise(ends)]
        self.values = self._vector(arrays, self._template)
        reported = len(list(_leaves(*[self._template["terms"]] * 2)))
        self.of_terms = slice(len(self.values) - reported, None)

    def _vector(self, arrays: list[Floats], nested: dict[str, Any]) -> Floats:
        leaves = np.array(list(_leaves(self._template, nested)), dtype=float)
        return np.concatenate([*(array.ravel() for array in arrays), leaves])

    def of(self, other: Fit) -> Floats:
        """Of another fit of the same labels. NaN where it has no estimate."""
        details, shown = other.interpretation[0] if self._template["details"] else None, other.shown
        return self._vector(_arrays(shown), _nested(shown, details))

    def of_points(self, shown: Estimates, details: dict[str, Any] | None) -> Floats:
        """With nothing else known of the nested parts."""
        return self._vector(_arrays(shown), {"details": details})

    def points(self, vector: Floats, side: int) -> Floats:
        """A view of one side's coordinates, (..., labels, dimensions)."""
        return vector[..., self._slices[side]].reshape(*vector.shape[:-1], *self._shapes[side])

    def association(self, vector: Floats) -> Floats:
        return vector[self._slices[4]]

    def figures(self, vector: Floats) -> Figures:
        parts = [
            vector[own].reshape(shape)
            for own, shape in zip(self._slices, self._shapes, strict=True)
        ]
        nested = _refilled(self._template, iter(listed(vector[self._slices[-1].stop :])))
        rows, columns = (
            SideFigures(
                coordinates=listed(parts[k]),
                effects=listed(parts[2 + k][:, 0]) if parts[2 + k].size else None,
                weights=nested[name],
            )
            for k, name in enumerate(("rows", "columns"))
        )
        return Figures(
            association=None if self.fit.association is None else listed(parts[4]),
            main_effect=listed(parts[5])[0],
            rows=rows,
            columns=columns,
            details=nested["details"],
            **nested["terms"],
        )

    def report(
        self, errors: Floats, covariances: list[Floats], bounds: Floats | None = None, **facts: Any
    ) -> StandardErrors:
        options = self.fit.design.options
        errors = np.where(np.isnan(self.values), np.nan, errors)
        # What is measured afresh does not move with the parameters, so its own error is missing.
        details = self.fit.interpretation[0]
        known = (
            {name: getattr(details, own) for name, own in details.measured.items()}
            if details
            else {}
        )
        own = self._vector([np.full(shape, np.nan) for shape in self._shapes], {"details": known})
        errors = np.where(lacking := own > _LACKING * errors, np.hypot(own, errors), errors)
        normal = self.values + np.outer([-1, 1], errors) * ndtri(0.5 + options.confidence / 2)
        bounds = normal if bounds is None else np.where(lacking, normal, bounds)
        lower, upper = (self.figures(bound + 0 * errors) for bound in bounds)
        rows, columns = (
            [
                matrix if known else None
                for matrix, known in zip(
                    listed(side), np.isfinite(self.points(errors, k).sum(axis=1)), strict=True
                )
            ]
            for k, side in enumerate(covariances)
        )
        defaults = {"conditional": False, "dispersion": 1.0, "replicates": None, "failed": None}
        return StandardErrors(
            **dict(self.figures(errors)),
            **(defaults | facts),
            method=options.standard_errors,
            confidence=options.confidence,
            lower=lower,
            upper=upper,
            row_covariances=rows,
            column_covariances=columns,
        )

    def from_deviations(self, deviations: Floats) -> tuple[Floats, list[Floats]]:
        """Errors and the points' covariances, from vectors whose outer products add up to them."""
        sides = (self.points(deviations, k) for k in (0, 1))
        covariances = [np.einsum("rik,ril->ikl", side, side) for side in sides]
        return np.sqrt(np.einsum("rv,rv->v", deviations, deviations)), covariances


def no_errors(reason: str) -> Note:
    return Note(code="no_standard_errors", message=reason)


def _arrays(shown: Estimates) -> list[Floats]:
    rows, columns = shown.sides
    # Effects that differ by block get no errors.
    effects = [
        own.effects[:, : not other.block_names] for own, other in ((rows, columns), (columns, rows))
    ]
    strengths = np.zeros(0) if shown.association is None else shown.association
    return [
        rows.coordinates,
        columns.coordinates,
        *effects,
        strengths,
        np.array([shown.main_effect]),
    ]


def _nested(shown: Estimates, details: Details | None) -> dict[str, Any]:
    rows, columns = (side.weights and side.weights.model_dump() for side in shown.sides)
    own = (
        details.model_dump(include=set(details.estimates))
        if details and details.estimates
        else None
    )
    terms = {name: report.model_dump() for name, report in shown.reports.items()}
    return {"rows": rows, "columns": columns, "details": own, "terms": terms}


def _leaves(template: Any, value: Any) -> Iterator[float | None]:
    if isinstance(template, dict):
        for name, part in template.items():
            yield from _leaves(part, (value or {}).get(name))
    elif isinstance(template, list):
        alike = isinstance(value, list) and len(value) == len(template)
        for k, part in enumerate(template):
            if isinstance(part, float):
                yield value[k] if alike else None
            else:
                yield from _leaves(part, value[k] if alike else None)
    elif isinstance(template, float):
        yield value


def _refilled(template: Any, numbers: Iterator[float | None]) -> Any:
    if isinstance(template, dict):
        return {name: _refilled(part, numbers) for name, part in template.items()}
    if isinstance(template, list):
        return [_refilled(part, numbers) for part in template]
    return next(numbers) if isinstance(template, float) else template
