"""Whatever a Python user has in hand, as a table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from egm_core.data import checks, forms, layers, periods
from egm_core.data import records as answers
from egm_core.data.joined_covariates import JOINED
from egm_core.data.reading import Reading, ReadOptions, read_table
from egm_core.data.reading.formats.objects import is_graph, is_readable
from egm_core.data.reading.hints import default_family, hints_for, is_family
from egm_core.data.reading.schema import listed
from egm_core.data.table import Table
from egm_core.schema.errors import InvalidTableError, quoted

Labels = Iterable[object] | None

_SPLITS = ("median", "mean", "groups")  # Any other word for `split` names a column.


def is_to_be_read(data: Any) -> bool:
    """Whether it is a frame, a file or the like, and so takes roles."""
    return is_readable(data) or isinstance(data, bytes | str | os.PathLike)


def read_input(
    data: Any, rows: Labels = None, columns: Labels = None, **roles: Any
) -> tuple[Table, Reading | None]:
    """A Table, a matrix, or what `read_table` takes. Only the last has a Reading, and roles."""
    if is_to_be_read(data):
        if isinstance(rows, str) or isinstance(columns, str):
            raise InvalidTableError("rows and columns are lists of labels. Use row and column.")
        if hasattr(data, "set_axis") and data.ndim == 2:  # They replace a pandas frame's own.
            for axis, (side, given) in enumerate((("rows", rows), ("columns", columns))):
                if given is not None:
                    labels = checks.one_label_each(given, data.shape[axis], side)
                    data = data.set_axis(list(labels), axis=axis)
            rows = columns = None
        table, reading = read_table(data, **roles)
        return _relabelled(table, rows, columns), reading
    if names := sorted(roles.keys() - {"family"}):
        raise InvalidTableError(f"{quoted(names)} is for a frame or a file, and this is neither.")
    if not isinstance(data, Table):
        return Table.from_counts(data, rows, columns), None
    if rows is not None or columns is not None:
        raise TypeError("A Table has its own labels; give rows and columns only with a matrix.")
    return data, None


def as_table(data: Any, rows: Labels = None, columns: Labels = None, **roles: Any) -> Table:
    """The table that `read_input` gives."""
    return read_input(data, rows, columns, **roles)[0]


def with_split_as_group(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`split=NAME`, for a column's name, means `group=NAME, split="groups"`."""
    name = settings.get("split")
    if not isinstance(name, str) or name in _SPLITS:
        return dict(settings)
    if listed(settings.get("group")) not in ([], [name]):
        raise InvalidTableError(
            f"`split` names the column {name!r}, and `group` names another. Leave `group` out, or "
            "set `split` to 'groups'."
        )
    return {**settings, "group": name, "split": "groups"}


