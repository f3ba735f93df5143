"""What a fit was made from, and how to read new data in the same way."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from egm_core.data import Table, as_table, from_records, read_input
from egm_core.data.reading import Reading
from egm_core.data.reading.layouts.roles import NoSuchColumnError
from egm_core.data.reading.schema import listed
from egm_core.notebook.frames import Library, library_of
from egm_core.schema.errors import InvalidTableError

Labels = Iterable[object] | None

# These describe one file, or which of its lines and nodes were wanted.
_OF_ONE_FILE = ("delimiter", "encoding", "decimal", "sheet", "where", "nodes")


@dataclass
class Source:
    given: Table | Callable[[], Table]  # A client reads its own copy only if that is asked for.
    reading: Reading | None = None
    roles: dict[str, Any] = field(default_factory=dict)
    library: Library | None = None

    @classmethod
    def of(cls, data: Any, rows: Labels, columns: Labels, roles: dict[str, Any]) -> Self:
        return cls(*read_input(data, rows, columns, **roles), roles, library_of(data))

    @cached_property
    def table(self) -> Table:
        return self.given if isinstance(self.given, Table) else self.given()

    def new(
        self,
        data: Any,
        side: Literal["rows", "columns"],
        roles: dict[str, Any],
        target: str | None = None,
    ) -> Table:
        """New rows or columns. A matrix with no labels has the other side's, in their order."""
        if isinstance(data, Table):
            return data
        if isinstance(data, list | tuple) or hasattr(data, "dtype"):
            fitted = self.table
            if side == "columns":
                return _unlabelled(data, fitted.rows, "rows").transposed()
            if fitted.row_covariates and target:
                return _unlabelled(data, fitted.row_covariates.names, "columns")
            if fitted.form == "records":
                lines = np.asarray(data, dtype=object)
                names = dict.fromkeys(fitted.column_blocks or ())
                if lines.shape[1:] != (len(names),):
                    names.pop(target or "", None)
                return from_records(lines.tolist(), columns=names)
            return _unlabelled(data, fitted.columns, "columns")
        kept = {name: role for name, role in self.roles.items() if name not in _OF_ONE_FILE}
        weight = kept.pop("case_weight", None)
        asked = kept | roles
        if weight is not None and "case_weight" not in roles and not hasattr(data, "obs_names"):
            with suppress(NoSuchColumnError):  # New rows need no weights, but may come with them.
                return as_table(data, **asked | {"ignore": [*listed(asked.get("ignore")), weight]})
        return as_table(data, **asked)


def _unlabelled(matrix: Any, labels: tuple[str, ...], side: str) -> Table:
    table = Table.from_counts(matrix)
    table = table if side == "columns" else table.transposed()
    if table.shape[1] != len(labels):
        raise InvalidTableError(
            f"A matrix with no labels needs all {len(labels)} of the fit's {side}, and this has "
            f"{table.shape[1]}. Give a frame or a Table to match by label."
        )
    return replace(table, rows=tuple(f"new {k + 1}" for k in range(table.shape[0])), columns=labels)
