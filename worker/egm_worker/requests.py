"""A fit request. The API checks a lone one, and the workers check a batch's members."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, StrictBool, Tag

import egm_core
from egm_core import AnyModel, EgmError, Model, Options, Table
from egm_core.schema.base import GivenTime, Label, Strict, one_message
from egm_core.schema.errors import InvalidTableError, Place
from egm_worker.metadata import GivenMetadata

NAME = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"  # Of a fit. It is safe in a path, a header and a key.

Number = Annotated[float, Field(strict=True)]
Id = Annotated[str, Field(max_length=101)]  # Or @ and a name.
FitName = Annotated[
    Annotated[str, Field(pattern=f"^{NAME}$")],
    one_message("A name has up to 100 letters, digits and marks of _.-, and no @ . or - first"),
]
_FAST = Field(fail_fast=True)  # A million bad cells make one error.
Labels = Annotated[list[Label], _FAST] | None
Matrix = Annotated[list[Annotated[list[Number | None], _FAST]], _FAST]
Answer = Annotated[
    Annotated[str, Field(strict=True, max_length=1_000)] | StrictBool | int | Number | None,
    one_message("An answer is text of at most 1,000 characters, a number, a boolean or null"),
]
Pair = Annotated[
    tuple[Label, Label] | tuple[Label, Label, Number | None],
    one_message("Give two labels, and perhaps a number"),
]
CaseWeights = Annotated[
    Annotated[list[Number | None], _FAST] | dict[Label, Number | None],
    one_message("Give a list of numbers in the table's order, or an object keyed by row"),
]
Groups = Annotated[
    Annotated[list[Label | None], _FAST] | dict[Label, Label | None],
    one_message("Give a list of labels in the table's order, or an object keyed by row"),
]
CovariateValue = Annotated[
    Number | Annotated[str, Field(strict=True, max_length=1_000)] | None,
    one_message("A covariate is a number, or text of at most 1,000 characters"),
]
Uploads = Callable[[str], Table]  # An uploaded table by its id.


class Covariates(Strict):
    """The points of this side become linear in these."""

    names: list[Label]
    values: Annotated[list[Annotated[list[CovariateValue], _FAST]], _FAST]
    """One line for each label, and one value for each name. Text becomes indicators."""
    labels: Labels = None
    """Whose each line is; by default the table's order."""
    variables: Labels = None
    """For indicators of your own, the variable that each name stands for. It is tested as one."""
    baselines: tuple[tuple[Label, Label], ...] = ()
    """[variable, level] for each of those whose first level has no indicator. A map names it."""


class CellCovariates(Strict):
    """Each adds its value times a coefficient to a cell's log rate."""

    names: list[Label]
    values: Matrix
    """One line for each cell as the table lists them, and a matrix's row by row. One number for
    each name, or null where the cell is not fitted."""
    cells: Annotated[list[tuple[Label, Label]], _FAST] | None = None
    """[row, column] for each line, if they are not the table's."""


class Form(Strict):
    row_covariates: Covariates | None = None
    column_covariates: Covariates | None = None
    cell_covariates: CellCovariates | None = None
    case_weights: CaseWeights | None = None
    """Sampling weights: one for each row of answers or scores, or for each listed contest."""
    groups: Groups | None = None
    """A label for each row of answers or scores. Each group has its own mean and covariance."""

    def plain(self, uploads: Uploads) -> Table:
        raise NotImplementedError

    @property
    def listed(self) -> Sequence[Sequence[Any]] | None:
        """The cells in the order given, if it is a list of them."""
        return None

    def with_cell_covariates(self, table: Table, covariates: CellCovariates) -> Table:
        return table.with_cell_covariates(
            covariates.names, covariates.values, covariates.cells or self.listed
        )

    def with_case_weights(self, table: Table, weights: CaseWeights) -> Table:
        return table.with_case_weights(weights)

    def build(self, uploads: Uploads, place: Place = ("table",)) -> Table:
        """`place` is where this table stands in its request, for errors."""
        try:
            table = self.plain(uploads)
            if self.row_covariates:
                table = table.with_covariates("rows", **dict(self.row_covariates))
            if self.column_covariates:
                table = table.with_covariates("columns", **dict(self.column_covariates))
            if self.cell_covariates:
                table = self.with_cell_covariates(table, self.cell_covariates)
            if self.case_weights is not None:
                table = self.with_case_weights(table, self.case_weights)
            if self.groups is not None:
                table = table.with_groups(self.groups)
        except EgmError as error:
            error.faults = [((*place, *at[1:]), text) for at, text in error.faults]
            raise
        return table