def split_settings(data: Any, settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that say how to read the data, and the others. A few, such as the family, are both."""
    if is_to_be_read(data):
        settings = with_split_as_group(settings)
    if is_graph(data):
        of_graphs = default_family("edges")
        if settings.get("family", of_graphs) == of_graphs:
            settings = {"family": of_graphs, "directed": data.is_directed(), **settings}
    family = settings.get("family")
    shared = hints_for(family).shared_options if is_family(family) else ()
    of_reading = (*ReadOptions.model_fields, *JOINED)
    roles = {name: value for name, value in settings.items() if name in of_reading}
    if not is_to_be_read(data):
        roles = {name: value for name, value in roles.items() if name not in shared}
    only_roles = roles.keys() - {"family", *shared}
    others = {name: value for name, value in settings.items() if name not in only_roles}
    return roles, others


def _relabelled(table: Table, rows: Labels, columns: Labels) -> Table:
    if rows is not None and table.times:
        raise InvalidTableError("With `time`, the rows have their own labels. Leave `rows` out.")
    if rows is not None:
        table = replace(table, rows=checks.one_label_each(rows, len(table.rows), "rows"))
    if columns is not None:
        if table.column_blocks:
            raise InvalidTableError("Rename the frame's variables, and leave columns out.")
        table = replace(
            table, columns=checks.one_label_each(columns, len(table.columns), "columns")
        )
    return table


def _without_roles(roles: Mapping[str, Any]) -> None:
    if roles:
        raise InvalidTableError(f"{quoted(sorted(roles))} is for a frame, and this is a list.")


def from_contests(
    contests: Iterable[Sequence[Any]] | Any,
    *,
    cell_covariates: Mapping[str, Any] | None = None,
    case_weights: Iterable[Any] | None = None,
    times: Iterable[Any] | None = None,
    neutral: Iterable[Any] | str | None = None,
    **roles: Any,
) -> Table:
    """From (winner, loser), or (a, b, a's share of the win): 1, 0, or 0.5 for a tie. Or a frame.

    A list's `cell_covariates` have `names`, and in `values` a line for each contest. Its
    `case_weights` are a sampling weight for each, its `times` a number or a date for each, and
    `neutral` is true where neither side has the order effect. A frame's `neutral` names a column.
    """
    if is_readable(contests) and (times is not None or len(listed(neutral)) > 1):
        raise InvalidTableError("A frame has these as columns. Name them in `time` and `neutral`.")
    if is_readable(contests) and case_weights is not None:
        raise InvalidTableError("A frame's case weights are a column. Name it in `case_weight`.")
    if is_readable(contests) and cell_covariates:
        raise InvalidTableError("A frame's covariates are its columns. Name them in covariates.")
    if is_readable(contests):
        defaults = {"family": default_family("contests"), "layout": "contests"}
        return as_table(contests, neutral=neutral, **defaults | roles)
    _without_roles(roles)
    given = {name for name, value in (cell_covariates or {}).items() if value is not None}
    if given and given != {"names", "values"}:
        raise InvalidTableError(
            f"cell_covariates takes names and values, and has {quoted(sorted(given))}.",
            ("table", "cell_covariates"),
        )
    covariates = cell_covariates and (cell_covariates["names"], cell_covariates["values"])
    return forms.from_contests(contests, covariates, case_weights, times, neutral)


def from_edges(edges: Iterable[Sequence[Any]] | Any, nodes: Labels = None, **roles: Any) -> Table:
    """From (from, to) or (from, to, count), a frame or a graph. `nodes` adds those with no edge."""
    if is_readable(edges):
        return as_table(edges, **{"family": default_family("edges"), "nodes": nodes} | roles)
    _without_roles(roles)
    return forms.from_edges(edges, nodes)


def from_records(
    records: Iterable[Sequence[Any]] | Any,
    rows: Labels = None,
    columns: Labels = None,
    categories: Mapping[str, Sequence[Any]] | None = None,
    **roles: Any,
) -> Table:
    """From one answer for each row and variable, or a frame. None, NaN and "" are unanswered.

    `categories` lists a variable's possible answers in order. Otherwise those given are sorted.
    """
    if not is_readable(records):
        _without_roles(roles)
        return answers.from_records(records, rows, columns, categories)
    table = as_table(records, rows, columns, **{"layout": "records"} | roles)
    return answers.with_categories(table, categories) if categories else table


def from_choices(
    choices: Any,
    *,
    case_weights: Iterable[Any] | None = None,
    case_weight: str | None = None,
    times: Iterable[Any] | None = None,
    time: str | None = None,
) -> Table:
    """From (chosen, offered) or (chosen, offered, count), or a frame with columns of those names.

    Each distinct set becomes a row. `case_weights` has a sampling weight for each choice, or
    `case_weight` names the frame's column of them. `times` and `time` do so for numbers or dates.
    """
    if not is_readable(choices):
        roles = {"case_weight": case_weight, "time": time}
        _without_roles({role: name for role, name in roles.items() if name})
        return forms.from_choices(choices, case_weights, times)
    there = list(getattr(choices, "column_names", choices.columns))
    if not {"chosen", "offered"} <= set(there):
        raise InvalidTableError(
            f"The frame needs columns chosen and offered, and has {quoted(there)}."
        )
    for role, name, given in (("case_weight", case_weight, case_weights), ("time", time, times)):
        if name and (name not in there or given is not None):
            raise InvalidTableError(
                f"`{role}` must name one of {quoted(there)}, with `{role}s` left out."
            )
    lists = (_values_in(choices[name]) for name in ("chosen", "offered", "count") if name in there)
    weights = _values_in(choices[case_weight]) if case_weight else case_weights
    return forms.from_choices(zip(*lists, strict=True), weights, choices[time] if time else times)


def _values_in(column: Any) -> list[Any]:
    """Of a pandas, Polars or Arrow frame."""
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())


def from_tables(named: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Table:
    """Tables or frames that share their rows, matched by label. Each becomes a block of columns."""
    pairs = named.items() if isinstance(named, Mapping) else named
    return forms.from_tables((name, _as_block(name, as_table(table))) for name, table in pairs)


def _as_block(name: str, table: Table) -> Table:
    if table.layers:
        message = f"Table {name!r} has layers, and a block cannot. Give one layer."
        raise InvalidTableError(message, ("table", "tables", name))
    if table.times:
        message = f"Table {name!r} has times, and a block cannot. Give one period."
        raise InvalidTableError(message, ("table", "tables", name))
    if table.case_weights is not None or table.groups:
        message = f"Table {name!r} has case weights or groups. Give them to the whole."
        raise InvalidTableError(message, ("table", "tables", name))
    return table


def from_layers(named: Mapping[Any, Any] | Iterable[tuple[Any, Any]], **roles: Any) -> Table:
    """Tables or frames with the same rows and columns, matched by label, such as one a country."""
    pairs = named.items() if isinstance(named, Mapping) else named
    return layers.layered((name, as_table(table, **roles)) for name, table in pairs)


def from_periods(timed: Mapping[Any, Any] | Iterable[tuple[Any, Any]], **roles: Any) -> Table:
    """A table or a frame of counts or answers for each time, which is a number or a date.

    Rows and columns are matched by label, and a period may lack any. A column that a matrix or
    records lack was not asked then. In a list of counts it is zero.
    """
    pairs = timed.items() if isinstance(timed, Mapping) else timed
    return periods.stacked((time, as_table(table, **roles)) for time, table in pairs)
