"""What a family asks of the one model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import Table
from egm_core.data.weighted_cases import WeightedCases
from egm_core.model.background import Background
from egm_core.model.law import MapAtHand, Reframing
from egm_core.model.likelihoods import Likelihood, Poisson
from egm_core.model.line_fields import LineFields
from egm_core.model.timeline import Timeline
from egm_core.schema.options import Sampling
from egm_core.schema.specification import Specification

if TYPE_CHECKING:
    from egm_core.model.cells import Cells
    from egm_core.model.plan import Plan
    from egm_core.model.terms import Effects, Map, Term

BuildTerm = Callable[["Plan", "Cells", "Effects"], "Term"]
AdaptMap = Callable[["Plan", "Map"], "Map"]


class Halves(NamedTuple):
    """Of a table whose rows have two players' wins, and a tie as half a win each. By row."""

    ties: Floats
    evenness: Floats  # The sum over its contests of share * (1 - share), 1/4 for a tie.


class Outcomes(NamedTuple):
    """Contests that ended alike, in an order that is the same for every model of them."""

    counts: Floats
    rows: Indices  # Of the task's table.
    # (2, outcomes): each column gets half of the count. They differ only for a tie that is halved.
    columns: Indices


@dataclass(frozen=True)
class Task:
    """A table, a model, and whatever else the family knows of them. `prepare` takes one."""

    table: Table
    model: Specification
    # What the field calls the rows and the columns. Lines that the family made up have no name.
    nouns: tuple[str | None, str] = ("row", "column")
    samplings: tuple[Sampling, ...] = get_args(Sampling)  # The first is the default.
    likelihood: Likelihood = field(default_factory=Poisson)
    # If the family has its own method. Under a joint one, the options choose the estimator.
    method: Literal["conditional", "marginal", "joint"] | None = None
    # Its terms beyond the effects, the map and those that the request gives by cell.
    terms: tuple[BuildTerm, ...] = ()
    # From the map of the model's geometry to the one to fit, if that is another.
    adapt_map: AdaptMap | None = None
    # The rows' and the columns', unless each line is just its label.
    line_fields: tuple[LineFields, LineFields] | None = None
    background: Background | None = None  # Of the table's rows, if their laws differ by it.
    # Where the rows have a law: from a fit to the frame in which it is reported.
    reframe: Callable[[MapAtHand], Reframing] | None = None
    reports_draws: bool = False  # Whether its details have a place for plausible values.
    timeline: Timeline | None = None  # If some of its lines or parameters are points that move.
    halves: Halves | None = None
    # Lists the contests that the table adds up, so that they can be held out one at a time.
    list_outcomes: Callable[[], Outcomes] | None = None
    # If those, or its rankings or choices, have case weights. They are in this table's cells.
    weighted_cases: WeightedCases | None = None
    words: str | None = None  # What the data are taken as, if the likelihood's words would mislead.
    # If it leaves out rows that its method cannot place: the task that has those too.
    with_every_row: Callable[[], "Task"] | None = None
    singly: bool = False  # Its log-likelihood is of the outcomes one at a time, in their order.
    symmetric: bool = False  # Each observation stands on both sides of the diagonal.
    # A column with no count is an extreme of the scale, and is not to be set aside.
    keeps_empty_columns: bool = False
    # Those that have estimates in a stored result, which must be restored as it was fitted.
    kept_covariates: frozenset[str] = frozenset()
    # Counts outside the table that the model fits exactly. They belong to N.
    exact: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def of_trials(self) -> bool:
        """Whether its counts are outcomes of trials, whose number in each row is given."""
        return self.samplings[0] == "rows"

    def keeps(self, covariates: Sequence[str]) -> Mask:
        """Which of these covariates must get an estimate, however little they add."""
        return np.array([name in self.kept_covariates for name in covariates], dtype=bool)

    def ties_in(self, rows: Indices) -> Floats:
        """How many tied contests these rows hold as halves."""
        return self.halves.ties[rows] if self.halves else np.zeros(len(rows))
