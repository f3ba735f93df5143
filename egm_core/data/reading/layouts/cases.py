"""What a frame says of each case beside its answers: its covariates, its weight and its group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import checks
from egm_core.data.checks import Labels
from egm_core.data.reading.frame import Column, first_seen, joined
from egm_core.data.reading.layouts.covariates import gaps_in, terms_of
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import BLANK, TEXT
from egm_core.data.table import Covariates, Table
from egm_core.data.text_covariates import side_by_side
from egm_core.schema import limits
from egm_core.schema.errors import UnreadableFileError


def with_case_data(roles: Roles, table: Table, row_of_line: Indices | None = None) -> Table:
    """`row_of_line` has each line's row in the table. By default each line is a row."""
    if not (roles["covariates"] or roles["case_weight"] or roles["group"]):
        return table
    if row_of_line is None:
        row_of_line = np.arange(len(table.rows))
    cases = _Cases(roles, table.rows, row_of_line)
    if roles["covariates"]:
        table = table.with_covariates("rows", **cases.covariates()._asdict())
    if roles["case_weight"]:
        table = replace(table, case_weights=cases.weights())
    if roles["group"]:
        table = table.with_groups(cases.groups())
    return table


def refuse_transposed(roles: Roles, unsuited: Sequence[str]) -> None:
    """Those roles describe a line, which is no case once the table is transposed."""
    if roles.options.transpose and (given := [role for role in unsuited if roles[role]]):
        raise UnreadableFileError(
            f"`{given[0]}` needs a case on each line, and with `transpose` a line is a variable. "
            "Leave one of them out."
        )


class _Cases:
    """Takes each row's values from its first line, and holds its other lines to them."""

    def __init__(self, roles: Roles, rows: Labels, row_of_line: Indices) -> None:
        self._roles = roles
        self._rows = rows
        self._row_of_line = row_of_line
        firsts = first_seen(row_of_line)[0]
        self._first_lines = firsts[np.argsort(row_of_line[firsts])]

    def covariates(self) -> Covariates:
        columns = self._roles["covariates"]
        terms = []
        for column, term in zip(columns, terms_of(self._roles, columns), strict=True):
            self._refuse_gaps(column, np.isnan(term.values[:, 0]), "covariate")
            terms.append(term._replace(values=self._by_row(term.values, [column], "covariates")))
        return Covariates(*side_by_side(terms))

    def weights(self) -> Floats:
        (column,) = self._roles["case_weight"]
        if (words := column.kinds() == TEXT).any():
            cause = "is not a number, as `case_weight` needs. Correct it, or name another column"
            raise self._roles.fault(column, int(words.argmax()), cause)
        weights = self._roles.numbers([column])[0]
        self._refuse_gaps(column, np.isnan(weights), "weight")
        if (bad := (weights < 0) | (weights > limits.MAX_COUNT)).any():
            cause = (
                f"is not a weight from 0 to {limits.MAX_COUNT:g}. Correct it, or make it 0 to "
                "leave the case out"
            )
            raise self._roles.fault(column, int(bad.argmax()), cause)
        return self._by_row(weights, [column], "weights")

    def groups(self) -> list[str]:
        columns = self._roles["group"]
        for column in columns:
            self._refuse_gaps(column, gaps_in(self._roles, column), "group")
        labels, which = joined(columns)
        checks.unique_labels(labels, "groups")
        return [labels[k] for k in self._by_row(which, columns, "groups").tolist()]

    def _refuse_gaps(self, column: Column, gaps: Mask, noun: str) -> None:
        if not gaps.any():
            return
        line = int(gaps.argmax())
        condition = f"{self._roles.name_of(column)}!={column.text(line)}"
        remedy = (
            "Fill it in, or leave such lines out with `skip_incomplete` or by setting `where` to "
            f"{condition[:200]!r}"
        )
        if column.kinds()[line] != BLANK:
            remedy += ". If it is a value, list it in `not_missing` and not in `missing`"
        raise self._roles.fault(
            column, line, f"is a missing {noun}. {remedy}", {"skip_incomplete": True}
        )

    def _by_row(self, by_line: np.ndarray, columns: list[Column], plural: str) -> np.ndarray:
        by_row: np.ndarray = by_line[self._first_lines]
        differ = (by_line != by_row[self._row_of_line]).reshape(len(by_line), -1).any(axis=1)
        if differ.any():
            line = int(differ.argmax())
            raise self._roles.doubt(
                f"{self._roles.frame.place(line)} gives {self._rows[self._row_of_line[line]]!r} "
                f"other {plural} than its first line does, in column {self._roles.show(columns)}. "
                "They must be the same for a case. Correct one of the two.",
                columns,
                line=line,
            )
        return by_row
