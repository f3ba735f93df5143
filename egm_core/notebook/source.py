"""What a fit was made from, and how to read new data in the same way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from egm_core.analysis.new_data import fixtures_in, new_lines_in, with_columns_named
from egm_core.data import Table, from_records, read_input
from egm_core.data.fixtures import Fixtures
from egm_core.data.inputs import is_to_be_read
from egm_core.data.joined_covariates import with_joined, without_joined
from egm_core.data.reading import Reading
from egm_core.data.reading.new_lines import choices_of
from egm_core.fitted.prediction.scorer import ContestScorer, Scorer
from egm_core.notebook.frames import Library, library_of
from egm_core.notebook.whole_numbers import Side, numbered_sides
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError

Labels = Iterable[object] | None


@dataclass
class Source:
    given: Table | Callable[[], Table]  # A client reads its own copy only if that is asked for.
    reading: Reading | None = None
    roles: dict[str, Any] = field(default_factory=dict)
    library: Library | None = None
    numbered: Sequence[Side] = ()  # The sides whose labels a frame gave as numbers.

    @classmethod
    def of(cls, data: Any, rows: Labels, columns: Labels, roles: dict[str, Any]) -> Self:
        own = without_joined(roles)
        table, reading = read_input(data, rows, columns, **own)
        numbered = numbered_sides(data, reading) if rows is None and columns is None else []
        return cls(with_joined(table, roles), reading, own, library_of(data), numbered)

    @cached_property
    def table(self) -> Table:
        return self.given if isinstance(self.given, Table) else self.given()

    def fixtures(
        self,
        data: Any,
        scorer: ContestScorer,
        roles: dict[str, Any],
        neutral: Any,
        cell_covariates: Any,
        time: Any,
    ) -> Fixtures:
        """From a frame or a file. `neutral` and `time` are columns' names, or else the values."""
        if not is_to_be_read(data):
            message = "`fixtures` is a frame or a file. Give pairs of labels as `cells`."
            raise InvalidTableError(message, ("fixtures",))
        roles, neutral, time = with_columns_named(roles, neutral, time)
        fixtures = fixtures_in(data, scorer, choices_of(self.reading), roles)
        return fixtures.given(neutral, cell_covariates, time)

    def new(
        self,
        data: Any,
        scorer: Scorer,
        side: Literal["rows", "columns"],
        roles: dict[str, Any],
        target: str | None = None,
        *,
        strict: bool,
    ) -> tuple[Table, list[Note]]:
        """New rows or columns, and what the reader says of them."""
        if len(own := without_joined(roles)) < len(roles):
            table, notes = self.new(data, scorer, side, own, target, strict=strict)
            return with_joined(table, roles), notes
        if isinstance(data, Table):
            return data, []
        if isinstance(data, list | tuple) or hasattr(data, "dtype"):
            return self._labelled(data, side, target), []
        return new_lines_in(data, scorer, choices_of(self.reading), roles, side, strict=strict)

    def _labelled(self, matrix: Any, side: str, target: str | None) -> Table:
        """A matrix with no labels has the other side's, in their order."""
        fitted = self.table
        if side == "columns":
            return _unlabelled(matrix, fitted.rows, "rows").transposed()
        if fitted.row_covariates and target:
            return _unlabelled(matrix, fitted.row_covariates.names, "columns")
        if fitted.form == "records":
            lines = np.asarray(matrix, dtype=object)
            names = dict.fromkeys(fitted.column_blocks or ())
            if lines.shape[1:] != (len(names),):
                names.pop(target or "", None)
            return from_records(lines.tolist(), columns=names)
        return _unlabelled(matrix, fitted.columns, "columns")


def _unlabelled(matrix: Any, labels: tuple[str, ...], side: str) -> Table:
    table = Table.from_counts(matrix)
    table = table if side == "columns" else table.transposed()
    if table.shape[1] != len(labels):
        raise InvalidTableError(
            f"A matrix with no labels needs all {len(labels)} of the fit's {side}, and this has "
            f"{table.shape[1]}. Give a frame or a Table to match by label."
        )
    return replace(table, rows=tuple(f"new {k + 1}" for k in range(table.shape[0])), columns=labels)
