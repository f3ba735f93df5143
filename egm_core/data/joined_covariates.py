"""Covariates that come in a frame or a file of their own, and are matched to a table by label."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from egm_core.data.reading import ReadOptions
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.reader import read_columns
from egm_core.data.table import Covariates, Table
from egm_core.schema.errors import EgmError, InvalidTableError

JOINED = ("row_covariates", "column_covariates", "cell_covariates")


def without_joined(roles: Mapping[str, Any]) -> dict[str, Any]:
    """Those that say how the table itself is read."""
    return {name: value for name, value in roles.items() if name not in JOINED}


def with_joined(table: Table, roles: Mapping[str, Any]) -> Table:
    """With those of `JOINED` that the roles give."""
    for name in JOINED:
        if (given := roles.get(name)) is None:
            continue
        if getattr(table, name):
            raise InvalidTableError(
                f"The table has covariates of its own there. Leave them out, or `{name}`."
            )
        try:
            table = _joined(table, name, given)
        except EgmError as error:
            raise type(error)(f"In `{name}`: {error}") from None
    return table


def _joined(table: Table, name: str, given: Any) -> Table:
    """`given` is a frame or a file, or has the fields that a request's covariates have."""
    side: Literal["rows", "columns"] = "rows" if name == "row_covariates" else "columns"
    is_by_cell = name == "cell_covariates"
    if isinstance(given, Mapping):
        if not {"names", "values"} <= given.keys():
            raise InvalidTableError("Give a frame, a file, or a dict with `names` and `values`.")
        if is_by_cell:
            return table.with_cell_covariates(given["names"], given["values"], given.get("cells"))
        about = given.get("labels"), given.get("variables")
        baselines = tuple((name, level) for name, level in given.get("baselines", ()))
        return table.with_covariates(side, given["names"], given["values"], *about, baselines)
    frame = read_columns(given, ReadOptions(header=True))
    if is_by_cell:
        covariates = _covariates(frame, frame.columns[2:])
        cells = zip(*map(_texts, frame.columns[:2]), strict=True)
        return table.with_cell_covariates(covariates.names, covariates.values, cells)
    labels = _labels(frame, getattr(table, side))
    covariates = _covariates(frame, [column for column in frame.columns if column is not labels])
    return table.with_covariates(side, labels=_texts(labels), **covariates._asdict())


def _labels(frame: Frame, wanted: Sequence[str]) -> Column:
    """The first column, or else a pandas index of bare numbers that has every label."""
    first = frame.columns[0]
    for column in filter(None, (first, frame.row_numbers)):
        if set(wanted) <= set(column.coded[0]):
            return column
    return first


def _covariates(frame: Frame, columns: Sequence[Column]) -> Covariates:
    if not columns:
        raise InvalidTableError("There are labels and no values. Add a column of covariates.")
    return covariates_in(Roles(frame, ReadOptions()), columns)


def _texts(column: Column) -> list[str]:
    labels, which = column.coded
    return [labels[k] for k in which.tolist()]
