"""What a client sends, beside the fit request itself."""

from typing import Annotated, Any

from pydantic import Field, SkipValidation, StrictBool
from pydantic_core import from_json

from egm_core import AnyModel, Choices, Model, Options, ReadOptions
from egm_core.schema.base import Strict
from egm_service.api.problems import RefusedError
from egm_worker.metadata import LONGEST_PAIR, MOST_NAMES, NAME, GivenMetadata
from egm_worker.requests import FitRequest, Id, TableRequest, UploadedTable

MOST_MEMBERS = 100_000
MOST_SMALL_BYTES = 10_000_000  # Of a prediction or an alignment.


class WithCallback(Strict):
    callback_url: Annotated[str, Field(max_length=2_000)] | None = None
    """Where to POST a signed webhook when it ends. The operator must have listed its host."""


class FitSubmission(WithCallback, FitRequest):
    """A table, the model to fit to it, and how to search."""


class _Several(WithCallback):
    metadata: GivenMetadata | None = None
    """Your own names and values, which come back with it and can filter lists."""


class BatchSubmission(_Several):
    """Many fits. Each is checked when its turn comes, and a bad one fails alone."""

    fits: Annotated[
        list[SkipValidation[FitRequest]], Field(min_length=1, max_length=MOST_MEMBERS)
    ] = []
    table: UploadedTable | None = None
    """In place of `fits`: an upload that `by` has split. Each of its parts is a member."""
    model: AnyModel = Model()
    """For every part."""
    options: Options = Options()
    """For every part."""
    start_from: Id | None = None
    """A fit that has succeeded, for every part to start from."""
    align: StrictBool = False
    """Turn each part's map towards the map of them all, so that parts compare."""


class ComparisonSubmission(_Several, Choices):
    """One table and several models."""

    table: TableRequest
    options: Options = Options()
    """For every fit. `nested` is always on, and `folds` is 5 unless given."""


class Upload(ReadOptions):
    filename: Annotated[str, Field(max_length=255)] | None = None
    """A name to know the table by."""
    metadata: Annotated[
        list[Annotated[str, Field(pattern=f"^{NAME}:", max_length=LONGEST_PAIR)]],
        Field(max_length=MOST_NAMES),
    ] = []
    """Your own NAME:VALUE, which comes back with the table and can filter lists."""


class AlignRequest(Strict):
    to: Id
    """The fit whose map stays where it is."""
    scale: StrictBool = False
    """Also stretch the map, equally in every direction."""


class NameRequest(Strict):
    fit: Id
    """The id of a fit that has succeeded, or `@` and another name for the fit that it has now."""


def parse(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "it nests more than 200 deep")
        raise RefusedError("malformed_request", f"The body is not UTF-8 JSON: {cause}.") from None
