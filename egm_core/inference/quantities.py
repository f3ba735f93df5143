"""Every estimate that a result reports, as one vector, and the way back to the result's shape."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, listed
from egm_core.families import Translation
from egm_core.fitted.fit import Solution
from egm_core.model.parameters import Parameters, Placement
from egm_core.schema.base import Note
from egm_core.schema.uncertainty import Figures, SideFigures, StandardErrors


class Quantities:
    def __init__(self, fit: Restored) -> None:
        self.fit = fit
        result = fit.result
        association = None if result.association is None else np.array(result.association)
        # The parts that are nested lists. Their numbers are taken in the order of this one's.
        self._template = self._nested(result.details, fit.parameters)
        arrays = self._arrays(fit.parameters, association)
        self._shapes = [array.shape for array in arrays]
        self._slices = [
            slice(*pair) for pair in pairwise(np.cumsum([0, *(a.size for a in arrays)]))
        ]
        self.values = self._vector(arrays, self._template)

    def _sides(self, parameters: Parameters) -> tuple[Placement, Placement]:
        if self.fit.design.task.internal_rows:
            own = parameters.columns
            return own, own._replace(effects=0 * own.effects)
        return parameters.rows, parameters.columns

    def _arrays(self, parameters: Parameters, association: Floats | None) -> list[Floats]:
        rows, columns = self._sides(parameters)
        reported = self.fit.result.rows, self.fit.result.columns
        effects = [
            side.effects[:, : int(own.effects is not None)]
            for side, own in zip((rows, columns), reported, strict=True)
        ]
        level = 0.0 if self.fit.design.task.internal_rows else parameters.main_effect
        strengths = np.zeros(0) if association is None else association
        return [rows.coordinates, columns.coordinates, *effects, strengths, np.array([level])]

    def _nested(self, details: Any, parameters: Parameters) -> dict[str, Any]:
        rows, columns = (
            side.weights and side.weights.model_dump() for side in self._sides(parameters)
        )
        own = (
            details.model_dump(include=set(details.estimates))
            if details and details.estimates
            else None
        )
        return {"rows": rows, "columns": columns, "details": own}

    def _vector(self, arrays: list[Floats], nested: dict[str, Any]) -> Floats:
        leaves = np.array(list(_leaves(self._template, nested)), dtype=float)
        return np.concatenate([*(array.ravel() for array in arrays), leaves])

    def of(
        self, translation: Translation, solution: Solution, association: Floats | None
    ) -> Floats:
        """Of another fit of the same labels. NaN where it has no estimate."""
        details = translation.interpret(solution)[0] if self._template["details"] else None
        arrays = self._arrays(solution.parameters, association)
        return self._vector(arrays, self._nested(details, solution.parameters))

    def of_points(self, parameters: Parameters, details: dict[str, Any] | None) -> Floats:
        """With only the points, their effects and these details known."""
        strengths = np.full(self._shapes[4], np.nan)
        return self._vector(self._arrays(parameters, strengths), {"details": details})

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
            association=None if self.fit.result.association is None else listed(parts[4]),
            main_effect=listed(parts[5])[0],
            rows=rows,
            columns=columns,
            details=nested["details"],
        )

    def report(
        self, errors: Floats, covariances: list[Floats], bounds: Floats | None = None, **facts: Any
    ) -> StandardErrors:
        options = self.fit.result.options
        errors = np.where(np.isnan(self.values), np.nan, errors)
        # What is measured afresh does not move with the parameters, so its own error is missing.
        details: Any = self.fit.result.details
        known = (
            {name: getattr(details, own) for name, own in details.measured.items()}
            if details
            else {}
        )
        own = self._vector([np.full(shape, np.nan) for shape in self._shapes], {"details": known})
        errors = np.where(lacking := own > 2 * errors, np.hypot(own, errors), errors)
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
