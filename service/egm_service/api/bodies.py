"""What a client sends, beside the fit request itself."""

from typing import Annotated, Any

from pydantic import Field, SkipValidation, StrictBool
from pydantic_core import from_json

from egm_core import Choices, Options, ReadOptions
from egm_core.schema.base import Label, Strict
from egm_core.schema.specification import Offsets
from egm_core.schema.validation import validated
from egm_service.api.problems import RefusedError
from egm_worker.requests import Covariates, FitRequest, Id, TableRequest

MOST_MEMBERS = 100_000


class WithCallback(Strict):
    callback_url: Annotated[str, Field(max_length=2_000)] | None = None
    """Where to POST a signed webhook when it ends. The operator must have listed its host."""


class FitSubmission(WithCallback, FitRequest):
    """A table, the model to fit to it, and how to search."""


class BatchSubmission(WithCallback):
    """Many fits. Each is checked when its turn comes, and a bad one fails alone."""

    fits: Annotated[list[SkipValidation[FitRequest]], Field(min_length=1, max_length=MOST_MEMBERS)]


class ComparisonSubmission(WithCallback, Choices):
    """One table and several models."""

    table: TableRequest
    options: Options = Options()
    """For every fit. `nested` is always on, and `folds` is 5 unless given."""


class Upload(ReadOptions):
    filename: Annotated[str, Field(max_length=255)] | None = None
    """A name to know the table by."""


CellLabels = Annotated[list[Label], Field(min_length=2, max_length=3)]


class PredictRequest(Strict):
    """Any of these, matched to the fit by label."""

    rows: TableRequest | None = None
    """New rows to place, with their counts in the fit's columns."""
    columns: TableRequest | None = None
    """New columns to place, with their counts in the fit's rows."""
    cases: Covariates | None = None
    """New rows that have only covariates, to place and to classify."""
    cells: Annotated[list[CellLabels], Field(fail_fast=True)] | None = None
    """[row, column] pairs whose value is wanted, or in a layered fit [row, column, layer]."""
    blocks: dict[Label, Label] | None = None
    """The block of each new row, if the fit's rows have blocks."""
    offsets: Offsets | None = None
    """Of the new rows or columns, and of their cells. A label that the fit has keeps its own."""


class AlignRequest(Strict):
    to: Id
    """The fit whose map stays where it is."""
    scale: StrictBool = False
    """Also stretch the map, equally in every direction."""


def parse(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "it nests more than 200 deep")
        raise RefusedError("malformed_request", f"The body is not UTF-8 JSON: {cause}.") from None


def parsed(kind: type[Strict], body: bytes) -> Any:
    return validated(kind, parse(body))
