"""Variables whose values are codes: with labels for them, and some that mean missing."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from egm_core.arrays import Indices
from egm_core.data.reading import names
from egm_core.data.reading.formats.naming import told_apart
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.frame import Column, Frame, key_of
from egm_core.data.reading.hints import hints_for
from egm_core.data.reading.schema import ReadOptions, listed
from egm_core.data.records import text_of
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted

_OF_LABELS = ("row", "column", "layer", "by", "id", "group", "covariates", "factors")
_OF_NUMBERS = ("count", "log_covariates", "case_weight", "time", "first_score", "second_score")
_CODES = re.compile(r"[-\d., ]+=")
_MOST_SHOWN = 6  # Of the variables in a note.


@dataclass
class Variable:
    name: str
    values: list[Any]  # The distinct ones. None is the system's own missing value.
    codes: Indices  # Each case's position among them.
    is_numeric: bool
    labels: Mapping[Any, str]  # By value.
    declared_missing: set[str]  # Values, as text.

    def without_missing(self, options: ReadOptions) -> tuple["Variable", list[str]]:
        """With None for each value that means missing, and those that the file says do.

        `missing` and `not_missing` may give a value or its label.
        """
        if not (self.labels or self.declared_missing):
            return self, []
        values = []
        dropped = []
        for value in self.values:
            spellings = {text_of(value), self.labels.get(value)}
            is_declared = text_of(value) in self.declared_missing
            if is_declared and spellings.isdisjoint(options.not_missing):
                dropped.append(self.labels.get(value) or text_of(value))
                value = None
            values.append(value if spellings.isdisjoint(options.missing) else None)
        return replace(self, values=values), dropped

    @cached_property
    def given(self) -> list[Any]:
        """The values that occur, from the lowest. Stata's .a to .z are above all numbers."""
        present = (value for value in self.values if text_of(value))
        return sorted(present, key=lambda value: (isinstance(value, str), value))

    @cached_property
    def shown(self) -> dict[Any, str]:
        """Each value that occurs, by its label. Where two would look alike, with the value too."""
        labels = [self.labels.get(value, "") for value in self.given]
        distinct = told_apart(labels, list(map(text_of, self.given)))
        return dict(zip(self.given, distinct, strict=True))

    @property
    def is_wholly_labelled(self) -> bool:
        return bool(self.labels) and all(map(self.labels.get, self.given))

    def is_among(self, columns: Sequence[str], number: int) -> bool:
        """Whether an option names it. `number` is its place in the file, from 1."""
        return bool({key_of(self.name), str(number)} & set(map(key_of, columns)))

    def column(self, *, by_label: bool) -> Column:
        if by_label:
            return Column.of(self.name, list(map(self.shown.get, self.values)), self.codes)
        if self.is_numeric and not any(isinstance(value, str) for value in self.values):
            return Column(self.name, np.array(self.values, dtype=float)[self.codes])
        return Column.of(self.name, self.values, self.codes)


def labelled_frame(variables: Sequence[Variable], options: ReadOptions) -> StatedFrame:
    """Each variable is read by its labels or by its codes, whichever its use calls for."""
    cleaned = [variable.without_missing(options) for variable in variables]
    variables = [variable for variable, _ in cleaned]
    by_label = _which_by_label(variables, options)
    pairs = list(zip(variables, by_label, strict=True))
    columns = [variable.column(by_label=chosen) for variable, chosen in pairs]
    frame = Frame.indexed([], columns, len(variables[0].codes))
    frame.notes += _missing_notes({variable.name: gone for variable, gone in cleaned if gone})
    labelled = [(variable, chosen) for variable, chosen in pairs if variable.labels]
    coded = [
        variable.name
        for variable, chosen in labelled
        if not chosen and any(map(variable.labels.get, variable.given))
    ]
    has_scores = hints_for(options.family).has_scores
    if coded:
        cause = "as scores" if has_scores else "as numbers"
        message = f"The codes of {quoted(coded, _MOST_SHOWN)} were taken {cause}, not their labels."
        frame.notes.append(Note(code="codes_as_numbers", message=message))
    orders = {
        variable.name: {
            (label if chosen else text_of(value)): label for value, label in variable.shown.items()
        }
        for variable, chosen in labelled
        if not (has_scores or _recodes_numbers(options))
    }
    aliases = {variable.name: _aliases(variable, by_label=chosen) for variable, chosen in labelled}
    return StatedFrame.of(frame, aliases=aliases, orders=orders)


def _which_by_label(variables: Sequence[Variable], options: ReadOptions) -> list[bool]:
    """A variable with a label for each value holds categories, unless it is to give numbers."""
    of_labels = [name for role in _OF_LABELS for name in listed(getattr(options, role))]
    of_numbers = [name for role in _OF_NUMBERS for name in listed(getattr(options, role))]
    has_scores = hints_for(options.family).has_scores
    scales = Counter(frozenset(variable.labels.items()) for variable in variables)
    n_lone = sum(bool(scale) and times == 1 for scale, times in scales.items())
    items_share_scales = 2 * n_lone < len(variables) and options.layout != "records"

    def is_by_label(number: int, variable: Variable) -> bool:
        if not variable.labels or variable.is_among(of_numbers, number):
            return False
        is_ordered = not set(variable.labels.values()).isdisjoint(options.answer_order)
        if is_ordered or variable.is_among(options.factors, number):
            return True
        if not variable.is_wholly_labelled:
            return False
        if variable.is_among(of_labels, number):
            return True
        if not has_scores:
            return not _recodes_numbers(options)
        key = key_of(variable.name)
        if variable.is_among(listed(options.answer), number) or names.ANSWER.fullmatch(key):
            return False
        # Among a test's items, one with labels of its own, such as sex, is no item.
        is_lone = scales[frozenset(variable.labels.items())] == 1
        return bool(names.VARIABLE.fullmatch(key)) or (is_lone and items_share_scales)

    return [is_by_label(number, variable) for number, variable in enumerate(variables, 1)]


def _recodes_numbers(options: ReadOptions) -> bool:
    """Then `recode` speaks of the answers' codes, and their labels no longer hold."""
    return any(_CODES.match(change) for change in options.recode)


def _aliases(variable: Variable, *, by_label: bool) -> dict[str, str]:
    """The code for each label that its column holds, or the label for each code."""
    pairs = [(text_of(value), label) for value, label in variable.shown.items()]
    aliases = dict(pairs) if by_label else {label: code for code, label in pairs}
    held = set(aliases.values())
    return {alias: text for alias, text in aliases.items() if alias not in held}


def _missing_notes(dropped: Mapping[str, Sequence[str]]) -> list[Note]:
    if not dropped:
        return []
    values = list(dict.fromkeys(value[:60] for values in dropped.values() for value in values))
    message = (
        f"The file declares {quoted(values)} missing, in {quoted(list(dropped), _MOST_SHOWN)}. "
        "List one in `not_missing` to read it as an answer."
    )
    return [Note(code="declared_missing", message=message)]
