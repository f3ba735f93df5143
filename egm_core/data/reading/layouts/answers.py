"""The fields of a variable as its answers."""

import re
from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import records
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.answer_order import holds_listed
from egm_core.data.reading.layouts.covariates import gaps_in
from egm_core.data.reading.layouts.roles import Roles, numbers_among
from egm_core.data.reading.words import NUMBER, TEXT, values_of
from egm_core.schema.errors import UnreadableFileError, quoted

_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_SCORES = {
    **dict.fromkeys(("true", "t", "yes", "y", "correct", "right"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "incorrect", "wrong"), 0.0),
}
_CODES_FOR_MISSING = (
    8,
    9,
    77,
    88,
    97,
    98,
    99,
    997,
    998,
    999,
    9999,
    -7,
    -8,
    -9,
    -77,
    -88,
    -99,
    -999,
)
_MOST_CODES = 12  # A variable with more values is a measurement.


def answers_in(roles: Roles, columns: Sequence[Column]) -> list[records.Coded]:
    for column in columns:
        _drop_errors(roles, column)
    numeric = [column for column in columns if not (column.typed_as_text or TEXT in column.kinds())]
    numbers = dict(zip(numeric, roles.numbers(numeric), strict=True))
    if roles.hints.has_scores:
        words = [column for column in columns if column not in numbers]
        numbers |= {
            column: _scores(roles, column) for column in words if not holds_listed(roles, column)
        }
    coded = {column: records.coded_numbers(values) for column, values in numbers.items()}
    if roles.hints.has_answers:
        _check_codes(
            roles, {column: np.array(texts, float) for column, (texts, _) in coded.items()}
        )
    return [coded.get(column) or _words(roles, column) for column in columns]


def _drop_errors(roles: Roles, column: Column) -> None:
    if TEXT in column.kinds() and (errors := [*filter(_ERROR.fullmatch, column.coded[0])]):
        message = f"{roles.show([column])} holds {quoted(errors)}, which was read as unanswered."
        roles.note("errors_unanswered", message)
        column.change(np.where(column.among(errors), 0, column.cells))


def _words(roles: Roles, column: Column) -> records.Coded:
    labels, which = column.coded
    kinds = column.kinds()
    gaps = gaps_in(roles, column)
    if 0 < 5 * (kinds == TEXT).sum() <= (kinds == NUMBER).sum():
        words = quoted([labels[k][:40] for k in np.unique(which[kinds == TEXT])])
        roles.note(
            "text_among_numbers",
            f"{roles.show([column])} holds numbers and also {words}, which was read as an answer. "
            "List it in `missing` if it means unanswered.",
        )
    return records.recoded(labels, np.where(gaps, -1, which))


def _scores(roles: Roles, column: Column) -> Floats:
    labels, which = column.coded
    scores = np.array([_SCORES.get(label.lower(), values_of(label)[0]) for label in labels])[which]
    gaps = gaps_in(roles, column)
    if (bad := np.isnan(scores) & ~gaps).any():
        cause = (
            "is not a score. Give the column the role `ignore`, or list the value in `missing`. "
            "If the answers are words, list them in `answer_order`"
        )
        raise roles.fault(column, int(bad.argmax()), cause)
    return np.where(gaps, np.nan, scores)


def _check_codes(roles: Roles, values: dict[Column, Floats]) -> None:
    """A 9 beside 0 and 1 is seldom an answer, and an age is no item of a test."""
    codes = {
        column: distinct for column, distinct in values.items() if 0 < len(distinct) <= _MOST_CODES
    }
    seen = set(np.concatenate([[], *codes.values()]).tolist())
    for code in sorted(seen & {*_CODES_FOR_MISSING} - {*numbers_among(roles.options.not_missing)}):
        for column, distinct in codes.items():
            others = np.abs(distinct[~np.isin(distinct, _CODES_FOR_MISSING)])
            apart = code - np.sign(code) not in seen and not (code == 8 and 6 in seen)
            if (
                code in distinct
                and apart
                and len(others)
                and others.max() < min(abs(code), _MOST_CODES)
            ):
                raise UnreadableFileError(
                    f"{roles.show([column])} holds {code:g}, far from the other answers. If it "
                    "means unanswered, list it in `missing`, and otherwise in `not_missing`."
                )
    tops = {column: distinct.max() for column, distinct in values.items() if len(distinct)}
    if roles.hints.has_scores and not roles.options.layout and tops:
        usual = max(4 * np.median(list(tops.values())), _MOST_CODES)
        if large := [column for column, top in tops.items() if top > usual]:
            raise UnreadableFileError(
                f"{roles.show(large)} holds much larger numbers than the other items. Give it the "
                "role `ignore` or `id`, list the value in `missing`, or set `layout` to "
                "'records' if it is an item."
            )
