"""What the families that take a skew-symmetric plane share."""

from dataclasses import replace
from typing import Literal

from egm_core.model.task import Task
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, TableTooLargeError

_PLACE = ("model", "skew")


def with_skew(task: Task, form: Literal["square", "pairs"]) -> Task:
    table, model = task.table, task.model
    size = len({*table.columns, *table.rows * (form == "square")})
    if form == "square" and not model.tied_coordinates:
        raise InvalidModelError(
            "An untied map is asymmetric already. Set tied_coordinates, or leave skew out.", _PLACE
        )
    if form == "square" and (model.row_blocks or model.column_blocks or table.column_blocks):
        raise InvalidModelError("A skew plane takes no blocks. Leave one of the two out.", _PLACE)
    if size < 3:
        raise InvalidModelError("A circle of flows needs three categories. Leave skew out.", _PLACE)
    if size > limits.MAX_SKEW_CATEGORIES:
        raise TableTooLargeError(
            f"The table has {size:,} categories, and a skew plane may have "
            f"{limits.MAX_SKEW_CATEGORIES:,}. Merge some, or fit an untied map.",
            _PLACE,
        )
    return replace(task, skew=form)
