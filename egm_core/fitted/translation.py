"""What a family hands over: its task for the one model, and how to read the fit in its terms."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.data.times import Time
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.forecasting import Backtester
from egm_core.fitted.unexplained import Unexplained
from egm_core.kernels.observed import Observed
from egm_core.model.design import Axis, Design
from egm_core.model.task import Task
from egm_core.schema.base import Note, Report, Strict
from egm_core.schema.parameters import Side
from egm_core.schema.term_tests import TermTest
from egm_core.schema.wording import Headline, Single

if TYPE_CHECKING:
    from egm_core.fitted.fit import Fit


class Measurement(NamedTuple):
    """A test's items and persons on one scale, in logits. NaN stands for no estimate."""

    items: list[str]
    dimensions: list[str]
    thresholds: list[Floats]  # For each item, where each score becomes as probable as the last.
    slopes: Floats  # (items,)
    loadings: Floats  # (items, dimensions): the slope on each, if the item measures it.
    abilities: Floats  # (persons, dimensions)
    has_partial_credit: bool  # If not, an item's one threshold is its difficulty.
    item_field: str  # The details' field that places the items, and so has their errors.
    person_field: str  # The same for the persons.


class FurtherListing(NamedTuple):
    title: str
    labels: list[str]
    columns: dict[str, list[Any]]


class PairMatrix(NamedTuple):
    """An estimate whose entry (i, j) is the geometric mean of that cell's rate and its mirror's."""

    field: str
    is_relative: bool = False  # Whether it is over the same mean of (i, i) and (j, j).


class Details(Report):
    """A subclass narrows `family` to its own name."""

    estimates: ClassVar[tuple[str, ...]] = ()  # The fields that get standard errors.
    centred: ClassVar[tuple[str, ...]] = ()  # Those of them that are effects less their mean.
    # An estimate that is measured from the data afresh, and the field that has its own error.
    measured: ClassVar[dict[str, str]] = {}
    # An estimate that is a factor of another, and that other, whose noise blurs it.
    multiplies: ClassVar[dict[str, str]] = {}
    pair_matrix: ClassVar[PairMatrix | None] = None
    # The fields that have an entry for each of "rows", "columns" or a field's own labels. The
    # first of each is the one to chart.
    listings: ClassVar[dict[str, tuple[str, ...]]] = {}
    by_column: ClassVar[tuple[str, ...]] = ()  # Those whose entries have a number for each column.
    one_scale: ClassVar[bool] = True  # Whether those that are charted have the same units.
    pictures: ClassVar[tuple[str, ...]] = ()  # Those that it has beyond every fit's.
    headline: ClassVar[Headline | None] = None  # What a summary reports first.
    singles: ClassVar[tuple[Single, ...]] = ()  # What it reports next, with their intervals.
    harmless_notes: ClassVar[tuple[str, ...]] = ()  # The codes that a summary need not warn of.

    family: str

    def data_in_words(self, rows: Side, columns: Side) -> str | None:
        """What was fitted, such as "20 players". None for rows by columns."""
        return None

    def fit_in_words(self) -> str | None:
        """A sentence on how well it fits, if the field has a measure of its own."""
        return None

    def answers_in_words(self) -> list[str]:
        """Sentences on what the model was asked to test, beside covariates and groups."""
        return []

    def further_tests(self) -> list[TermTest]:
        """Those tests, as lines for a table."""
        return []

    def headings(self) -> dict[str, str]:
        """For a reader, in place of those that a listing makes from a field's name."""
        return {}

    def errors_in_words(self, source: str, method: str) -> str:
        """Where the standard errors are from, given what is said of that method in any fit."""
        return source

    def figures_in_words(self) -> list[tuple[str, str]]:
        """Names and texts for a list of figures. Fields that are one number are listed anyway."""
        return []

    def of_rows(self, rows: Indices) -> Self:
        """With just these entries of each field that has one for each row."""
        fields = {name: getattr(self, name) for name in self.listings.get("rows", ())}
        chosen = rows.tolist()
        return self.model_copy(
            update={name: values and [values[k] for k in chosen] for name, values in fields.items()}
        )

    def further_listings(self, rows: Side) -> list[FurtherListing]:
        """Tables for exports and frames that `listings` cannot describe."""
        return []

    def leagues_of_rows(self) -> list[int | None]:
        """If only some rows' estimates compare, a number that those share."""
        return []

    def strengths_of_layers(self, *, relative: bool) -> str | None:
        """The field that has them, if any. Relative ones do not take the first as their unit."""
        return None

    def axis_names(self) -> list[str]:
        """If the user named the dimensions."""
        return []

    def measurement(self) -> Measurement | None:
        """If it is of a scored test. The picture "wright" needs one."""
        return None

    def from_deviations(
        self, deviations: Callable[[str], Floats], confidence: float
    ) -> tuple[dict[str, Any], ...]:
        """More errors, lower limits and upper limits, from how an estimate's entries vary together.

        `deviations` gives vectors whose outer products add up to that estimate's covariance.
        """
        return {}, {}, {}


