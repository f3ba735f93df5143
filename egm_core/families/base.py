"""A family is a translation into the one model, and of the answer back into its field's terms."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from pydantic import ConfigDict

from egm_core.arrays import Floats
from egm_core.data import Table
from egm_core.data.records import as_pairs
from egm_core.fitted.fit import Solution
from egm_core.model.parameters import Parameters
from egm_core.model.task import Task
from egm_core.schema.base import Note, Report, Strict
from egm_core.schema.errors import InvalidModelError

DEFAULT = "egm"


class Details(Report):
    """A subclass narrows `family` to its own name."""

    estimates: ClassVar[tuple[str, ...]] = ()  # The fields that get standard errors.
    # An estimate that is measured from the data afresh, and the field that has its own error.
    measured: ClassVar[dict[str, str]] = {}
    # The fields that have an entry for each of "rows", "columns" or a field's own labels. The
    # first of each is the one to chart.
    listings: ClassVar[dict[str, tuple[str, ...]]] = {}

    family: str


# A note here replaces the general notes that have its code.
Interpretation = tuple[Details | None, list[Note]]


class Translation(NamedTuple):
    model: "Family"  # With the defaults that depend on the table filled in.
    task: Task
    interpret: Callable[[Solution], Interpretation]
    # From a resampled copy of the task's table, if swapping that in would not do.
    again: "Callable[[Table], Translation] | None" = None
    # Details for new rows, from their table and their coordinates in the fit's map.
    place: Callable[[Solution, Table, Floats], dict[str, Any]] | None = None
    # The details' errors on a large table, from the errors of each point on its own.
    conditional: Callable[[Solution, Parameters], dict[str, Any]] | None = None


def _require_name(schema: dict[str, Any]) -> None:
    """Only the default family may leave its name out, so no request fits two of them."""
    if schema["properties"]["family"].get("const") != DEFAULT:
        schema["required"] = ["family"]


class Family(Strict):
    """A subclass narrows `family` to its own name, and its docstring describes it to users."""

    model_config = ConfigDict(json_schema_extra=_require_name)

    wants_records: ClassVar[bool] = False  # Whether a file of numbers holds answers, not counts.

    family: str

    @abstractmethod
    def translate(self, table: Table) -> Translation:
        """Raise an EgmError if the table does not suit the family."""

    def new_rows(self, table: Table) -> Table:
        """Rows to place in a fitted map, with the columns that the fit has."""
        return table

    def refuse_covariates(self, table: Table) -> None:
        if table.row_covariates or table.column_covariates:
            raise InvalidModelError(
                f"This {self.family} model has no points for covariates to place. Leave them out.",
                ("table", "row_covariates" if table.row_covariates else "column_covariates"),
            )

    def square(self, table: Table) -> Table:
        if table.form == "records" and len(set(table.column_blocks or ())) == 2:
            table = as_pairs(table)  # Winner and loser, or the two ends of an edge.
        if table.form in ("records", "choices"):
            raise InvalidModelError(
                f"The {self.family} family needs a square table of counts, not {table.form}.",
                ("table",),
            )
        return table.squared(f"The {self.family} family", ("table",))