class MatrixTable(Form):
    """A matrix of counts."""

    counts: Matrix
    """One list for each row. Null is a missing cell, never a zero."""
    rows: Labels = None
    """Unique labels; "1", "2", ... by default."""
    columns: Labels = None
    """Unique labels; "1", "2", ... by default."""

    def plain(self, uploads: Uploads) -> Table:
        return Table.from_counts(self.counts, self.rows, self.columns)


class CellsTable(Form):
    """A sparse table."""

    cells: Annotated[list[tuple[Label, Label, Number | None]], _FAST]
    """[row, column, count]. Repeats add up, and a null count is a missing cell."""
    absent: Literal["zero", "missing"] | None = None
    """What the cells that are not listed are. By default zero counts, or unanswered items."""

    def plain(self, uploads: Uploads) -> Table:
        return Table.from_cells(self.cells, self.absent)

    @property
    def listed(self) -> Sequence[Sequence[Any]]:
        return self.cells


class RecordsTable(Form):
    """Categorical answers. Each variable becomes a block of columns labelled variable:answer."""

    records: Annotated[list[Annotated[list[Answer], _FAST]], _FAST]
    """One list for each row, with one answer for each variable; null if unanswered."""
    rows: Labels = None
    columns: Labels = None
    """The variables' names."""
    categories: dict[Label, list[Answer]] | None = None
    """For some variables, every possible answer in order. Otherwise those given are sorted."""

    def plain(self, uploads: Uploads) -> Table:
        return egm_core.from_records(self.records, self.rows, self.columns, self.categories)


class ListOfCases(Form):
    """Its cases are weighted as they are added up, in `plain`."""

    times: Annotated[list[GivenTime], _FAST] | None = None
    """When each took place: all numbers, or all ISO 8601 dates or timestamps. Abilities move."""

    def with_case_weights(self, table: Table, weights: CaseWeights) -> Table:
        return table


class ContestsTable(ListOfCases):
    """Paired comparisons."""

    contests: Annotated[list[Pair], _FAST]
    """[winner, loser], or [a, b, a's score]: 1, 0, or 0.5 for a tie."""
    neutral: Annotated[list[StrictBool], _FAST] | None = None
    """For each contest, true if neither side has the order effect."""

    def plain(self, uploads: Uploads) -> Table:
        covariates = self.cell_covariates
        if covariates and covariates.cells:
            message = "A contest's covariates follow the order of the contests. Leave cells out."
            raise InvalidTableError(message, ("table", "cell_covariates", "cells"))
        return egm_core.from_contests(
            self.contests,
            cell_covariates=dict(covariates) if covariates else None,
            case_weights=self.case_weights,
            times=self.times,
            neutral=self.neutral,
        )

    def with_cell_covariates(self, table: Table, covariates: CellCovariates) -> Table:
        return table


class RankingsTable(ListOfCases):
    """Full or partial rankings. An item that a ranking leaves out took no part in it."""

    rankings: Annotated[list[Annotated[list[Label], _FAST]], _FAST]
    """Each from best to worst."""
    counts: Annotated[list[Number], _FAST] | None = None
    """How often each was given; once by default."""

    def plain(self, uploads: Uploads) -> Table:
        return egm_core.from_rankings(
            self.rankings, self.counts, case_weights=self.case_weights, times=self.times
        )


class Choice(Strict):
    chosen: Label
    offered: list[Label]
    count: Number = 1


class ChoicesTable(ListOfCases):
    """Choices from sets."""

    choices: Annotated[list[Choice], _FAST]

    def plain(self, uploads: Uploads) -> Table:
        choices = ((choice.chosen, choice.offered, choice.count) for choice in self.choices)
        return egm_core.from_choices(choices, case_weights=self.case_weights, times=self.times)


class EdgesTable(Form):
    """A network's edge list."""

    edges: Annotated[list[Pair], _FAST]
    """[from, to], or [from, to, count]. A null count is a pair that was not observed."""
    nodes: Labels = None
    """Every node, with those that have no edge."""

    def plain(self, uploads: Uploads) -> Table:
        return egm_core.from_edges(self.edges, self.nodes)

    @property
    def listed(self) -> Sequence[Sequence[Any]]:
        return self.edges


