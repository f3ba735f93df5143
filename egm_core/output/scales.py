"""Estimates that are one number for each label, with their intervals."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from egm_core.analysis.result import Result
from egm_core.arrays import Floats, Indices
from egm_core.output import labels

_MOST_DIMENSIONS = 4


class Scale(NamedTuple):
    title: str
    labels: list[str]
    figures: Floats  # (3, labels): the estimates, and the intervals' two ends.
    side: int | None = None  # If its labels are the result's rows or columns.

    @property
    def highest_first(self) -> Indices:
        known = np.flatnonzero(~np.isnan(self.figures[0]))
        return known[np.argsort(-self.figures[0, known].round(9), kind="stable")]

    @property
    def has_intervals(self) -> bool:
        return not np.isnan(self.figures[1:]).all()


def by_dimension(
    title: str,
    names: list[str],
    figures: list[Any],
    side: int | None = None,
    most: int = _MOST_DIMENSIONS,
) -> Iterator[Scale]:
    """`figures` are the estimates, and perhaps the two ends. Each is a list by label."""
    values = np.array(figures[0], dtype=float).reshape(len(names), -1)
    ends = [
        np.array(end, dtype=float).reshape(values.shape) if end else np.nan * values
        for end in (*figures[1:], None, None)[:2]
    ]
    for k in range(min(values.shape[1], most)):
        along_axis = np.array([part[:, k] for part in (values, *ends)])
        yield Scale(title + f" {k + 1}" * (values.shape[1] > 1), names, along_axis, side)


def of_detail(result: Result, field: str, most: int = _MOST_DIMENSIONS) -> list[Scale]:
    """A field of the details. One that is measured afresh has errors even in a fit with none."""
    details = result.details
    errors = result.standard_errors
    assert details
    source = next(name for name, fields in details.listings.items() if field in fields)
    side = {"rows": 0, "columns": 1}.get(source)
    names = getattr(details, source) if side is None else getattr(result, source).labels
    figures = [getattr(details, field)]
    if errors:
        figures += [(end.details or {}).get(field) for end in (errors.lower, errors.upper)]
    elif error_field := details.measured.get(field):
        values, spreads = (
            np.array(getattr(details, name), dtype=float) for name in (field, error_field)
        )
        reach = ndtri((1 + result.options.confidence) / 2) * spreads
        figures += [(values - reach).tolist(), (values + reach).tolist()]
    scales = by_dimension(labels.capital(field.replace("_", " ")), names, figures, side, most)
    if len(axes := details.axis_names()) > 1 and side is not None:
        return [
            scale._replace(title=f"{labels.capital(field)}: {labels.inline(name)}")
            for scale, name in zip(scales, axes, strict=False)
        ]
    return list(scales)


def has_positions(result: Result) -> bool:
    """Whether it is a map in one dimension."""
    return result.dimensions == 1 and result.model.has_plane


def field_of_loadings(result: Result) -> str | None:
    """That of its details which has each question's slope on each factor, if any."""
    fields = dict(result.details or ())
    return next((name for name in ("loadings", "discriminations") if fields.get(name)), None)


def of_loadings(result: Result, most: int) -> list[Scale]:
    """One for each of the first factors, with its name for a title."""
    field = field_of_loadings(result)
    assert field
    assert result.details
    factors = of_detail(result, field, most)
    names = result.details.axis_names() or [f"Factor {k + 1}" for k in range(len(factors))]
    named = zip(factors, names, strict=False)
    return [factor._replace(title=labels.inline(name)) for factor, name in named]


def by_relative_strengths(result: Result) -> bool:
    """Whether the first layer is too weak to be the others' unit, and there is another."""
    return _field_of_strengths(result) == "relative_strengths"


def _field_of_strengths(result: Result) -> str | None:
    weak = any(note.code == "weak_first_layer" for note in result.notes)
    return result.details.strengths_of_layers(relative=weak) if result.details else None


def of_layers(result: Result) -> list[Scale]:
    """Empty if the layers have no strengths."""
    if field := _field_of_strengths(result):
        return of_detail(result, field)
    if not (result.layers and result.layers.association and result.dimensions):
        return []
    errors = result.standard_errors
    ends = (
        [end.layers and end.layers.association for end in (errors.lower, errors.upper)]
        if errors
        else []
    )
    title = "Association" + " on axis" * (result.dimensions > 1)
    return list(by_dimension(title, result.layers.labels, [result.layers.association, *ends]))
