"""A table as egm itself packs it: in a saved fit, or for the Python client's upload."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

import numpy as np
from scipy import sparse

from egm_core.arrays import Indices
from egm_core.data import checks, packing
from egm_core.data.cell_data import CellData
from egm_core.data.layers import with_layers_of
from egm_core.data.meetings import check_covariates
from egm_core.data.periods import PeriodRows
from egm_core.data.reading.schema import Reading, ReadOptions
from egm_core.data.table import Absent, Form, Table
from egm_core.data.time_scale import on_scale_of
from egm_core.data.times import Times
from egm_core.data.weighted_cases import WeightedCases
from egm_core.schema.errors import EgmError, UnreadableFileError, marked

_ROUNDING = 1e-6  # Of a count that was added up in another order.


def is_packed(files: Mapping[str, bytes]) -> bool:
    return {"header.npy", "values.npy"} <= files.keys()


def check_format(version: int) -> None:
    if version > packing.FORMAT:
        raise UnreadableFileError(
            f"The file is in format {version}, and this release reads up to format "
            f"{packing.FORMAT}. Upgrade egm."
        )


def read_packed(data: bytes, options: ReadOptions) -> tuple[Table, Reading]:
    if given := sorted(options.model_dump(exclude_defaults=True).keys() - {"family"}):
        raise UnreadableFileError(f"egm saved this table whole. Leave {marked(given)} out.")
    try:
        table = _checked(packing.unpack(data, check_format))
    except EgmError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, EOFError, MemoryError) as error:
        raise UnreadableFileError(f"The saved table is damaged: {error!r}.") from None
    return table, Reading(
        format="egm", family=options.family, layout="records" if table.form == "records" else "wide"
    )


def _checked(table: Table) -> Table:
    """By the rules that every other way in follows."""
    rows = checks.unique_labels(table.rows, "rows")
    columns = checks.unique_labels(table.columns, "columns")
    blocks = table.column_blocks and tuple(map(str, table.column_blocks))
    i = table.row_index
    j = table.column_index
    values = table.values
    checks.check_size(len(rows), len(columns), values.size)
    if table.absent == "zero":
        checks.check_grid(len(rows), len(columns))
    _check_places(i, j, len(values), table.shape)
    checks.check_counts(values, lambda k: (rows[i[k]], columns[j[k]], ()))
    known = table.form in get_args(Form) and table.absent in get_args(Absent)
    if not (known and values.ndim == 1 and 0 <= table.evenness <= np.nansum(values)):
        raise ValueError("its form is unknown")
    if len(blocks or ()) != len(columns) and (blocks or table.form == "records"):
        raise ValueError("its columns do not each have a block")
    checked = replace(table, rows=rows, columns=columns, column_blocks=blocks)
    for side, covariates in (
        ("rows", checked.row_covariates),
        ("columns", checked.column_covariates),
    ):
        if covariates:
            checked = checked.with_covariates(
                "rows" if side == "rows" else "columns", **covariates._asdict()
            )
    if checked.case_weights is not None and not (checked.meetings or checked.form == "choices"):
        checked = checked.with_case_weights(checked.case_weights)
    if checked.groups is not None:
        checked = checked.with_groups(checked.groups)
    if not set(checked.ordered_variables) <= set(blocks or ()):
        raise ValueError("it orders variables that it lacks")
    if by_cell := checked.cell_covariates:
        sides = [np.array(side, dtype=object) for side in (by_cell.rows, by_cell.columns)]
        cells = zip(sides[0][by_cell.row_index], sides[1][by_cell.column_index], strict=True)
        data = CellData.checked(by_cell.names, by_cell.values, rows, columns, cells)
        checked = replace(checked, cell_covariates=data)
    if checked.meetings:
        first, second, outcomes, values, names, variables, times, neutral, _ = checked.meetings
        np.ravel_multi_index((first, second), checked.shape)
        if rows != columns or outcomes.shape != (len(first), 3) or (first == second).any():
            raise ValueError("its contests do not suit it")
        checks.check_counts(np.nan_to_num(outcomes.ravel(), nan=-1), lambda _: ("", "", ()))
        check_covariates(names, values, len(first))
        if variables and [type(variable) for variable in variables] != [str] * len(names):
            raise ValueError("its contests' covariates do not each have a variable")
        if any(list(map(type, pair)) != [str, str] for pair in checked.meetings.baselines):
            raise ValueError("its contests' first levels are not text")
        if times:
            _check_times(times, len(first))
        if neutral is not None and (neutral.dtype != bool or neutral.shape != first.shape):
            raise ValueError("its contests are not each neutral or not")
    if checked.times or checked.owners:
        _check_timed_rows(checked)
    if checked.weighted_cases:
        _check_cases(checked, checked.weighted_cases)
    if checked.layers:
        return with_layers_of(
            checked, ((name, _checked(one)) for name, one in checked.layers.items())
        )
    return checked


def _check_timed_rows(table: Table) -> None:
    if not table.times or table.meetings or table.layers:
        raise ValueError("its rows' times do not suit it")
    _check_times(table.times, len(table.rows))
    if table.form == "choices" and not table.owners:
        return
    owners = tuple(map(str, table.owners or ()))
    if owners != table.owners or PeriodRows.of(owners, table.times).rows != table.rows:
        raise ValueError("its rows are not named for their owners and their times")


def _check_times(times: Times, n_lines: int) -> None:
    np.ravel_multi_index((times.of_lines,), (len(times.labels),))
    kinds = set(map(type, times.labels))
    is_uniform = kinds == {str} or kinds <= {int, float}
    agree = is_uniform and np.array_equal(on_scale_of(times, times.labels, ()), times.values)
    if not (agree and (np.diff(times.values) > 0).all() and times.of_lines.shape == (n_lines,)):
        raise ValueError("its times are not in order, with one for each line")


def _check_cases(table: Table, cases: WeightedCases) -> None:
    """They must add up to the counts."""
    weights, frequencies, owners, rows, columns, shares = cases
    np.ravel_multi_index((owners,), weights.shape)
    alike = weights.shape == frequencies.shape and owners.shape == shares.shape == rows.shape
    if not (alike and all((part > 0).all() for part in (weights, frequencies, shares))):
        raise ValueError("its weighted cases are not all positive")
    if table.meetings:
        counts = sparse.coo_array(table.meetings.outcomes)
    elif table.form == "choices":
        counts = sparse.coo_array(
            (table.values, (table.row_index, table.column_index)), table.shape
        )
    else:
        raise ValueError("it has weighted cases, and is no list of them")
    amounts = (weights * frequencies)[owners] * shares
    added = sparse.coo_array((amounts, (rows, columns)), counts.shape)
    if not (abs(added - counts) - _ROUNDING * counts).max() <= 0:
        raise ValueError("its weighted cases do not add up to its counts")


def _check_places(i: Indices, j: Indices, size: int, shape: tuple[int, int]) -> None:
    keys = np.sort(np.ravel_multi_index((i, j), shape))  # It refuses a place that is outside.
    if not (i.shape == j.shape == (size,) and np.diff(keys).all()):
        raise ValueError("its cells are not each listed once")
