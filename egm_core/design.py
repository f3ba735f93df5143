"""Match a table to a model: check that they suit each other and lay out the cells to fit."""

from dataclasses import dataclass, replace

import numpy as np

from egm_core import limits
from egm_core.arrays import Floats, Indices, Mask
from egm_core.errors import InvalidModelError, InvalidTableError, TableTooLargeError, quoted
from egm_core.model import Model, Offsets, Options
from egm_core.structure import Structure
from egm_core.table import Table, check_size

DEFAULT_DIMENSIONS = 2


@dataclass(frozen=True)
class Axis:
    """The rows or the columns: all that are reported, and those that are fitted."""

    labels: tuple[str, ...]
    # Positions in `labels` of the fitted ones. They are sorted by label, so that the order of
    # the table has no influence on the starts, the rounding or the signs.
    kept: Indices
    # Over `kept`. A tie keeps a label for its other side's sake, with half of it undetermined.
    has_point: Mask
    has_effect: Mask

    def names(self, chosen: Mask | Indices) -> list[str]:
        """The labels of some of the kept."""
        return [self.labels[k] for k in np.sort(self.kept[chosen])]


@dataclass(frozen=True)
class Design:
    """A checked fit request. Its matrices cover the kept rows and columns."""

    model: Model  # With `dimensions` filled in.
    structure: Structure
    rows: Axis
    columns: Axis
    counts: Floats  # 0 where not observed.
    observed: Mask
    offsets: Floats
    free_diagonal: Floats  # By row label: the count that is fitted exactly, else NaN.


def prepare(table: Table, model: Model, options: Options) -> Design:
    """Raise an EgmError for whatever can be known to be wrong without fitting."""
    rows, columns = table.rows, table.columns
    counts, offsets = table.dense(), _offsets(table, model.offsets)
    free_diagonal = np.full(len(rows), np.nan)
    if model.matches_labels:
        rows = columns = _common_labels(table, model)
        counts = _reindex(counts, table, rows, 0.0 if table.absent == "zero" else np.nan)
        offsets = _reindex(offsets, table, rows, 0.0)
        free_diagonal = np.where(model.diagonal == "free", counts.diagonal(), np.nan)
        if model.diagonal != "include":
            np.fill_diagonal(counts, np.nan)
    observed = ~np.isnan(counts)
    counts[~observed] = 0
    if not counts.any():
        where = "" if model.diagonal == "include" else " off the diagonal"
        raise InvalidTableError(
            f"Every count{where} is zero or missing, so there is nothing to fit.", ("table",)
        )

    row_axis, column_axis = _set_aside(counts, observed, rows, columns, model)
    if (unknown := np.isnan(offsets) & observed).any():
        i, j = np.argwhere(unknown)[0]
        raise InvalidModelError(
            f"Row {rows[i]!r}, column {columns[j]!r} is observed, but its offset is null. "
            "Give it one, or mark the cell as missing.",
            ("model", "offsets", "cells"),
        )
    kept = np.ix_(row_axis.kept, column_axis.kept)
    structure = _structure(model, row_axis, column_axis)
    _check_options(options, structure, row_axis, column_axis)
    return Design(
        model.model_copy(update={"dimensions": structure.dimensions}),
        structure,
        row_axis,
        column_axis,
        counts[kept],
        observed[kept],
        np.where(np.isnan(offsets), 0, offsets)[kept],
        free_diagonal,
    )


def _common_labels(table: Table, model: Model) -> tuple[str, ...]:
    rows, columns = set(table.rows), set(table.columns)
    only_rows = [label for label in table.rows if label not in columns]
    only_columns = [label for label in table.columns if label not in rows]
    if (table.labels_inferred and rows & columns) or rows == columns:
        labels = (*table.rows, *only_columns)
        check_size(len(labels), len(labels))
        return labels
    option = next(
        (name for name in ("tied_coordinates", "tied_effects") if getattr(model, name)), "diagonal"
    )
    unmatched = [
        f"Only the {side} have {quoted(labels)}."
        for side, labels in (("rows", only_rows), ("columns", only_columns))
        if labels
    ]
    raise InvalidModelError(
        f"{option} needs a square table whose rows and columns carry the same labels, and this "
        f"one is {len(rows)} by {len(columns)}. {' '.join(unmatched)} "
        f"Make the labels agree, or leave {option} out.",
        ("model", option),
    )


def _reindex(matrix: Floats, table: Table, labels: tuple[str, ...], fill: float) -> Floats:
    position = {label: k for k, label in enumerate(labels)}
    square = np.full((len(labels), len(labels)), fill)
    square[np.ix_([position[r] for r in table.rows], [position[c] for c in table.columns])] = matrix
    return square


def _offsets(table: Table, given: Offsets | None) -> Floats:
    total = np.zeros(table.shape)
    if given is None:
        return total
    total += _side_offsets(given.rows, table.rows, "rows")[:, None]
    total += _side_offsets(given.columns, table.columns, "columns")
    if given.cells is not None:
        n_rows, n_columns = table.shape
        if len(given.cells) != n_rows or any(len(row) != n_columns for row in given.cells):
            raise InvalidModelError(
                f"Cell offsets must have the table's shape, {n_rows} by {n_columns}.",
                ("model", "offsets", "cells"),
            )
        total += np.array(given.cells, dtype=float)
    return total


