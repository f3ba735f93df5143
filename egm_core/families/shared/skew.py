"""What the families that take a skew-symmetric plane share."""

from dataclasses import replace
from typing import Literal

from egm_core.model.task import Task
from egm_core.model.terms.skew import Skew
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, TableTooLargeError

_PLACE = ("model", "skew")


def with_skew(task: Task, form: Literal["square", "pairs"]) -> Task:
    """The task with a skew plane, if it can have one. `form` is that of its table."""
    table = task.table
    model = task.model
    categories = set(table.columns)
    if form == "square":
        categories.update(table.rows)
        if not model.tied_coordinates:
            raise InvalidModelError(
                "An untied map is asymmetric already. Set `tied_coordinates`, or leave `skew` out.",
                _PLACE,
            )
        if model.row_blocks or model.column_blocks or table.column_blocks:
            raise InvalidModelError(
                "A skew plane takes no blocks. Leave one of the two out.", _PLACE
            )
    if len(categories) < 3:
        raise InvalidModelError(
            "A circle of flows needs three categories. Leave `skew` out.", _PLACE
        )
    if len(categories) > limits.MAX_SKEW_CATEGORIES:
        raise TableTooLargeError(
            f"The table has {len(categories):,} categories, and a skew plane may have "
            f"{limits.MAX_SKEW_CATEGORIES:,}. Merge some, or fit an untied map.",
            _PLACE,
        )
    build = Skew.of_square if form == "square" else Skew.of_pairs
    return replace(task, terms=(*task.terms, build))
