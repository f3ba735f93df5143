"""What a column of outcomes says about who won."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, sums
from egm_core.data.checks import positions
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, key_of
from egm_core.data.reading.layouts.covariates import gaps_in
from egm_core.data.reading.layouts.roles import Roles, holding
from egm_core.data.reading.schema import listed
from egm_core.data.reading.words import values_of
from egm_core.schema.errors import UnreadableFileError, quoted

Vocabulary = Callable[[str], float | None]  # The first player's share, if the value is one of its.

_MEANINGS = {"first_won": 1.0, "second_won": 0.0, "tie": 0.5}
_TIE = re.compile(
    r"(tie|draw)[dn]?(both(bad|good)|game|match)?|both(are)?(bad|good)?|neither|equal|same"
    r"|nopreference|remis|unentschieden|nul|empate|[dtx]"
)
_UNPLAYED = re.compile(r"\*|-+|no result|abandoned|postponed|cancell?ed|not played|tbd", re.I)
_YES = re.compile(r"w|win|won|wins|victory|true|t|yes|y")
_NO = re.compile(r"l|loss|lost|lose|loses|defeat|false|f|no|n")
_POINTS = r"(1/2|½|\d{1,9}(?:[.,]5)?)"
_SCORE = re.compile(rf"{_POINTS} ?[-:\u2013\u2212] ?{_POINTS}")
_SIDE = "(?:model|player|team|option|item|response|p)?(?:{})(?:team)?(?:wins?|won|(?:is)?better)?"
_MOST_REPORTED = 20  # More values are scores or shares, and are not listed in the reading.
_SET_VALUES = "Set `first_won`, `second_won` and `tie` to the values that mean those"


def sides_of(first: Column, second: Column) -> list[tuple[str, str]]:
    """The words that tell the two players' columns apart, and others that mean the same."""
    both = (*names.PLAYERS, *((other, one) for one, other in names.PLAYERS))
    found = [pair.sides for pair in names.pairs([first.key, second.key], both) if not pair.first]
    for group in (names.ORDERED, names.HOME):
        for way in (group, tuple((other, one) for one, other in group)):
            found += way if set(found) & set(way) else ()
    return list(dict.fromkeys(found))


def _players(roles: Roles) -> tuple[Column, Column]:
    return roles["first"][0], roles["second"][0]


def _side_patterns(roles: Roles, *, digits: bool) -> list[re.Pattern[str]]:
    """For the first player and the second, the words that say that this one won."""
    players = _players(roles)
    sides = [side for side in sides_of(*players) if digits or not side[0].isdecimal()]
    # Under "player" and "opponent", or "one" and "two", an initial could be anything.
    initials = [(a[0], b[0]) for a, b in sides if {a, b} & {"white", "left"}]
    words = ([side[k] for side in sides + initials] for k in (0, 1))
    return [
        re.compile(
            _SIDE.format(
                "|".join([re.escape(column.key) if roles.frame.named else "$.", *side_words])
            )
        )
        for column, side_words in zip(players, words, strict=True)
    ]


def flags(roles: Roles) -> list[Column]:
    """Columns such as home_win, which say whether one of the two won."""
    patterns = _side_patterns(roles, digits=True)
    named = [column for column in roles.free if re.search("(wins?|won)$", column.key)]
    return [
        column for column in named if any(pattern.fullmatch(column.key) for pattern in patterns)
    ]


def truths(roles: Roles, column: Column) -> Floats:
    """1 for yes, and 0 for no or a blank."""
    labels, which = column.coded
    values = np.array([_yes_or_no(label) if label else 0 for label in labels], dtype=float)[which]
    if np.isnan(values).any():
        raise roles.fault(column, int(np.isnan(values).argmax()), "is neither true nor false")
    return values


def _yes_or_no(value: str) -> float | None:
    key = key_of(value)
    return 1.0 if _YES.fullmatch(key) else 0.0 if _NO.fullmatch(key) else None


def _share(value: str) -> float | None:
    """A number from 0 to 1, with either decimal mark."""
    return next(
        (
            number
            for number in values_of("0.5" if value in ("½", "1/2") else value)
            if 0 <= number <= 1
        ),
        None,
    )


def _flipped(vocabulary: Vocabulary, value: str) -> float | None:
    return None if (share := vocabulary(value)) is None else 1 - share


def _score(value: str) -> float | None:
    """The first player's share, from a score such as 2-1."""
    if not (found := _SCORE.fullmatch(value)):
        return None
    one, other = (
        0.5 if points in ("1/2", "½") else float(points.replace(",", "."))
        for points in found.groups()
    )
    return 0.5 + ((one > other) - (one < other)) / 2