# A note here replaces the general notes that have its code.
Interpretation = tuple[Details | None, list[Note]]


class Lines(NamedTuple):
    noun: str
    labels: Labels
    kept: Indices  # Those that have estimates.

    @classmethod
    def of(cls, axis: Axis) -> "Lines":
        return cls(axis.noun or "", axis.labels, axis.kept)


class TestedTerm(NamedTuple):
    """That it does not matter means that these parameters are all 0."""

    name: str
    side: Literal["rows", "cells"]  # Whose covariates they are, in the result.
    positions: Indices  # In theta.


class ExactCells(NamedTuple):
    """Cell k is in row i[k] and column j[k]."""

    i: Indices
    j: Indices
    values: Floats  # As fitted.


class View:
    """How the task's table stands to the user's own. Here they have the same rows and columns."""

    has_map: ClassVar[bool] = True

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        """The result's rows and columns."""
        return Lines.of(design.rows), Lines.of(design.columns)

    def shown(self, estimates: Estimates) -> Estimates:
        """As the result has them."""
        return estimates

    def shown_at(
        self, fit: "Fit", theta: Floats, column_weights: Callable[[], Floats]
    ) -> Estimates | None:
        """The same at other parameters and weights, if that needs no pass over the cells."""
        return None

    def unshown(self, estimates: Estimates) -> Estimates:
        return estimates

    def unexplained(self, fit: "Fit") -> Unexplained | None:
        """If the result's lines have a random effect that the task leaves out."""
        return None

    def tested_terms(self, fit: "Fit") -> list[TestedTerm]:
        """The covariates that the task has as parameters of the family's own term."""
        return []

    def cell_labels(self, design: Design) -> tuple[Labels, Labels]:
        return design.rows.labels, design.columns.labels

    def cell_names(
        self, design: Design, i: Indices, j: Indices
    ) -> dict[str, tuple[Labels, Indices]]:
        """What users call the cells at these positions: labels, and which of them each has."""
        rows, columns = self.cell_labels(design)
        return {"row": (rows, i), "column": (columns, j)}

    def cells(self, design: Design, part: Observed) -> Observed:
        """From the task's table to positions among `cell_labels`."""
        return part

    def task_cells(self, design: Design, i: Indices, j: Indices) -> tuple[Indices, Indices]:
        """The way back. The row is -1 for a cell that the task lacks."""
        return i, j

    @property
    def unlisted_value(self) -> float | None:
        """Without a map: the fitted value of a cell that is not among the `exact_cells`."""
        return None

    def exact_cells(self, fit: "Fit") -> ExactCells:
        """Those that have a parameter of their own."""
        counts = fit.design.free_diagonal
        lines = np.flatnonzero(~np.isnan(counts))
        return ExactCells(lines, lines, counts[lines])


class Translation(NamedTuple):
    model: Strict  # The family, with the defaults that depend on the table filled in.
    task: Task
    interpret: Callable[["Fit"], Interpretation] = lambda _: (None, [])
    # From a resampled copy of the task's table, if swapping that in would not do.
    again: "Callable[[Table], Translation] | None" = None
    # What its scorer needs to know of the table, as JSON for the result's `scoring.family`.
    for_scoring: Callable[["Fit"], dict[str, Any]] = lambda _: {}
    # The details' estimates alone, if that is much quicker. It may lack those that are measured,
    # and lacks a `pair_matrix`.
    estimated: Callable[["Fit"], dict[str, Any]] | None = None
    corrects_bias: bool = False  # Whether those have had their bias taken out already.
    # Of a scored test: (items, scores) on its reported scale, minus infinity for an unused score.
    score_effects: Callable[["Fit"], Floats] | None = None
    column_names: Labels | None = None  # If users know them by others than the table's labels.
    view: View = View()
    backtester: Callable[[Time], Backtester] | None = None  # If its cells are contests.
    # From this translation to one whose rows' laws differ more. It is taken if the data need it.
    richer: "Callable[[Translation], Translation | None] | None" = None
