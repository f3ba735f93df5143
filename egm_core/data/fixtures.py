"""Contests that are yet to be played."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from egm_core.arrays import Mask
from egm_core.data import checks
from egm_core.data.meetings import checked_neutral
from egm_core.data.table import Covariates
from egm_core.data.text_covariates import side_by_side, terms_in
from egm_core.data.time_scale import times_from
from egm_core.data.times import Times
from egm_core.schema import limits
from egm_core.schema.base import Label, Strict
from egm_core.schema.errors import InvalidModelError, InvalidTableError
from egm_core.schema.validation import validated
from egm_core.schema.wording import counted

_VALUES = ("cell_covariates", "values")


class _GivenCovariates(Strict):
    names: Annotated[list[Label], Field(min_length=1, max_length=limits.MAX_CELL_COVARIATES)]
    values: Any


class Fixtures(NamedTuple):
    """Each field has an entry for each fixture, or is None if it was not given."""

    first: Sequence[str]
    second: Sequence[str]
    neutral: Mask | None = None
    covariates: Covariates | None = None
    times: Times | None = None

    @classmethod
    def of(cls, cells: Sequence[Sequence[str]]) -> Self:
        if any(len(cell) != 2 for cell in cells):
            raise InvalidModelError("Each cell is a row's label and a column's.", ("cells",))
        return cls([cell[0] for cell in cells], [cell[1] for cell in cells])

    @property
    def columns(self) -> dict[str, list[Any]]:
        """Who meets, and when and where if that is known, for a listing."""
        columns: dict[str, list[Any]] = {"first": list(self.first), "second": list(self.second)}
        if self.times:
            columns["time"] = [self.times.labels[k] for k in self.times.of_lines.tolist()]
        if self.neutral is not None:
            columns["neutral"] = self.neutral.tolist()
        return columns

    def given(self, neutral: Any = None, cell_covariates: Any = None, time: Any = None) -> Self:
        """With those of `predict`'s arguments that are not None in place of its own."""
        size = len(self.first)
        changes: dict[str, Any] = {}
        if neutral is not None:
            changes["neutral"] = _checked_neutral(neutral, size)
        if cell_covariates is not None:
            changes["covariates"] = _checked_covariates(cell_covariates, size)
        if time is not None:
            changes["times"] = _checked_times(time, size)
        return self._replace(**changes)


def _one_or_each(given: Any, size: int, field: str) -> Any:
    """A list of one value for all the fixtures, or of one for each."""
    if isinstance(given, str) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0:
        return [given]
    if len(given) != size:
        raise InvalidTableError(
            f"`{field}` has {len(given):,} entries, for {counted(size, 'fixture')}. Give one for "
            "each, or one value that is not in a list.",
            (field,),
        )
    return given


def _checked_neutral(given: Any, size: int) -> Mask:
    flags = _one_or_each(given, size, "neutral")
    return np.broadcast_to(checked_neutral(flags, len(flags), ("neutral",)), size)


def _checked_times(given: Any, size: int) -> Times:
    times = times_from(_one_or_each(given, size, "time"), ("time",))
    return times._replace(of_lines=np.broadcast_to(times.of_lines, size))


def _checked_covariates(given: Any, size: int) -> Covariates:
    """Text becomes indicators. A missing value is NaN."""
    if not isinstance(given, Mapping):
        message = "`cell_covariates` is a dict of `names` and `values`."
        raise InvalidTableError(message, ("cell_covariates",))
    stated: _GivenCovariates = validated(_GivenCovariates, given, ("cell_covariates",))
    names = tuple(stated.names)
    if len(set(names)) < len(names):
        message = "The covariates' names must differ. Give each once."
        raise InvalidTableError(message, ("cell_covariates", "names"))
    checks.check_rectangular(stated.values, None, _VALUES)
    if np.shape(np.asarray(stated.values, dtype=object)) != (size, len(names)):
        raise InvalidTableError(
            f"`cell_covariates` needs {size:,} lines of {len(names)} values: one line for each "
            "fixture, and one value for each name.",
            _VALUES,
        )
    if terms := terms_in(names, stated.values, _VALUES):
        return Covariates(*side_by_side(terms))
    return Covariates(names, checks.as_floats(stated.values, _VALUES))
