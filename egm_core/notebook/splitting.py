"""What `fit_each` is given, as parts: the lines of a file or a frame, or tables made elsewhere."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from egm_core.arrays import listed as as_lists
from egm_core.data import Table, from_choices, read_input
from egm_core.data.inputs import is_to_be_read
from egm_core.data.joined_covariates import JOINED, without_joined
from egm_core.data.reading import Reading, ReadOptions
from egm_core.data.reading.lines.parts import Parts
from egm_core.data.reading.lines.settling import settle
from egm_core.data.reading.lines.uploads import open_lines
from egm_core.data.reading.reader import read_covariates
from egm_core.data.reading.schema import listed
from egm_core.notebook.frames import library_of
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, quoted
from egm_core.schema.validation import validated

Values = dict[str, list[Any]]  # For each column of `by`, each part's value.

_OF_CHOICES = {"chosen", "offered"}


@dataclass(frozen=True)
class GivenParts:
    """Each is whatever `fit` takes, or a frame of choices."""

    tables: list[Any]
    values: Values
    roles: dict[str, Any]

    def __len__(self) -> int:
        return len(self.tables)

    def read(self, part: int) -> tuple[Table, Reading | None]:
        data = self.tables[part]
        if not holds_choices(data):
            return read_input(data, **self.roles)
        roles = {name: role for name, role in self.roles.items() if name != "family"}
        if others := sorted(roles.keys() - {"case_weight", "time"}):
            raise InvalidTableError(f"A frame of choices takes no {quoted(others)}. Leave it out.")
        return from_choices(data, **roles), None

    def some(self, first: int, stop: int) -> Self:
        return replace(self, tables=self.tables[first:stop], values={})


Split = Parts | GivenParts


def _names_in(data: Any) -> list[Any]:
    """A frame's columns, unless it is lazy or no frame."""
    if not library_of(data) or hasattr(data, "collect"):
        return []
    return list(getattr(data, "column_names", None) or getattr(data, "columns", ()))


def holds_choices(data: Any) -> bool:
    """Each line's set is a list, which the reader's columns cannot hold."""
    return set(_names_in(data)) >= _OF_CHOICES


def given_parts(data: Any, roles: dict[str, Any]) -> GivenParts | None:
    """None if the data are lines for the reader to split."""
    by = [str(name) for name in listed(roles.get("by"))]
    others = {name: role for name, role in without_joined(roles).items() if name != "by"}
    if isinstance(data, Mapping):
        tables = dict(data)
    elif not by:
        raise InvalidTableError("Name the column that splits the lines in `by`.", ("by",))
    elif holds_choices(data):
        tables = _choices_by(data, by)
    elif is_to_be_read(data):
        return None
    else:
        raise InvalidTableError(
            "`by` splits a frame or a file, and this is neither. Give one, or a dict of tables."
        )
    names = by or ["part"]
    keys = [key if len(names) > 1 else (key,) for key in tables]
    if not keys or any(not isinstance(key, tuple) or len(key) != len(names) for key in keys):
        raise InvalidTableError("Give one table or more, each under a value for each name in `by`.")
    values = {name: [key[k] for key in keys] for k, name in enumerate(names)}
    return GivenParts(list(tables.values()), values, others)


def _choices_by(data: Any, by: list[str]) -> dict[Any, Any]:
    import pyarrow  # It is slow to import.

    if lacking := [name for name in by if name not in _names_in(data)]:
        raise InvalidTableError(f"`by` names {quoted(lacking)}, but there is no such column.")
    table = pyarrow.table(data)
    lines = defaultdict(list)
    for line, key in enumerate(zip(*(table[name].to_pylist() for name in by), strict=True)):
        if None in key:
            raise InvalidTableError(f"Row {line + 1} names no part for `by`. Fill it in.")
        lines[key if len(by) > 1 else key[0]].append(line)
    return {key: table.take(own) for key, own in lines.items()}


def covariate_fields(
    data: Any, name: str, beside: ReadOptions
) -> tuple[dict[str, Any], list[Note]]:
    """A frame or a file that begins with labels, as the fields of a request's `name`."""
    is_by_cell = name == "cell_covariates"
    labels, covariates, notes = read_covariates(data, 1 + is_by_cell, beside)
    whose: dict[str, Any] = {"labels": labels[0], "variables": list(covariates.variables)}
    if covariates.baselines:
        whose["baselines"] = [list(pair) for pair in covariates.baselines]
    if is_by_cell:
        whose = {"cells": list(zip(*labels, strict=True))}
    values = as_lists(covariates.values)
    return {"names": list(covariates.names), "values": values, **whose}, notes


def joined_in(roles: Mapping[str, Any]) -> dict[str, Any]:
    """The covariates that are given apart from the table, read once for all the parts."""
    return {
        name: given
        if isinstance(given, Mapping)
        else covariate_fields(given, name, ReadOptions())[0]
        for name in JOINED
        if (given := roles.get(name)) is not None
    }


def split(data: Any, roles: dict[str, Any]) -> tuple[Split, Reading | None]:
    if given := given_parts(data, roles):
        return given, None
    settled = settle(*open_lines(data, validated(ReadOptions, without_joined(roles)), "by"))
    assert settled.parts
    return settled.parts, settled.reading


def values_of(parts: Split, data: Any) -> Values:
    """As the frame has them, if they came from one: the reader holds a date or a flag as text."""
    values: Values = dict(parts.values)
    if isinstance(parts, GivenParts):
        return values
    rows = (parts.frame.lines[parts.first_lines] - 1).tolist()
    names = _names_in(data)
    for name in values:
        if names.count(name) == 1:
            column = data[name]
            if library_of(data) == "pyarrow":
                values[name] = column.take(rows).to_pylist()
            else:
                values[name] = getattr(column, "iloc", column)[rows].to_list()
    return values
