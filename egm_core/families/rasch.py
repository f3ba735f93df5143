"""Rasch's model, partial credit and their multidimensional form, by joint maximum likelihood."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StrictBool

from egm_core.arrays import Floats, Mask
from egm_core.data import Table, checks
from egm_core.data.records import as_numbers, as_records
from egm_core.families._measures import ScoredTest, answers_in
from egm_core.families._scores import Answers, informative
from egm_core.families.base import Family
from egm_core.fitted.translation import Translation
from egm_core.schema import limits
from egm_core.schema.base import Label, one_message
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.specification import Coordinate

Loads = Annotated[
    Label | Annotated[list[Label], Field(min_length=1)],
    one_message("Give the name of a dimension, or a list of them"),
]


class Rasch(Family):
    """Persons (rows) by items (columns), scored 0, 1, ... or missing."""

    title = "Rasch"
    has_plane = False

    family: Literal["rasch"] = "rasch"
    pattern: dict[Label, Loads] | None = None
    """For each item, the dimension or the dimensions that it measures. By default there is one."""
    anchors: dict[Label, Coordinate] = {}
    """Known difficulties of items scored 0 or 1. They set the scale's origin."""
    bias_correction: StrictBool = True
    """Multiply the difficulties by (K - 1) / K for K items. It is not applied beside anchors."""

    def _translate(self, table: Table) -> Translation:
        if table.column_covariates or table.row_covariates:
            raise InvalidModelError(
                "The rasch family takes no covariates. Leave them out.", ("table",)
            )
        scores = as_numbers(table)
        answers = answers_in(scores)
        dimensions, pattern = self._pattern(scores.columns)
        anchors = self._anchors(scores.columns, answers)
        lowest, highest = answers.ranges()
        if not (varied := (lowest < highest)[answers.items]).any():
            raise InvalidTableError(
                "Everyone has the same score on every item, so there is nothing to fit.", ("table",)
            )
        # A perfect scale leaves nothing; it is fitted whole, and a penalty keeps it finite.
        used = left if (left := informative(answers, pattern)).any() else varied
        test = ScoredTest(
            scores,
            answers,
            used,
            dimensions,
            pattern,
            anchors,
            self.bias_correction and not self.anchors,
        )

        def again(indicators: Table) -> Translation:
            """The answers that were fitted are replaced, and the extreme ones stay."""
            aside, new = answers.only(~used), as_numbers(indicators)
            i, j = np.append(aside.persons, new.row_index), np.append(aside.items, new.column_index)
            values = np.append(aside.scores, new.values).astype(float)
            return self.translate(Table(scores.rows, scores.columns, i, j, values, "missing"))

        return Translation(
            self, test.task(), test.interpret, again, test.place, test.errors, new_rows=_as_answers
        )

    def _pattern(self, items: checks.Labels) -> tuple[list[str], Mask]:
        if self.pattern is None:
            return ["ability"], np.ones((len(items), 1), dtype=bool)
        if unmatched := sorted(self.pattern.keys() ^ set(items)):
            raise InvalidModelError(
                "The pattern must name each item and nothing else, but the two differ in "
                f"{quoted(unmatched)}.",
                ("model", "pattern"),
            )
        loads = [[own] if isinstance(own := self.pattern[item], str) else own for item in items]
        names = list(dict.fromkeys(name for own in loads for name in own))
        pattern = np.array(
            [[name in own for name in names[: limits.MAX_DIMENSIONS + 1]] for own in loads]
        )
        if len(names) > limits.MAX_DIMENSIONS or np.linalg.matrix_rank(pattern * 1.0) < len(names):
            raise InvalidModelError(
                f"The items do not tell the dimensions {quoted(names)} apart, or there are more "
                "than "
                f"{limits.MAX_DIMENSIONS}. Give each dimension items of its own.",
                ("model", "pattern"),
            )
        return names, pattern

    def _anchors(self, items: checks.Labels, answers: Answers) -> Floats:
        binary = {item for item, top in zip(items, answers.ranges()[1], strict=True) if top <= 1}
        if unknown := [item for item in self.anchors if item not in binary]:
            raise InvalidModelError(
                f"An anchor must be an item scored 0 or 1, and {quoted(unknown)} is not.",
                ("model", "anchors"),
            )
        return np.array([self.anchors.get(item, np.nan) for item in items])


def _as_answers(table: Table) -> Table:
    return as_records(as_numbers(table))
