"""A list of contests, with the lines that are alike added up."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, sums
from egm_core.data import checks
from egm_core.data.times import Times
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, TableTooLargeError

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

    @classmethod
    def of(
        cls, first: Indices, second: Indices, shares: Floats, times: Floats, covariates: Any = None
    ) -> tuple[Self, Indices]:
        """Also each line's meeting, if the line counts. `shares` are the first one's, of the win.

        `covariates` are names, a line of values for each contest, and perhaps the names' variables.
        """
        names, values = (
            check_covariates(covariates[0], covariates[1], len(first))
            if covariates
            else ((), shares[:, None][:, :0])
        )
        keys = first * np.int64(second.max(initial=0) + 1) + second
        for column in values.T:
            levels, which = np.unique(column, return_inverse=True)
            keys = np.unique(keys, return_inverse=True)[1] * len(levels) + which
        if (size := int(keys.max(initial=0)) + 1) > len(keys):
            distinct, keys = np.unique(keys, return_inverse=True)
            size = len(distinct)
        parts = shares_of_outcomes(shares)
        outcomes = np.column_stack([sums(keys, times * part, size) for part in parts])
        line_of_meeting = np.zeros(size, dtype=np.intp)  # Any one of its lines will do.
        line_of_meeting[keys] = np.arange(len(keys))
        played = outcomes.any(axis=1)
        lines = line_of_meeting[played]
        variables = tuple(covariates[2]) if covariates and len(covariates) > 2 else ()
        found = cls(first[lines], second[lines], outcomes[played], values[lines], names, variables)
        return found, (np.cumsum(played) - 1)[keys]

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
