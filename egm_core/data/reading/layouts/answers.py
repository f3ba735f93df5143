"""The fields of a variable as its answers."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Floats
from egm_core.data import records
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts import recoding, strangers
from egm_core.data.reading.layouts.answer_order import holds_listed
from egm_core.data.reading.layouts.covariates import gaps_in
from egm_core.data.reading.layouts.roles import Roles, numbers_among
from egm_core.data.reading.layouts.totals import Values
from egm_core.data.reading.words import NUMBER, TEXT, values_of
from egm_core.schema.errors import quoted

_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_SCORES = {
    **dict.fromkeys(("true", "t", "yes", "y", "correct", "right"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "incorrect", "wrong"), 0.0),
}
_NO_ANSWER = re.compile(r"8|9|([5-9])\1+|9+[678]|-\d+")  # How codes for it are written.
_VALLEY = 5  # A code is off the scale if an answer below it is so many times rarer.
_FEWEST_TO_COMPARE = 10  # Times that a code must occur for that to show.
_MOST_STRAY_WORDS = 5  # More different words among scores are not all codes for no answer.


def answers_in(roles: Roles, columns: Sequence[Column]) -> dict[Column, records.Coded]:
    for column in columns:
        _drop_errors(roles, column)
    ticked = roles.given("ticked")
    scored = [column for column in columns if column not in ticked]
    numeric = [column for column in scored if not (column.typed_as_text or TEXT in column.kinds())]
    numbers = dict(zip(numeric, roles.numbers(numeric), strict=True))
    if roles.hints.has_scores:
        words = [c for c in scored if c not in numbers and not holds_listed(roles, c)]
        _check_scores(roles, words)
        numbers |= {column: _scores(roles, column) for column in words}
    coded = {
        column: records.coded_numbers(numbers[column])
        if column in numbers
        else _words(roles, column)
        for column in columns
    }
    strangers.check_lengths(roles, {column: coded[column] for column in scored})
    if roles.hints.has_answers:
        _check_codes(roles, {column: coded[column] for column in numbers})
        recoding.check_for_boxes(roles, {} if roles["answer"] else coded)
    if not (roles["answer"] or roles.hints.is_by_case):
        strangers.check_answers(roles, {c: coded[c] for c in scored}, list(numbers))
    return coded


def values_for_sums(roles: Roles, variables: Sequence[Column]) -> Values:
    """What a total of the answers would add up: their numbers, and in a test 1 for `yes`."""
    numbers_in = roles.lenient_numbers([column for column in variables if not column.holds_text])

    def values_in(columns: Sequence[Column]) -> Floats:
        values = numbers_in(columns)
        for own, column in zip(values, columns, strict=True):
            if column.holds_text:
                own[:] = _scores(roles, column)
        return values

    return values_in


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


def _score_of(label: str) -> float:
    point, comma = values_of(label)
    return _SCORES.get(label.lower(), comma if np.isnan(point) else point)


def _scores(roles: Roles, column: Column) -> Floats:
    """NaN for a gap, and for a word that is no score."""
    labels, which = column.coded
    return np.where(gaps_in(roles, column), np.nan, np.array(list(map(_score_of, labels)))[which])


def _check_scores(roles: Roles, columns: list[Column]) -> None:
    """Refuse columns of text, and then words among the scores."""
    bad = {c: np.isnan(_scores(roles, c)) & ~gaps_in(roles, c) for c in columns}
    words = {
        column: [column.coded[0][k] for k in np.unique(column.coded[1][lines])]
        for column, lines in bad.items()
        if lines.any()
    }
    if not words:
        return
    holders = Counter(word for own in words.values() for word in own)
    texts = [
        column
        for column, own in words.items()
        if column.holds_text and 2 * sum(holders[word] > 2 for word in own) < len(own)
    ]
    strangers.refuse_text(roles, {column: words[column][0] for column in texts})
    column = next(iter(words))
    are_stray = len(holders) <= _MOST_STRAY_WORDS and all(
        2 * v.sum() < len(v) for v in bad.values()
    )
    cause = (
        "is not a score. List the value in `missing`, or give the column the role `ignore`. "
        "If the answers are words, list them in `answer_order`, or score them with `recode`"
    )
    remedies = [{"missing": list(holders)}] * are_stray
    raise roles.fault(column, int(bad[column].argmax()), cause, *remedies)


def _check_codes(roles: Roles, coded: dict[Column, records.Coded]) -> None:
    """A 9 beside 0 and 1 is seldom an answer, nor one that is far more frequent than 8."""
    scales = {
        column: np.array(texts, dtype=float)
        for column, (texts, _) in coded.items()
        if len(texts) <= strangers.MOST_CODES
    }
    answers = set(np.concatenate([[], *scales.values()]).tolist())
    codes = {answer for answer in answers if _NO_ANSWER.fullmatch(f"{answer:g}")}
    top = max(answers - codes, default=0)
    if -top in codes:  # The scale runs as far below 0 as above.
        codes = {code for code in codes if not -top <= code < 0}
    if not (suspects := codes - {*numbers_among(roles.options.not_missing)}):
        return
    times: Counter[float] = Counter()
    for column, scale in scales.items():
        times.update(dict(zip(scale.tolist(), np.bincount(coded[column][1] + 1)[1:], strict=True)))
    for code in sorted(suspects):
        holding = [c for c, own in scales.items() if code in own and _is_beyond(code, own, codes)]
        if holding and _is_off_scale(code, times):
            raise roles.doubt(
                f"{roles.show(holding)} holds {code:g}, apart from the other answers. If it "
                "means unanswered, list it in `missing`, and otherwise in `not_missing`. "
                "`recode` can merge answers.",
                holding,
                *({"missing": [f"{code:g}"]}, {"not_missing": [f"{code:g}"]}),
            )


def _is_beyond(code: float, scale: Floats, codes: set[float]) -> bool:
    others = np.abs(scale[~np.isin(scale, list(codes))])
    bound = strangers.MOST_CODES if code < 0 else min(code, strangers.MOST_CODES)
    return bool(len(others) and others.max() < bound)


def _is_off_scale(code: float, times: Counter[float]) -> bool:
    """Whether a gap or a valley parts it from the other answers. `times` is how often each is."""
    if not times[code - np.sign(code)]:
        return not (code == 8 and times[6])
    if code != 9 or times[10] or times[code] < _FEWEST_TO_COMPARE:
        return False
    below = [times[answer] for answer in range(1, 9)]
    return any(_VALLEY * below[k] < min(times[code], max(below[:k])) for k in range(1, len(below)))
