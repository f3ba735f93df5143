"""One number for each label, as a dot chart with intervals."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats
from egm_core.output import captions
from egm_core.output.canvas import COLUMNS, ROWS, Paper, shown
from egm_core.output.listings import is_tied

_MOST_LINES = 50
_LINE_INCHES = 0.19


class _Scale(NamedTuple):
    title: str
    labels: list[str]
    figures: Floats  # (3, labels): the estimates, and the intervals' two ends.


def dot_chart(paper: Paper, fit: Restored) -> Axes:
    result = fit.result
    own = list(_family_scales(fit)) if result.details and not result.rows.weights else []
    scales = own or list(_plain_scales(fit))
    caption = "A higher value is to the right."
    if not own and result.dimensions:
        caption = fit.parameters.predictor.map.how_to_read()
    if result.standard_errors:
        caption += f" Lines are {result.standard_errors.confidence:.0%} confidence intervals."
    heights = [
        _LINE_INCHES
        * min(len(scale.labels), _MOST_LINES)
        * (0.45 if len(scale.labels) > _MOST_LINES else 1)
        + 0.7
        for scale in scales
    ]
    shared = bool(result.dimensions) and (not result.details or result.details.one_scale)
    panels = paper.panels(
        (8, sum(heights)),
        captions.title(result),
        caption,
        len(scales),
        sharex=shared,
        height_ratios=heights,
    )
    for k, (panel, scale) in enumerate(zip(panels, scales, strict=True)):
        _draw(panel, scale, bool(k % 2))
    return panels[0]


def _family_scales(fit: Restored) -> Iterator[_Scale]:
    result, errors = fit.result, fit.result.standard_errors
    assert result.details
    for source, (field, *_) in result.details.listings.items():
        if field in result.details.estimates and not (
            "dimensions" in type(result.model).model_fields and result.dimensions
        ):
            labels = (
                getattr(result, source).labels
                if source in ("rows", "columns")
                else getattr(result.details, source)
            )
            values = getattr(result.details, field)
            ends = (
                [(end.details or {}).get(field) for end in (errors.lower, errors.upper)]
                if errors
                else []
            )
            yield from _scales(field.replace("_", " ").capitalize(), labels, [values, *ends])


def _plain_scales(fit: Restored) -> Iterator[_Scale]:
    result, errors, p = fit.result, fit.result.standard_errors, fit.result.dimensions
    field = "coordinates" if p else "effects"
    for noun, name in zip(
        [side.noun for side in fit.translation.view.lines(fit.design)],
        ["rows"] if p and is_tied(result) else ["rows", "columns"],
        strict=False,
    ):
        side = getattr(result, name)
        ends = (
            [getattr(getattr(end, name), field) for end in (errors.lower, errors.upper)]
            if errors
            else []
        )
        values = getattr(side, field) or next(iter(side.block_effects.values()))
        values = [value or [None] for value in values] if p else values
        yield from _scales(
            f"{noun.capitalize()} {'positions' if p else 'effects'}", side.labels, [values, *ends]
        )


def _scales(title: str, labels: list[str], figures: list[Any]) -> Iterator[_Scale]:
    """One for each dimension that the values have."""
    values = np.array(figures[0], dtype=float).reshape(len(labels), -1)
    ends = [
        np.array(end, dtype=float).reshape(values.shape) if end else np.nan * values
        for end in (*figures[1:], None, None)[:2]
    ]
    for k in range(min(values.shape[1], 4)):
        yield _Scale(
            title + f" {k + 1}" * (values.shape[1] > 1),
            labels,
            np.array([part[:, k] for part in (values, *ends)]),
        )


def _draw(panel: Axes, scale: _Scale, second: bool) -> None:
    known = np.flatnonzero(~np.isnan(scale.figures[0]))
    order = known[np.argsort(scale.figures[0, known], kind="stable")]
    (values, lower, upper), places = scale.figures[:, order], np.arange(len(order))
    colour, many = COLUMNS if second else ROWS, len(order) > _MOST_LINES
    panel.hlines(
        places,
        lower,
        upper,
        color=colour,
        linewidth=0.5 if many else 1.2,
        alpha=0.25 if many else 0.6,
        rasterized=len(order) > 2_000,
    )
    panel.scatter(
        values,
        places,
        s=6 if many else 26,
        marker="^" if second else "o",
        color=colour,
        linewidths=0,
        zorder=3,
        rasterized=len(order) > 2_000,
    )
    named = np.unique(np.linspace(0, len(order) - 1, 22).astype(int)) if many else places
    panel.set_yticks(named, [shown(scale.labels[k], 40) for k in order[named]])
    panel.set_ylim(-0.7 - many * len(order) / 50, len(order) - 0.3 + many * len(order) / 50)
    panel.set_title(scale.title + f" ({len(order):,} in order, some named)" * many)
    panel.tick_params(axis="y", length=0)
    panel.tick_params(axis="x", labelbottom=True)
    panel.spines["left"].set_visible(False)
    panel.grid(True)
