"""A file or a frame of what is to be predicted, read with a fit's own roles."""

from typing import Any, Literal

from egm_core.data import Table
from egm_core.data.dates import is_date
from egm_core.data.fixtures import Fixtures
from egm_core.data.reading.fixtures import read_fixtures
from egm_core.data.reading.formats.unpacking import MOST_BYTES
from egm_core.data.reading.new_lines import Choices, FitsReading, read_new_lines
from egm_core.data.reading.words import is_number
from egm_core.fitted.prediction.new_lines import no_map
from egm_core.fitted.prediction.scorer import ContestScorer, MapScorer, Scorer
from egm_core.schema.base import Note


def new_lines_in(
    data: Any,
    scorer: Scorer,
    fitted: Choices,
    given: Choices,
    side: Literal["rows", "columns"] = "rows",
    most_bytes: int = MOST_BYTES,
    *,
    strict: bool,
) -> tuple[Table, list[Note]]:
    """`fitted` are the choices for the fit's own file, and `given` those for this one."""
    if not isinstance(scorer, MapScorer):
        raise no_map(side == "columns")
    reading = FitsReading(fitted)
    if side == "rows":
        reading = FitsReading(fitted, scorer.variables(), scorer.counted())
    given = {"family": scorer.family} | given
    return read_new_lines(data, reading, given, most_bytes, strict=strict)


def fixtures_in(
    data: Any, scorer: ContestScorer, fitted: Choices, given: Choices, most_bytes: int = MOST_BYTES
) -> Fixtures:
    """As for `new_lines_in`."""
    coding = scorer.covariates
    variables = list(dict.fromkeys(coding.variables or coding.names)) if coding else []
    return read_fixtures(
        data, fitted, given, variables, has_time=scorer.has_time, most_bytes=most_bytes
    )


def with_columns_named(roles: Choices, neutral: Any, time: Any) -> tuple[Choices, Any, Any]:
    """Beside a file, `neutral` and `time` may name its columns. Those become roles, and None."""
    if isinstance(neutral, str) and neutral in ("true", "false"):
        neutral = neutral == "true"
    elif isinstance(neutral, str):
        roles = roles | {"neutral": neutral}
        neutral = None
    if isinstance(time, str) and not (is_number(time) or is_date(time)):
        roles = roles | {"time": time}
        time = None
    return roles, neutral, time