def _vocabularies(roles: Roles, outcome: Column) -> Iterator[Vocabulary]:
    """A column is read in one of them: L is the left player in one, and a loss in another."""
    names_winner = bool(names.CHOSEN.fullmatch(outcome.key))
    first, second = _side_patterns(roles, digits=names_winner)
    if set(outcome.coded[0]) - {""} == {"1", "X", "2"}:  # As on a betting slip.
        yield {"1": 1.0, "2": 0.0}.get

    def side(value: str) -> float | None:
        key = key_of(value.removesuffix(".0"))
        return 1.0 if first.fullmatch(key) else 0.0 if second.fullmatch(key) else None

    if side(outcome.name) is not None:  # Such as away_win.
        flip = side(outcome.name) == 0
        yield from (
            partial(_flipped, vocabulary) if flip else vocabulary
            for vocabulary in (_yes_or_no, _share)
        )
        return
    yield side
    # These speak of the first player. Who that is, is in doubt if the visitor is listed first.
    players = _players(roles)
    order = [roles.frame.columns.index(column) for column in players]
    if roles.options.first or order[0] < order[1] or not set(sides_of(*players)) & set(names.HOME):
        yield _score
        if not names_winner:  # A winner of 0 may be the first of two that are counted from 0.
            yield from (_share, _yes_or_no)


def _by_name(roles: Roles, outcome: Column, is_open: Mask, is_unknown: Mask) -> Floats | None:
    """1 or 0 on the lines where it names a player. None unless most of its unknown values do.

    The masks are of its labels: those that no option explains, and of these all but the ties.
    """
    labels, which = outcome.coded
    players = _players(roles)
    named = [np.where(is_open, positions(labels, column.coded[0]), -1) for column in players]
    if np.max(named) < 0 or roles.options.first_won or roles.options.second_won:
        return None
    first, second = (own[which] == c.coded[1] for own, c in zip(named, players, strict=True))
    unknown = is_unknown[which]
    if 2 * (first | second).sum() <= unknown.sum():
        return None
    if (strangers := unknown & ~(first | second)).any():
        cause = f"is neither of the players. Correct it. {_SET_VALUES}, if it is not a name"
        raise roles.fault(outcome, int(strangers.argmax()), cause)
    return np.where(first, 1, np.where(second, 0, np.nan))


def shares_in(roles: Roles, outcome: Column) -> tuple[Floats, dict[str, Any]]:
    """The first player's share of each win, NaN if unplayed, and the values that were so read."""
    options = roles.options
    labels, which = outcome.coded
    values = outcome.each_once()
    meanings = np.full(len(labels), np.nan)  # Each label's share.
    for option, share in _MEANINGS.items():
        meanings[holding(values, listed(getattr(options, option)))] = share
    unplayed = gaps_in(roles, values) | values.matches(_UNPLAYED)
    is_open = np.isnan(meanings) & ~unplayed
    keys = list(map(key_of, labels))
    is_tie = np.array([bool(_TIE.fullmatch(key)) for key in keys]) & ({*keys} - {""} != {"t", "f"})
    meanings[is_open & is_tie] = 0.5
    is_unknown = is_open & ~is_tie
    named = _by_name(roles, outcome, is_open, is_unknown)
    by_name = named is not None
    if is_unknown.any() and not by_name:
        meanings[is_unknown] = _decoded(roles, outcome, np.flatnonzero(is_unknown))
    shares = meanings.take(which)
    if named is not None:
        shares = np.where(np.isnan(named), shares, named)
    names_winner = by_name or names.CHOSEN.fullmatch(outcome.key)
    is_empty = values.blanks & np.isnan(meanings)
    if names_winner and is_empty.any() and not (0.5 in shares or options.blank == "missing"):
        cause = "may be a tie or a contest that was not played. Set `tie` to an empty text"
        cause += ", or `blank` to 'missing'"
        line = int(outcome.blanks.argmax())
        raise roles.fault(outcome, line, cause, {"blank": "missing"}, {"tie": [""]})
    read = {
        option: list(compress(labels, meanings == share))
        for option, share in _MEANINGS.items()
        if option == "tie" or not by_name
    }
    return shares, read if len(labels) <= _MOST_REPORTED or by_name else {}


def _decoded(roles: Roles, outcome: Column, used: Indices) -> Floats:
    """The shares for these of the column's labels."""
    options = roles.options
    labels, which = outcome.coded
    values = [labels[k] for k in used]
    if options.first_won or options.second_won:
        if len(values) == 1 and not (options.first_won and options.second_won):
            return np.array([0.0 if options.first_won else 1.0])
        line = int((which == used[0]).argmax())
        raise roles.fault(outcome, line, f"is not a known outcome. {_SET_VALUES}")
    readings = [
        np.array([*map(vocabulary, values)], dtype=float)
        for vocabulary in _vocabularies(roles, outcome)
    ]
    times = sums(which, None, len(labels))[used]
    shares = min(readings, key=lambda reading: float(times @ np.isnan(reading)))
    if np.isnan(shares).any():
        k = int((which == used[np.isnan(shares)][0]).argmax())
        held = quoted([value[:40] for value in values])
        ways = [sorted(values), sorted(values)[::-1]] if len(values) == 2 else []
        raise roles.doubt(
            f"The outcome {roles.show([outcome])} holds {held}, "
            f"and it is not plain what {outcome.text(k)[:40]!r} on "
            f"{roles.frame.place(k).lower()} means. {_SET_VALUES}.",
            [outcome],
            *({"first_won": [first], "second_won": [second]} for first, second in ways),
            line=k,
        )
    return shares


def are_plain(roles: Roles, outcome: Column) -> bool:
    """Whether the column can be read as outcomes."""
    try:
        shares_in(roles, outcome)
    except UnreadableFileError:
        return False
    return True
