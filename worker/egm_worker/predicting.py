"""A prediction's request. The API answers a small one, and the workers a large one."""

import json
import resource
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, StrictBool
from pydantic_core import from_json

from egm_core import InvalidTableError, Note, ReadOptions, Table, predict
from egm_core.analysis.new_data import fixtures_in, new_lines_in, with_columns_named
from egm_core.data.packing import pack
from egm_core.fitted.prediction.predict import Prediction
from egm_core.fitted.prediction.scorer import ContestScorer, Scorer
from egm_core.runtime.machine import all_memory
from egm_core.schema.base import GivenTime, Label, Strict, one_message
from egm_core.schema.specification import Offsets
from egm_core.schema.validation import validated
from egm_worker.ready import ReadyFit, ReadyFits
from egm_worker.requests import Covariates, CovariateValue, TableRequest, Uploads
from egm_worker.store import Connection, Lease

_READY_SHARE = 1 / 32  # Of a worker's memory, for each of its processes. The rest is for fits.

_FAST = Field(fail_fast=True)
CellLabels = Annotated[list[Label], Field(min_length=2, max_length=3)]
Neutral = Annotated[
    StrictBool | Annotated[list[StrictBool], _FAST],
    one_message("Give true or false, or a list of those with one for each of `cells`"),
]
TimeOrTimes = Annotated[
    GivenTime | Annotated[list[GivenTime], _FAST],
    one_message("Give a number or an ISO date, or a list of those with one for each of `cells`"),
]


class Question(NamedTuple):
    """A request or a file, once it has been read."""

    arguments: dict[str, Any]  # Of `predict`.
    notes: list[Note]  # The reader's.

    @property
    def cells(self) -> list[list[str]]:
        return self.arguments.get("cells") or []

    @property
    def _shape(self) -> tuple[int, int]:
        """How many new rows and new columns it has."""
        rows = self.arguments.get("rows")
        columns = self.arguments.get("columns")
        return len(rows.rows) if rows else 0, len(columns.columns) if columns else 0

    @property
    def n_lines(self) -> int:
        return sum(self._shape)

    @property
    def n_answers(self) -> int:
        fixtures = self.arguments.get("fixtures")
        return self.n_lines + len(fixtures.first if fixtures else self.cells)

    def work(self, scorer: Scorer) -> int:
        return scorer.work(*self._shape)

    def answer(self, fit: ReadyFit) -> Prediction:
        prediction = predict(fit.scorer, **self.arguments)
        prediction.fit = fit.id
        prediction.notes += self.notes
        return prediction


class FixtureCovariates(Strict):
    """The covariates of the contests that are to be forecast."""

    names: list[Label]
    values: Annotated[list[Annotated[list[CovariateValue], _FAST]], _FAST]
    """One line for each of `cells`, and for each name a number, or a text covariate's level."""


class PredictRequest(Strict):
    """Any of these, matched to the fit by label."""

    rows: TableRequest | None = None
    """New rows to place, with their counts in the fit's columns."""
    columns: TableRequest | None = None
    """New columns to place, with their counts in the fit's rows."""
    cases: Covariates | None = None
    """New rows that have only covariates, to place and to classify."""
    cells: Annotated[list[CellLabels], _FAST] | None = None
    """[row, column] pairs whose value is wanted, or in a layered fit [row, column, layer]."""
    blocks: dict[Label, Label] | None = None
    """The block of each new row, if the fit's rows have blocks."""
    offsets: Offsets | None = None
    """Of the new rows or columns, and of their cells. A label that the fit has keeps its own."""
    neutral: Neutral | None = None
    """For contests: true where neither side has the order effect. One for all, or one for each."""
    cell_covariates: FixtureCovariates | None = None
    """For contests: needed if the fit has them."""
    time: TimeOrTimes | None = None
    """For contests: when they take place. One for all, or one for each; by default the latest."""
    strict: StrictBool = False
    """Refuse an unknown label or an impossible answer. Otherwise it is left out, with a note."""

    def _new_lines(self, uploads: Uploads) -> tuple[Table | None, Table | None]:
        """The tables of the new rows and of the new columns."""
        rows, columns = (
            form.build(uploads, (name,)) if form else None
            for name, form in (("rows", self.rows), ("columns", self.columns))
        )
        if cases := self.cases:
            if rows or not cases.values:
                raise InvalidTableError(
                    "Give at least one case, and no rows beside them.", ("cases",)
                )
            rows = Table.from_counts(np.zeros((len(cases.values), 1)), cases.labels)
            rows = rows.with_covariates("rows", **dict(cases))
        return rows, columns

    def question(self, uploads: Uploads) -> Question:
        rows, columns = self._new_lines(uploads)
        names = ("cells", "blocks", "offsets", "neutral", "time", "strict")
        others = {name: getattr(self, name) for name in names}
        covariates = self.cell_covariates and dict(self.cell_covariates)
        return Question(dict(others, rows=rows, columns=columns, cell_covariates=covariates), [])


class FileQuery(ReadOptions):
    """Beside a file. Any role that it gives takes the place of the fit's own."""

    strict: bool = False
    """Refuse an unknown label or an impossible answer. Otherwise it is left out, with a note."""
    side: Literal["rows", "columns"] = "rows"
    """Which of a file's lines are new."""

    def question(self, data: bytes, fit: ReadyFit, most_bytes: int) -> Question:
        scorer = fit.scorer
        roles = self.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)
        if isinstance(scorer, ContestScorer):
            named = roles.pop("neutral", None), roles.pop("time", None)
            roles, neutral, time = with_columns_named(roles, *named)
            fixtures = fixtures_in(data, scorer, fit.choices, roles, most_bytes)
            fixtures = fixtures.given(neutral=neutral, time=time)
            return Question({"fixtures": fixtures, "strict": self.strict}, [])
        table, notes = new_lines_in(
            data, scorer, fit.choices, roles, self.side, most_bytes, strict=self.strict
        )
        return Question({self.side: table, "strict": self.strict}, notes)


class QueuedFile(BaseModel):
    """A job's field `file`. The API has read it once, so it will not crash a worker's parser."""

    HELD: ClassVar[str] = "file"  # Its name among the job's references.

    query: FileQuery
    notes: list[Note]

    @classmethod
    def of(cls, question: Question, query: FileQuery, data: bytes) -> tuple[Self, bytes]:
        """With what is to be held. A table is packed, which spares reading it again."""
        if table := question.arguments.get(query.side):
            query = FileQuery(strict=query.strict, side=query.side)
            data = pack(table)
        return cls(query=query, notes=question.notes), data


def answer_for(lease: Lease) -> Prediction:
    """Of a job that a worker has claimed."""
    connection = lease.leases.connection
    ready = _ready_fits(connection)
    fit_id = lease.field("fit").decode()
    fit = ready.kept(lease.tenant, fit_id) or ready.made(lease.tenant, fit_id, _any_bytes)
    if stored := lease.field("file"):
        queued = QueuedFile.model_validate_json(stored)
        data = connection.blob(json.loads(lease.field("references"))[QueuedFile.HELD])
        question = queued.query.question(data, fit, all_memory())._replace(notes=queued.notes)
    else:
        request: PredictRequest = validated(PredictRequest, from_json(lease.field("spec")))
        question = request.question(lease.held.table)
    return ready.using(fit, question.answer, _any_bytes)


def _any_bytes(size: int) -> None:
    """A worker may read a fit of any size."""


@cache
def _ready_fits(connection: Connection) -> ReadyFits:
    limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    memory = all_memory() if limit == resource.RLIM_INFINITY else limit
    return ReadyFits(connection, int(_READY_SHARE * memory))
