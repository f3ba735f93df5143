"""The options that change a variable's answers: `recode` and `ticked`."""

import re
from collections.abc import Sequence

import numpy as np

from egm_core.data import checks, records
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.roles import Roles, plain
from egm_core.data.reading.words import Words, tidy, values_of
from egm_core.schema.errors import UnreadableFileError, quoted

_SEPARATORS = ";|,"  # Between ticked boxes. A comma is the likeliest to be part of one.
_MOST_BOXES = 100  # Each becomes a variable. More show that the column is free text.


def recode(roles: Roles, columns: Sequence[Column]) -> None:
    """Change the answers that `recode` names."""
    if not roles.options.recode:
        return
    rules = [tuple(map(tidy, rule.rpartition("=")[::2])) for rule in roles.options.recode]
    known: dict[str, str] = {}
    for column in columns:
        labels, which = column.coded
        known |= {label: _recoded(label, rules) for label in labels if label not in known}
        texts = [known[label] for label in labels]
        if texts != list(labels):
            words, codes = Words.of(texts, has_nulls=roles.frame.typed)
            roles.mark_missing(words)
            column.words = words
            column.typed_as_text = False
            column.change(codes[which])
    if all(label == text for label, text in known.items()):
        message = f"`recode` changes none of the answers, which are {quoted(list(known), 20)}."
        roles.note("nothing_recoded", message)


def _recoded(label: str, rules: Sequence[tuple[str, ...]]) -> str:
    """By the first rule that names it: as it is, among others with commas, or within LOW..HIGH."""
    for old, new in rules:
        for part in (old, *map(str.strip, old.split(","))):
            low, is_range, high = part.partition("..")
            if plain(part) == plain(label):
                return new
            if is_range and values_of(low)[0] <= values_of(label)[0] <= values_of(high)[0]:
                return new
    return label


def _separator_in(answers: Sequence[str]) -> str:
    together = "".join(answers)
    return next((separator for separator in _SEPARATORS if separator in together), ";")


def _boxes_in(answer: str, separator: str) -> list[str]:
    """A separator within brackets parts nothing."""
    parts = re.split(rf"{re.escape(separator)}(?![^()]*\))", answer)
    return list(filter(None, map(str.strip, parts)))


def check_for_boxes(roles: Roles, coded: dict[Column, records.Coded]) -> None:
    """Refuse answers that are lists of other answers, unless the layout is set."""
    asked = roles.given("ticked")
    listing = [
        column
        for column, (answers, _) in coded.items()
        if column.holds_text and column not in asked and _are_lists(answers)
    ]
    if listing and not roles.options.layout:
        raise roles.doubt(
            f"{roles.show(listing, 30)} holds lists of its own answers, as ticked boxes give. Name "
            "it in `ticked`, or set `layout` to 'records' if each list is one answer.",
            listing,
            {"ticked": roles.names_of(listing)},
            {"layout": "records"},
        )


def _are_lists(answers: Sequence[str]) -> bool:
    separator = _separator_in(answers)
    lists = [_boxes_in(answer, separator) for answer in answers if separator in answer]
    alone = set(answers)
    return any(len(alone.intersection(boxes)) > 1 for boxes in lists)


def with_boxes(
    roles: Roles, variables: checks.Labels, coded: dict[Column, records.Coded]
) -> tuple[checks.Labels, list[records.Coded]]:
    """A column of `ticked` becomes a variable for each box. With none ticked it is unanswered."""
    ticked = roles.given("ticked")
    if unsuited := [c for c in ticked if c not in coded or roles.options.transpose]:
        raise roles.doubt(
            f"`ticked` names {roles.show(unsuited)}, which is no variable here. It needs a case on "
            "each line, and a column with no other role.",
            unsuited,
        )
    scale = ("0", "1") if roles.hints.has_scores else ("no", "yes")
    opened: list[tuple[str, records.Coded]] = []
    for variable, (column, (answers, which)) in zip(variables, coded.items(), strict=True):
        if column not in ticked:
            opened.append((variable, (answers, which)))
            continue
        separator = _separator_in(answers)
        lists = [set(_boxes_in(answer, separator)) for answer in answers]
        if len(boxes := records.in_order(set().union(*lists))) > _MOST_BOXES:
            raise UnreadableFileError(
                f"{roles.show([column])} has {len(boxes):,} different boxes, and `ticked` takes "
                f"{_MOST_BOXES}. Leave it out with `ignore`."
            )
        for box in boxes:
            codes = np.array([*(box in own for own in lists), -1], dtype=np.int32)[which]
            opened.append((f"{variable}:{box}", (scale, codes)))
    return checks.unique_labels((name for name, _ in opened), "columns"), [own for _, own in opened]
