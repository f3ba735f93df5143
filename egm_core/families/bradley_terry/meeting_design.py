"""The design matrix that leads from the parameters to the first player's advantage in a meeting.

Its columns are the abilities, unless the players have covariates, and then the regressors: the
differences in the players' covariates, the order, and the contests' covariates.
"""

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.data import Covariates
from egm_core.data.meetings import Meetings
from egm_core.model.laplacian import Laplacian
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.term_tests import ALL

# The share of a regressor's squares that rounding leaves, if the columns before it span it.
_LEAST_NEW_SHARE = 1e-9


class MeetingDesign:
    """The matrix has the regressors that add something, each with a mean square of 1."""

    def __init__(
        self,
        meetings: Meetings,
        n_players: int,
        traits: Covariates | None,
        *,
        order_effect: bool,
        is_held: bool = False,
    ) -> None:
        """`traits` are the players' covariates. The abilities are then linear in them.

        If a penalty `is_held` on the abilities, they make no regressor redundant.
        """
        self._traits = traits
        self._of_contests = Covariates(meetings.names, meetings.values, meetings.variables)
        self.n_abilities = 0 if traits else n_players
        trait_names = traits.names if traits else ()
        self.covariate_names = (*trait_names, *meetings.names)

        n_meetings = len(meetings.first)
        self.incidence = incidence = _incidence(meetings, n_players)
        differences = incidence @ traits.values if traits else np.zeros((n_meetings, 0))
        order = np.ones((n_meetings, int(order_effect)))
        if meetings.neutral is not None:
            order[meetings.neutral] = 0
        regressors = np.hstack([differences, order, meetings.values])
        # Which regressor is the order. The others follow `covariate_names`.
        self.is_order: Mask = (np.arange(regressors.shape[1]) == len(trait_names)) & order_effect

        scales = np.sqrt(np.vecdot(regressors.T, regressors.T) / n_meetings)
        regressors = ratio(regressors, scales)
        unexplained = regressors
        if not (traits or is_held):
            unexplained = Laplacian(incidence).unexplained(regressors)
        self._used = _independent_columns(unexplained)
        if traits and not self._used.any():
            raise InvalidModelError("No covariate tells the players apart.", ("table",))
        self._scales = scales[self._used]
        parts = [incidence[:, : self.n_abilities], sparse.csr_array(regressors[:, self._used])]
        self.matrix = sparse.hstack(parts, "csr")  # (n_meetings, n_parameters)

    @property
    def redundant(self) -> list[str]:
        """The names of the regressors that add nothing."""
        names = np.full(len(self.is_order), "the order", dtype=object)
        names[~self.is_order] = self.covariate_names
        return list(names[~self._used])

    @property
    def terms_of_players(self) -> list[tuple[str, Indices]]:
        """Each variable's parameters, and then those of `all` if there are several variables."""
        terms = self._terms(self._traits, 0) if self._traits else []
        if len(terms) > 1:
            terms.append((ALL, np.concatenate([positions for _, positions in terms])))
        return terms

    @property
    def terms_of_contests(self) -> list[tuple[str, Indices]]:
        return self._terms(self._of_contests, len(self._used) - len(self._of_contests.names))

    def _terms(self, covariates: Covariates, first_regressor: int) -> list[tuple[str, Indices]]:
        """The positions of each variable's parameters, unless it is redundant and has none."""
        positions = self.n_abilities + np.cumsum(self._used) - 1
        terms = []
        for variable, members in covariates.by_variable().items():
            regressors = first_regressor + np.array(members)
            if (used := self._used[regressors]).any():
                terms.append((variable, positions[regressors[used]]))
        return terms

    def unpack(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The abilities, (n_players,), and the coefficients in users' units, (n_regressors,).

        The abilities are not centred. A redundant regressor's coefficient is NaN.
        """
        abilities, scaled = np.split(parameters, [self.n_abilities])
        coefficients = np.full(len(self._used), np.nan)
        coefficients[self._used] = scaled / self._scales
        if self._traits:
            of_traits = np.nan_to_num(coefficients[: len(self._traits.names)])
            abilities = self._traits.values @ of_traits
        return abilities, coefficients

    def pack(self, abilities: Floats, coefficients: Floats) -> Floats:
        """The reverse of `unpack`. An ability that is NaN becomes 0."""
        scaled = coefficients[self._used] * self._scales
        return np.append(np.nan_to_num(abilities[: self.n_abilities]), scaled)


def _incidence(meetings: Meetings, n_players: int) -> sparse.csr_array:
    """(n_meetings, n_players): 1 for the first player, and -1 for the second."""
    n_meetings = len(meetings.first)
    signs = np.tile([1.0, -1.0], n_meetings)
    players = np.column_stack([meetings.first, meetings.second]).ravel()
    row_starts = 2 * np.arange(n_meetings + 1)
    return sparse.csr_array((signs, players, row_starts), (n_meetings, n_players))


def _independent_columns(columns: Floats) -> Mask:
    """Those that the columns before them do not span, by elimination on their cross products."""
    n_rows, n_columns = columns.shape
    products = columns.T @ columns
    independent = np.zeros(n_columns, dtype=bool)
    for k in range(n_columns):
        if products[k, k] > _LEAST_NEW_SHARE * n_rows:
            independent[k] = True
            products = products - np.outer(products[k], products[k]) / products[k, k]
    return independent
