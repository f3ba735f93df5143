"""Put variables' answers in the order that the option `answer_order` states."""

from collections.abc import Sequence

from egm_core.data import records
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError, quoted


def _folded(answer: str) -> str:
    return "".join(answer.casefold().split())


def holds_listed(roles: Roles, column: Column) -> bool:
    """Whether it has any answer that is listed, or is so but for case and spaces."""
    listed = set(map(_folded, roles.options.answer_order))
    return bool(listed) and not listed.isdisjoint(map(_folded, column.coded[0]))


def in_answer_order(roles: Roles, table: Table) -> Table:
    """For a family of scores, each listed answer becomes its position, from 0."""
    if not (order := roles.options.answer_order):
        return table
    answers = records.answers_by_variable(table)
    ordered = [name for name, given in answers.items() if _follows(name, given, order)]
    if not ordered:
        found = list(dict.fromkeys(filter(None, records.answers_of(table))))
        raise UnreadableFileError(
            f"No variable has an answer that `answer_order` lists. They have {quoted(found, 20)}. "
            "List those, or leave it out."
        )
    shown = [str(k) for k in range(len(order))] if roles.hints.has_scores else order
    return records.reordered(table, ordered, dict(zip(order, shown, strict=True)))


def _follows(variable: str, given: Sequence[str], order: Sequence[str]) -> bool:
    """Whether all of its answers are listed. Refuses one that is only near to that."""
    others = [answer for answer in given if answer and answer not in order]
    spellings = {_folded(answer): answer for answer in order}
    for answer in others:
        if listed := spellings.get(_folded(answer)):
            raise UnreadableFileError(
                f"{variable!r} has the answer {answer!r}, and `answer_order` lists {listed!r}. "
                "Spell them alike."
            )
    has_listed = any(answer in order for answer in given)
    if has_listed and others:
        raise UnreadableFileError(
            f"{variable!r} has answers that `answer_order` lists, and also {quoted(others)}. Add "
            "those to it, list them in `missing`, or give the column the role `ignore`."
        )
    return has_listed
