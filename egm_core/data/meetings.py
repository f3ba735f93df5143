"""A list of contests, with the lines that are alike added up."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, grouped, sums
from egm_core.data import checks
from egm_core.data.text_covariates import Baselines
from egm_core.data.times import Times
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, Place, TableTooLargeError

# The columns of `Meetings.outcomes`.
FIRST_WINS = 0
TIE = 1
SECOND_WINS = 2

_PLACE = ("table", "cell_covariates", "values")


class Meetings(NamedTuple):
    """Who was named first is kept. The players are a square table's labels."""

    first: Indices
    second: Indices
    outcomes: Floats  # (meetings, 3): the first one's wins, the ties, and the second one's wins.
    values: Floats  # (meetings, names). A covariate favours the first player.
    names: checks.Labels = ()
    variables: checks.Labels = ()  # As in `Covariates`.
    times: Times | None = None  # Contests at different times are different meetings.
    neutral: Mask | None = None  # Those in which neither side has the order effect. Likewise.
    baselines: Baselines = ()  # As in `Covariates`.

    @classmethod
    def of(cls, first: Indices, second: Indices, outcomes: Floats, covariates: Any = None) -> Self:
        """One for each line of a list, not yet added up.

        `covariates` are the first two or more fields of `Covariates`, with a line a contest.
        """
        if not covariates:
            return cls(first, second, outcomes, np.empty((len(first), 0)))
        names, values = check_covariates(covariates[0], covariates[1], len(first))
        variables = tuple(covariates[2]) if len(covariates) > 2 else ()
        baselines = tuple(covariates[3]) if len(covariates) > 3 else ()
        return cls(first, second, outcomes, values, names, variables, baselines=baselines)

    def added_up(self) -> tuple[Self, Indices]:
        """With those that are alike as one. Also where each went, if it had any contest."""
        keys = self.first * np.int64(self.second.max(initial=0) + 1) + self.second
        for column in (*self.values.T, self.times and self.times.of_lines, self.neutral):
            if column is not None:
                levels, which = grouped(column)
                keys = grouped(keys)[1] * len(levels) + which
        firsts, keys = grouped(keys)
        outcomes = np.column_stack([sums(keys, part, len(firsts)) for part in self.outcomes.T])
        played = outcomes.any(axis=1)
        lines = firsts[played]
        merged = self._replace(
            first=self.first[lines],
            second=self.second[lines],
            outcomes=outcomes[played],
            values=self.values[lines],
            times=self.times and self.times.only(lines),
            neutral=None if self.neutral is None else self.neutral[lines],
        )
        return merged, (np.cumsum(played) - 1)[keys]

    def wins_with_ties_halved(self) -> Floats:
        """The first player's and the second's, (n_meetings, 2)."""
        return self.outcomes[:, [FIRST_WINS, SECOND_WINS]] + self.outcomes[:, [TIE]] / 2

    def outcomes_in_order(self, players: checks.Labels) -> tuple[Indices, Indices]:
        """Each outcome that came, as its row and its column of `outcomes`.

        They are sorted by the winner's label and the loser's, and so not as they were listed.
        """
        meetings, kinds = np.nonzero(self.outcomes)
        ranks = np.argsort(sorted(range(len(players)), key=players.__getitem__))
        first = ranks[self.first[meetings]]
        second = ranks[self.second[meetings]]
        winners = np.where(kinds == SECOND_WINS, second, first)
        losers = np.where(kinds == SECOND_WINS, first, second)
        order = np.lexsort((*self.values[meetings].T, kinds, losers, winners))
        return meetings[order], kinds[order]


def shares_of_outcomes(shares: Floats) -> tuple[Floats, Floats, Floats]:
    """What each contest adds to each column of `outcomes`, from its first player's share."""
    tied = shares == 0.5
    return shares * ~tied, tied * 1.0, (1 - shares) * ~tied


def checked_neutral(given: Iterable[Any], size: int, place: Place = ("table", "neutral")) -> Mask:
    """True or false, or 1 or 0, for each of `size` contests."""
    is_a_list = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
    flags = list(np.asarray(given) if hasattr(given, "__array__") else given) if is_a_list else []
    if len(flags) != size:
        message = f"`neutral` needs a list of {size:,}: true or false for each contest, in order."
        raise InvalidTableError(message, place)
    for k, flag in enumerate(flags):
        if not (isinstance(flag, int | float | np.number | np.bool_) and flag in (0, 1)):
            message = f"In contest {k + 1:,}, `neutral` is {str(flag)[:40]!r}. Give true or false."
            raise InvalidTableError(message, (*place, k))
    return np.array(flags, dtype=bool)


def check_covariates(
    names: Iterable[object], values: Any, size: int
) -> tuple[checks.Labels, Floats]:
    """The names, and the values as (size, names), for a list of `size` contests."""
    labels = checks.unique_labels(names, "cell_covariates")
    checks.check_rectangular(values, None, _PLACE)
    if (matrix := checks.as_floats(values, _PLACE)).shape != (size, len(labels)):
        raise InvalidTableError(
            f"The covariates need {size:,} lines of {len(labels)} values: one line for each "
            "contest, and one value for each name.",
            _PLACE,
        )
    if len(labels) > limits.MAX_CELL_COVARIATES or matrix.size > limits.MAX_STORED_CELLS:
        raise TableTooLargeError(
            f"Contests may have {limits.MAX_CELL_COVARIATES} covariates, and "
            f"{limits.MAX_STORED_CELLS:,} values in all. Use fewer.",
            _PLACE,
        )
    if (bad := np.argwhere(~(np.abs(matrix) < limits.MAX_COVARIATE))).size:
        line, k = map(int, bad[0])
        found = "is missing" if np.isnan(matrix[line, k]) else f"holds {matrix[line, k]:g}"
        raise InvalidTableError(
            f"In contest {line + 1:,}, the covariate {labels[k]!r} {found}. Give it a number, or "
            "leave that contest out.",
            (*_PLACE, line, k),
        )
    return labels, matrix
