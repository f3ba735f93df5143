"""Which maps are of a survey, and which of its questions have answers in an order."""

import re
from collections.abc import Sequence

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.data.records import answers_of, score_of
from egm_core.output import curves

MOST_RANKED = 600  # A chart names so many. The largest legislatures have about as many members.
_MOST_RANKED_IDS = 200  # Of a survey's respondents.
_FEW = 40  # So many points can all be named, whatever their names.
_MOST_KNOWN_BY_NAME = 110  # More rows than this, and than there are answers, are respondents.
_SAMPLED_LABELS = 200  # Enough to tell ids from names.
_MOST_IN_A_KEY = 12  # The colours that can be told apart.
_SHORT = 14  # Letters. A question so named can stand before each of its answers.
_FEWEST_TO_ORDER = 3  # Two answers are on a line whichever comes first.


def has_answers(result: Result) -> bool:
    """Whether its columns are the answers to questions, each with a point of its own."""
    is_test = curves.has_items(result)
    return curves.offers(result, "items") and bool(result.columns.blocks) and not is_test


def are_many_ids(labels: Sequence[str]) -> bool:
    """Whether they differ only in their numbers, as p1, p2, ... do, and so say nothing."""
    stems = {re.sub(r"\d+", "", label) for label in labels[:_SAMPLED_LABELS]}
    return len(labels) > _FEW and len(stems) == 1


def is_survey(result: Result) -> bool:
    """Whether its answers matter, and not who gave them, as they do in roll calls."""
    rows = result.rows.labels
    are_many = len(rows) > max(_MOST_KNOWN_BY_NAME, len(result.columns.labels))
    return has_answers(result) and (are_many or are_many_ids(rows))


def columns_lead(result: Result) -> bool:
    """In one dimension: whether the rows are too many, or too nameless, to be what is shown."""
    rows = result.rows.labels
    are_nameless = is_survey(result) and are_many_ids(rows)
    most = _MOST_RANKED_IDS if are_nameless else MOST_RANKED
    return len(rows) > most and len(result.columns.labels) <= MOST_RANKED


def need_a_key(questions: Sequence[str]) -> bool:
    """Whether they are too long to repeat at each answer, and few enough for a colour each."""
    return len(questions) <= _MOST_IN_A_KEY and max(map(len, questions), default=0) > _SHORT


def has_steps(result: Result) -> bool:
    """Whether the model puts each question's answers on a line from the origin."""
    return bool(dict(result.model).get("ordered"))


def ordered_answers(fit: Restored) -> dict[str, dict[int, str]]:
    """For each question with an order, its columns and their answers, from the lowest.

    The order is the one that was stated, or else that of consecutive numbers.
    """
    table = fit.design.task.table
    if not has_answers(fit.result) or list(table.columns) != fit.result.columns.labels:
        return {}
    questions: dict[str, dict[int, str]] = {}
    pairs = zip(table.column_blocks or (), answers_of(table), strict=True)
    for column, (question, answer) in enumerate(pairs):
        questions.setdefault(question, {})[column] = answer
    stated = set(table.ordered_variables)
    on_lines = has_steps(fit.result)
    ordered = {}
    for question, answers in questions.items():
        numbers = np.array([score_of(answer) for answer in answers.values()], dtype=float)
        steps = np.diff(np.sort(numbers))
        is_scale = len(answers) >= _FEWEST_TO_ORDER and (steps == 1).all()
        if question in stated:
            ordered[question] = answers
        elif is_scale or on_lines:
            entries = list(answers.items())
            ordered[question] = dict(entries[k] for k in np.argsort(numbers, kind="stable"))
    return ordered
