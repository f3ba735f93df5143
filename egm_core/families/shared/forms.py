"""Forms: a few large sets of rows, each of which was given its own questions."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Indices, Mask
from egm_core.data import Table, checks
from egm_core.data.checks import Labels
from egm_core.solver.reduced.base import distinct_rows

_FEWEST_TAKERS = 50  # With fewer, a form's own mean and spread would be mostly noise.
_FEWEST_ALIKE = 10  # So many rows must have answered just a form's questions, for it to be seen.
_MOST_FORMS = 50
_MOST_CANDIDATES = 500  # The commonest sets of questions. The rest are some form with gaps.
# Two sets of questions are different forms if they differ in this share of the larger. Otherwise
# one is the other with a few left blank.
_APART = 0.2
_FEWEST_APART = 2  # And in so many questions.


class Forms(NamedTuple):
    questions: Labels
    asked: Mask  # (forms, questions)

    @classmethod
    def of(cls, table: Table) -> Self | None:
        """Of a table whose blocks are questions, if it has forms that shared questions link."""
        questions = tuple(sorted(set(table.column_blocks or ())))
        if table.form == "records" and len(table.values) == len(table.rows) * len(questions):
            return None  # Everyone answered everything.
        answered = _answered(table, questions)
        if table.case_weights is not None:
            answered = answered[table.case_weights > 0]
        forms = cls(questions, _commonest_apart(answered))
        if len(forms.asked) < 2:
            return None
        takers = np.bincount(forms._nearest(answered), minlength=len(forms.asked))
        asked = forms.asked[takers >= _FEWEST_TAKERS]
        if not 2 <= len(asked) <= _MOST_FORMS:
            return None
        if connected_components(asked @ asked.T, directed=False)[0] > 1:
            return None
        # The form that has the first question comes first, whatever the order of the rows.
        return cls(questions, asked[np.lexsort(~asked.T[::-1])])

    def for_scoring(self) -> dict[str, Any]:
        return {"questions": list(self.questions), "forms": self.asked.tolist()}

    @classmethod
    def scored_in(cls, stated: dict[str, Any]) -> Self | None:
        """The reverse of `for_scoring`."""
        if "forms" not in stated:
            return None
        return cls(tuple(stated["questions"]), np.array(stated["forms"], dtype=bool))

    @property
    def names(self) -> list[str]:
        digits = len(str(len(self.asked)))
        return [f"form {number:0{digits}}" for number in range(1, len(self.asked) + 1)]

    def labels_of(self, table: Table) -> Labels:
        """Each row's form: the one that is nearest to the questions that it answered."""
        nearest = self._nearest(_answered(table, self.questions))
        return tuple(map(self.names.__getitem__, nearest.tolist()))

    def _nearest(self, answered: Any) -> Indices:
        differences = self.asked.sum(axis=1) - 2 * (answered @ self.asked.T.astype(np.float32))
        return np.asarray(differences.argmin(axis=1))


def _answered(table: Table, questions: Labels) -> Any:
    """Sparse (rows, questions) indicators."""
    blocks = checks.positions(table.column_blocks or (), questions).astype(np.int32)
    blocks = blocks[table.column_index]
    given = (table.values > 0) & (blocks >= 0)
    entries = np.ones(given.sum(), np.float32), (table.row_index[given], blocks[given])
    return sparse.csr_array(entries, (len(table.rows), len(questions))).sign()


def _commonest_apart(answered: Any) -> Mask:
    """(forms, questions): the commonest sets, each unlike all those that are commoner."""
    firsts, kinds = distinct_rows(answered)
    frequencies = np.bincount(kinds)
    order = np.argsort(-frequencies)[:_MOST_CANDIDATES]
    order = order[frequencies[order] >= _FEWEST_ALIKE]
    candidates = answered[firsts[order]].toarray() > 0
    forms = candidates[:0]
    for candidate in candidates[np.lexsort([*candidates.T, -frequencies[order]])]:
        larger = np.maximum(forms.sum(axis=1), candidate.sum())
        least = np.maximum(_APART * larger, _FEWEST_APART)
        if candidate.any() and ((forms != candidate).sum(axis=1) >= least).all():
            forms = np.vstack([forms, candidate])
    return np.asarray(forms)