class UploadedTable(Form):
    """A table from POST /v1/tables."""

    id: Id

    def plain(self, uploads: Uploads) -> Table:
        return uploads(self.id)


def _by_key(*keys: str) -> Discriminator:
    def tag(value: Any) -> str | None:
        present = value if isinstance(value, dict) else getattr(type(value), "model_fields", ())
        found = [key for key in keys if key in present]
        found = ["rankings"] if found == ["counts", "rankings"] else found
        return f"<{found[0]}>" if len(found) == 1 else None

    message = f"Give an object with exactly one of {', '.join(map(repr, keys))}"
    return Discriminator(tag, custom_error_type="table_form", custom_error_message=message)


Counts = (
    Annotated[MatrixTable, Tag("<counts>")]
    | Annotated[CellsTable, Tag("<cells>")]
    | Annotated[UploadedTable, Tag("<id>")]
)


class SeveralTables(Form):
    """Tables that share their rows. Each becomes a block of columns labelled name:column."""

    tables: dict[Label, Annotated[Counts, _by_key("counts", "cells", "id")]]

    def plain(self, uploads: Uploads) -> Table:
        parts = self.tables.items()
        return egm_core.from_tables(
            (name, part.build(uploads, ("table", "tables", name))) for name, part in parts
        )


class LayersTable(Form):
    """Tables with the same rows and columns, matched by label, such as countries or years."""

    layers: dict[Label, Annotated[Counts, _by_key("counts", "cells", "id")]]
    """Each may have its own cell covariates. Those given beside `layers` hold in them all."""

    def plain(self, uploads: Uploads) -> Table:
        parts = self.layers.items()
        return egm_core.from_layers(
            (name, part.build(uploads, ("table", "layers", name))) for name, part in parts
        )


Period = Annotated[
    Counts | Annotated[RecordsTable, Tag("<records>")], _by_key("counts", "cells", "records", "id")
]


class PeriodsTable(Form):
    """Counts or answers at several times, matched by label. The rows' points move."""

    periods: dict[Label, Period]
    """By time: a number, or an ISO 8601 date. A column that a matrix or records lack was not asked
    then. In a list of cells it is zero."""

    def plain(self, uploads: Uploads) -> Table:
        parts = self.periods.items()
        return egm_core.from_periods(
            (time, part.build(uploads, ("table", "periods", time))) for time, part in parts
        )


TableRequest = Annotated[
    Counts
    | Annotated[RecordsTable, Tag("<records>")]
    | Annotated[SeveralTables, Tag("<tables>")]
    | Annotated[LayersTable, Tag("<layers>")]
    | Annotated[PeriodsTable, Tag("<periods>")]
    | Annotated[ContestsTable, Tag("<contests>")]
    | Annotated[RankingsTable, Tag("<rankings>")]
    | Annotated[ChoicesTable, Tag("<choices>")]
    | Annotated[EdgesTable, Tag("<edges>")],
    _by_key(
        "counts",
        "cells",
        "records",
        "tables",
        "layers",
        "periods",
        "contests",
        "rankings",
        "choices",
        "edges",
        "id",
    ),
]


class FitRequest(Strict):
    """A table, the model to fit to it, and how to search."""

    table: TableRequest
    model: AnyModel = Model()
    options: Options = Options()
    start_from: Id | None = None
    """A fit that has succeeded, by id or `@name`. Its result is the first start, by label."""
    name: FitName | None = None
    """It moves to this fit when that succeeds, unless a later request has moved it already."""
    metadata: GivenMetadata | None = None
    """Your own names and values, which come back with the job and can filter lists."""


def field_of(value: Any, name: str) -> Any:
    """In a request that has not been checked."""
    return value.get(name) if isinstance(value, dict) else None


def parts_of(table: Any) -> list[Any]:
    """The plain tables that one is made of, before it has been checked."""
    several = field_of(table, "tables") or field_of(table, "layers") or field_of(table, "periods")
    return list(several.values()) if isinstance(several, dict) else [table]


def uploads_in(table: Any) -> list[str]:
    return [
        table_id for part in parts_of(table) if isinstance(table_id := field_of(part, "id"), str)
    ]
