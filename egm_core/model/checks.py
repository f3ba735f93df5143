"""What a model and its options may ask of the lines that are left to fit."""

from egm_core.model import restrictions
from egm_core.model.plan import Plan
from egm_core.model.points import COLUMNS, ROWS
from egm_core.model.predictor import Predictor
from egm_core.model.terms import Effects, Map
from egm_core.model.terms.building import build_map
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, TableTooLargeError
from egm_core.schema.options import Options

DEFAULT_DIMENSIONS = 2  # What a picture can show.


def checked_dimensions(plan: Plan) -> int:
    """Those asked for, or else the default as far as the table allows. The plan is untransposed."""
    wanted = restrictions.fixed_dimensions(plan.task.model)
    empty_map = build_map(plan, dimensions=0)
    n_rows, n_columns = (axis.n_placed_categories for axis in plan.axes)
    most = max(empty_map.most_dimensions(n_rows, n_columns), 0)
    if wanted is None:
        return min(DEFAULT_DIMENSIONS, most)
    if wanted > most and not empty_map.fixes_points:
        subject = "1 dimension is" if wanted == 1 else f"{wanted} dimensions are"
        raise InvalidModelError(
            f"{subject} too many: on a {n_rows} by {n_columns} "
            f"table{_what_limits_dimensions(plan, n_rows, n_columns)} this model can use at most "
            f"{most}. Set `dimensions` to {most} or fewer.",
            ("model", "dimensions"),
        )
    return wanted


def _what_limits_dimensions(plan: Plan, n_rows: int, n_columns: int) -> str:
    """An aside for a message, in brackets, or nothing."""
    labels = [axis.fields.categories for axis in plan.axes]
    asides = []
    if (n_rows, n_columns) != (len(labels[ROWS]), len(labels[COLUMNS])):
        asides.append("without its empty rows and columns")
    if any(axis.partition for axis in plan.axes):
        asides.append("with these blocks")
    if any(axis.covariates for axis in plan.axes):
        asides.append("with these covariates")
    return f" ({', '.join(asides)})" if asides else ""


def checked_options(plan: Plan, dimensions: int) -> Options:
    """The plan's options, with `sampling` filled in. The plan is untransposed."""
    options = _with_sampling(plan, Effects.build(plan))
    if options.positive_labels:
        _check_positive_labels(plan, build_map(plan, dimensions))
    return options


def _with_sampling(plan: Plan, effects: Effects) -> Options:
    """A way of sampling may fix only the totals that the effects reproduce."""
    options = plan.options
    reproduced = {
        "poisson": True,
        "multinomial": effects.scales,
        "rows": effects.margins[ROWS].free and not effects.tied,
        "columns": effects.margins[COLUMNS].free and not effects.tied,
    }
    allowed = [name for name in plan.task.samplings if reproduced[name]]
    if not plan.task.likelihood.loglinear:  # Then no effect reproduces a total.
        allowed = ["poisson"]
    if options.sampling is None:
        return options.model_copy(update={"sampling": allowed[0]})
    if options.sampling not in allowed:
        raise InvalidModelError(
            f"Sampling {options.sampling!r} fixes totals that this model does not reproduce. "
            f"Use {' or '.join(map(repr, allowed))}, or change the model.",
            ("options", "sampling"),
        )
    return options


def _check_positive_labels(plan: Plan, map_term: Map) -> None:
    """Each must name a point, for an axis whose direction is free."""
    labels = plan.options.positive_labels
    if map_term.fixes_points:
        raise InvalidModelError(
            "The fixed coordinates already set each axis's direction. Leave `positive_labels` out.",
            ("options", "positive_labels"),
        )
    if len(labels) > map_term.dimensions:
        raise InvalidModelError(
            f"`positive_labels` has {len(labels)} entries, but the map has {map_term.dimensions} "
            "axes. Give at most one for each.",
            ("options", "positive_labels"),
        )
    for k, label in enumerate(labels):
        if label is not None and not any(axis.placed_lines(label).any() for axis in plan.axes):
            raise InvalidModelError(
                f"{label!r} is not a row or column with a place in the map. Name one that is.",
                ("options", "positive_labels", k),
            )


def check_size(plan: Plan, predictor: Predictor) -> None:
    """A solver keeps a square of curvatures for each line, and they must all fit in memory."""
    n_rows, n_columns = plan.n_points
    row_width, column_width = predictor.widths
    entries = n_rows * row_width**2 + n_columns * predictor.effects.copies * column_width**2
    if entries > limits.MAX_CURVATURE_ENTRIES:
        raise TableTooLargeError(
            f"A table of {n_rows:,} by {n_columns:,} is too large for {predictor.map.dimensions} "
            "dimensions: points x (dimensions + 1)^2, with each further parameter of a point as a "
            f"dimension, may not pass {limits.MAX_CURVATURE_ENTRIES:,}. Use fewer.",
            ("model", "dimensions"),
        )