def _side_offsets(
    given: list[float] | dict[str, float] | None, labels: tuple[str, ...], side: str
) -> Floats:
    place = ("model", "offsets", side)
    if given is None:
        return np.zeros(len(labels))
    if isinstance(given, dict):
        if unmatched := sorted(given.keys() ^ set(labels)):
            raise InvalidModelError(
                f"Offsets must name each of the table's {side} and no others, but the two "
                f"differ in {quoted(unmatched)}.",
                place,
            )
        given = [given[label] for label in labels]
    if len(given) != len(labels):
        raise InvalidModelError(
            f"The table has {len(labels)} {side}, but {len(given)} offsets were given.", place
        )
    return np.array(given, dtype=float)


def _set_aside(
    counts: Floats, observed: Mask, rows: tuple[str, ...], columns: tuple[str, ...], model: Model
) -> tuple[Axis, Axis]:
    """Drop from `observed`, in place, the cells whose effect would be minus infinity."""
    row_counted, column_counted = counts.sum(axis=1) > 0, counts.sum(axis=0) > 0
    if model.tied_effects:
        row_counted = column_counted = row_counted | column_counted
    if model.row_effects:
        observed[~row_counted] = False
    if model.column_effects:
        observed[:, ~column_counted] = False

    seen = (observed.sum(axis=1) > 0, observed.sum(axis=0) > 0)
    either = (seen[0] | seen[1],) * 2 if model.tied_coordinates or model.tied_effects else seen
    points = either if model.tied_coordinates else seen
    effects = either if model.tied_effects else seen

    def axis(side: int, labels: tuple[str, ...]) -> Axis:
        kept = np.array(sorted(np.flatnonzero(either[side]).tolist(), key=labels.__getitem__))
        return Axis(labels, kept, points[side][kept], effects[side][kept])

    return axis(0, rows), axis(1, columns)


def _structure(model: Model, rows: Axis, columns: Axis) -> Structure:
    structure = Structure(
        model.geometry,
        0,
        model.main_effect,
        model.row_effects,
        model.column_effects,
        model.tied_coordinates,
        model.tied_effects,
    )
    n_rows, n_columns = int(rows.has_point.sum()), int(columns.has_point.sum())
    most = structure.most_dimensions(n_rows, n_columns)
    dimensions = min(DEFAULT_DIMENSIONS, most) if model.dimensions is None else model.dimensions
    if dimensions > most:
        whole = (n_rows, n_columns) == (len(rows.labels), len(columns.labels))
        raise InvalidModelError(
            f"{dimensions} dimensions are too many: on a {n_rows} by {n_columns} table"
            f"{'' if whole else ' (without its empty rows and columns)'} this model can use at "
            f"most {most}. Set dimensions to {most} or fewer.",
            ("model", "dimensions"),
        )
    shorter, longer = sorted((len(rows.kept), len(columns.kept)))
    dense = (shorter + longer * structure.tied) * (dimensions + 1)
    second_derivatives = shorter * longer * (dimensions + 1) ** 2
    if dense > limits.MAX_DENSE_PARAMETERS or second_derivatives > limits.MAX_SECOND_DERIVATIVES:
        raise TableTooLargeError(
            f"A {n_rows:,} by {n_columns:,} table is too large for {dimensions} dimensions. The "
            f"limits are {limits.MAX_SECOND_DERIVATIVES:,} for cells x (dimensions + 1)^2, and "
            f"{limits.MAX_DENSE_PARAMETERS:,} for the shorter side (both sides, if tied) x "
            "(dimensions + 1). Use fewer dimensions, or drop the rarest rows or columns.",
            ("model", "dimensions"),
        )
    return replace(structure, dimensions=dimensions)


def _check_options(options: Options, structure: Structure, rows: Axis, columns: Axis) -> None:
    untied = not structure.tied_effects
    reproduces_totals, needed = {
        "poisson": (True, ""),
        "multinomial": (structure.has_level, "a main, row or column effect"),
        "rows": (structure.row_effects and untied, "untied row_effects"),
        "columns": (structure.column_effects and untied, "untied column_effects"),
    }[options.sampling]
    if not reproduces_totals:
        raise InvalidModelError(
            f"Sampling {options.sampling!r} fixes totals that only a model with {needed} "
            "reproduces. Change the model, or use 'poisson'.",
            ("options", "sampling"),
        )
    if len(options.positive_labels) > structure.dimensions:
        raise InvalidModelError(
            f"positive_labels has {len(options.positive_labels)} entries, but the map has "
            f"{structure.dimensions} axes. Give at most one for each.",
            ("options", "positive_labels"),
        )
    for k, label in enumerate(options.positive_labels):
        if label is not None and all(label not in a.names(a.has_point) for a in (rows, columns)):
            raise InvalidModelError(
                f"{label!r} is not a row or column with a place in the map. Name one that is.",
                ("options", "positive_labels", k),
            )
