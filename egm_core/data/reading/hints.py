"""What naming a family tells the reader about a file."""

from typing import NamedTuple

from egm_core.data.reading.schema import FamilyName


class Hints(NamedTuple):
    expected: str | None = None  # Contests, edges, records or counts. None takes any layout.
    may_have_layers: bool = False
    has_answers: bool = False  # A list holds cases' answers, and an odd code may mean unanswered.
    has_scores: bool = False  # The answers are small whole numbers.
    is_by_case: bool = False  # Each line is a whole case, and never one of its answers.
    has_words: bool = False  # So a label such as "total" is no total.


_HINTS: dict[FamilyName | None, Hints] = {
    None: Hints(may_have_layers=True),
    "egm": Hints(may_have_layers=True),
    "bradley_terry": Hints("contests"),
    "categorical": Hints("records", has_answers=True),
    "discriminant": Hints("records", is_by_case=True),
    "network": Hints("edges"),
    "quasi_symmetry": Hints("counts"),
    "rasch": Hints("records", has_answers=True, has_scores=True),
    "shepard_luce": Hints("counts"),
    "unidiff": Hints("counts", may_have_layers=True),
    "wordfish": Hints("counts", has_words=True),
}


def hints_for(family: FamilyName | None) -> Hints:
    return _HINTS.get(family, Hints())
