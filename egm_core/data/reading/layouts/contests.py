"""Lists of contests: two players on each line, and how they fared."""

import re
from itertools import combinations, pairwise

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import checks
from egm_core.data.forms import Contests
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, first_seen, identify
from egm_core.data.reading.layouts import outcomes, skipping, timing
from egm_core.data.reading.layouts.covariates import covariates_in, gaps_in
from egm_core.data.reading.layouts.list_roles import count_column
from egm_core.data.reading.layouts.listed_weights import weights_of_lines
from egm_core.data.reading.layouts.lists import check_labels
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError

Two = tuple[Column, Column]

_PAIRED = (
    *(("winner", "loser"), ("first", "second")),
    *(("first_score", "second_score"), ("first_wins", "second_wins")),
)
_RECORD = (("wins", "losses"), ("won", "lost"))
_WEIGHT = re.compile("weights?|times")
_MOST_TEXTS = 30
_SET_ROLES = (
    "Set the roles `winner` and `loser`; or `first` and `second`, with `outcome`, with "
    "`first_score` and `second_score`, or with `first_wins` and `second_wins`."
)
_UNPLAIN = f"{_SET_ROLES} If each line is a ranking, set `layout` to 'rankings'."


def _meet(first: Column, second: Column) -> bool:
    """Whether some player is in both columns."""
    return bool(set(first.coded[0]) & set(second.coded[0]) - {""})


def _named_pair(roles: Roles, sides: names.Sides, *stems: re.Pattern[str]) -> Two | None:
    """The only one with the first of these stems that any has."""
    free = roles.free
    found = [(a, b, stem) for a, b, stem in roles.pairs(sides) if a in free and b in free]
    for pattern in stems:
        matching = list(dict.fromkeys((a, b) for a, b, stem in found if pattern.fullmatch(stem)))
        if pattern is names.PLAYER:  # Beside columns of names, "home" and "away" hold scores.
            matching = [pair for pair in matching if pair[0].holds_text] or matching
        if matching:
            return matching[0] if len(matching) == 1 else None
    return None


def named_players(roles: Roles, sides: names.Sides) -> Two | None:
    """The two columns named for these sides, if they can hold the players."""
    pair = _named_pair(roles, sides, names.PLAYER, names.PLAYER_ID)
    # Beside a column of names, "W" and "L" hold the numbers of wins and losses.
    texts = [column for column in roles.free if column.holds_text]
    if (
        pair
        and not pair[0].holds_text
        and any(_meet(*columns) for columns in combinations(texts[:_MOST_TEXTS], 2))
    ):
        return None
    return pair if pair and pair[0].holds_text == pair[1].holds_text else None


def are_named(roles: Roles) -> bool:
    """Whether the header alone shows that these are contests."""
    if pair := named_players(roles, names.VERDICTS):
        plain = pair[0].holds_text or (len(roles.free) == 2 and len(pair[0].key) > 4)
        return plain and _meet(*pair) and not are_counted_pairs(roles)
    if not ((pair := named_players(roles, names.PLAYERS)) and pair[0].holds_text):
        return False
    if not _meet(*pair):
        return any(pair[0].name in column.coded[0] for column in roles.named(names.OUTCOME))
    return bool(
        roles.named(names.OUTCOME) or _named_pair(roles, names.PLAYERS, names.SCORE, names.WINS)
    )


def are_counted_pairs(roles: Roles) -> bool:
    """A long table of how often the row beat the column."""
    if roles["case_weight"] or roles["time"] or roles["neutral"]:
        return False
    count = count_column(roles) or next(iter(roles.named(names.AMOUNT)), None)
    others = [column for column in roles.free if column is not count]
    if not count and len(others) == 3 and not named_players(roles, names.VERDICTS):
        *others, last = others
        wins = (last.values > 2).any() and not (names.TIME.fullmatch(last.key) or last.holds_text)
        count = (
            last if wins and not names.OUTCOME.fullmatch(last.key) and identify(others) else None
        )
    return bool(count) and len(others) == 2 and not named_players(roles, names.PLAYERS)


def _settle(roles: Roles) -> None:
    """Give the roles of the players and of the result, where the options have not."""
    for pair in _PAIRED:
        if bool(roles[pair[0]]) != bool(roles[pair[1]]):
            raise UnreadableFileError(f"`{pair[0]}` and `{pair[1]}` go together. Set both.")
    told = [role for role in ("winner", "outcome", "first_score", "first_wins") if roles[role]]
    if count := count_column(roles):
        roles.assign("count", count)
    elif weights := [column for column in roles.named(_WEIGHT) if not column.holds_text]:
        name = roles.name_of(weights[0])
        raise roles.doubt(
            f"{roles.show(weights)} may say how often a line occurs. Give it the role `count`, or "
            "`case_weight` if it is a sampling weight, or `ignore`.",
            weights,
            *({"count": name}, {"case_weight": name}, {"ignore": roles.names_of(weights)}),
        )
    if not (roles["winner"] or roles["first"]):
        _settle_players(roles, told)
    if roles["first"] and not told:
        _settle_result(roles)
    if (roles["winner"] or roles["first_wins"]) and not roles["draws"]:
        roles.assign("draws", *roles.named(names.DRAWS)[:1])
    tied_twice = roles["draws"] and (roles["outcome"] or roles["first_score"])
    if len(told) > 1 or tied_twice or (roles["winner"] and roles["first"]):
        raise UnreadableFileError(f"The winner cannot be told in two ways. {_SET_ROLES}")


def _assign(roles: Roles, both: tuple[str, str], pair: Two | None) -> bool:
    for role, column in zip(both, pair or (), strict=False):
        roles.assign(role, column)
    return bool(pair)


def _settle_players(roles: Roles, told: list[str]) -> None:
    """By their names, or else by which two columns share labels. `told` are roles of results."""
    if not told and _assign(roles, ("winner", "loser"), named_players(roles, names.VERDICTS)):
        return
    if _assign(roles, ("first", "second"), named_players(roles, names.PLAYERS)):
        return
    free = roles.free
    named = roles.frame.named
    others = [column for column in free if not names.OUTCOME.fullmatch(column.key)]
    texts = [column for column in others if column.holds_text][:_MOST_TEXTS]
    pairs = [pair for pair in combinations(texts, 2) if _meet(*pair)]
    if len(free) in (2, 3) and len(others) > 1 and (not pairs or len(pairs) == len(free) == 3):
        pairs = [(others[0], others[1])] if len(texts) != 2 else [(texts[0], texts[1])]
    # Without a header the winner comes first. Under names that say nothing, that must be asked for.
    decided = not told and (
        len(free) == 2 or (not named and all(map(_is_date, set(free) - set(*pairs[:1]))))
    )
    if len(pairs) != 1 or (decided and named and not roles.options.layout):
        ways = [pairs[0], pairs[0][::-1]] if len(pairs) == 1 else []
        raise roles.doubt(
            f"It is not plain which of {roles.show(free, 20)} hold the players, and who won. "
            + _UNPLAIN,
            free,
            *({"winner": roles.name_of(a), "loser": roles.name_of(b)} for a, b in ways),
        )
    _assign(roles, ("winner", "loser") if decided else ("first", "second"), pairs[0])


def _is_date(column: Column) -> bool:
    return bool(re.match(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d\d", column.text(0)))


def _settle_result(roles: Roles) -> None:
    """Find what says who won: an outcome, two scores, or two numbers of wins."""
    sides = outcomes.sides_of(roles["first"][0], roles["second"][0])
    sides += [(one[0], other[0]) for one, other in sides]  # FTHG goes with HomeTeam.
    scores = _named_pair(roles, [*sides, ("for", "against"), ("f", "a")], names.SCORE)
    wins = _named_pair(roles, sides, names.WINS) or _named_pair(roles, _RECORD, re.compile(""))
    named = roles.named(names.CHOSEN) or roles.named(names.OUTCOME) or outcomes.flags(roles)
    left = [
        column
        for column in roles.free
        if not (names.TIME.fullmatch(column.key) or _is_date(column))
    ]
    if not (named or scores or wins):
        named = roles.named(names.SCORE) or [
            column for column in left if len(left) == 1 and outcomes.are_plain(roles, column)
        ]
    alone = len(named) == 1 and named[0] not in (wins or ())
    if alone and (not scores or outcomes.are_plain(roles, named[0])):
        roles.assign("outcome", named[0])
    elif not (
        _assign(roles, ("first_score", "second_score"), scores)
        or _assign(roles, ("first_wins", "second_wins"), wins)
    ):
        raise _no_result(roles, left)


def _no_result(roles: Roles, left: list[Column]) -> UnreadableFileError:
    """`left` are the columns that may tell it."""
    players = roles["first"] + roles["second"]
    first, second = roles.names_of(players)
    sides = {"first": first, "second": second}
    numeric = [column for column in left if not column.holds_text]
    remedies = []
    if len(numeric) > 1:
        alike = min(pairwise(numeric), key=lambda pair: abs(pair[0].distinct - pair[1].distinct))
        called = roles.names_of(alike)
        remedies += [sides | dict(zip(both, called, strict=True)) for both in _PAIRED[2:]]
    elif len(left) == 1:
        remedies.append(sides | {"outcome": roles.name_of(left[0])})
    elif not (left or roles.options.first):
        remedies += [{"winner": first, "loser": second}, {"winner": second, "loser": first}]
    message = f"It is not plain which of {roles.show(players)} won. {_UNPLAIN}"
    return roles.doubt(message, players + left, *remedies)


def _amounts(roles: Roles, columns: list[Column], blank: float = np.nan) -> Floats:
    values = roles.numbers(columns, blank=blank)
    for column, amounts in zip(columns, values, strict=True):
        if (bad := ~(amounts >= 0)).any():
            raise roles.fault(column, int(bad.argmax()), "is not a number of contests")
    return values


def _shares(roles: Roles) -> tuple[Floats, Floats, Floats]:
    """Each line's wins for either player, and its draws. NaN where it was not played."""
    draws: Floats = np.zeros(len(roles.frame.lines))
    if roles["draws"]:
        column = roles["draws"][0]
        draws = (
            outcomes.truths(roles, column) if column.holds_text else _amounts(roles, [column], 0)[0]
        )
    if roles["first_wins"]:
        columns = roles["first_wins"] + roles["second_wins"]
        wins = _amounts(roles, columns, 0 if roles.options.blank == "zero" else np.nan)
        return wins[0], wins[1], draws
    if roles["winner"]:
        if (bad := ~np.isin(draws, (0, 1))).any():
            raise roles.fault(roles["draws"][0], int(bad.argmax()), "must be 1 for a tie, or 0")
        return 1 - draws, 0 * draws, draws
    if roles["outcome"]:
        shares, chosen = outcomes.shares_in(roles, roles["outcome"][0])
        roles.chosen |= chosen
    else:
        scores = roles.numbers(columns := roles["first_score"] + roles["second_score"])
        if (half := np.isnan(scores).sum(axis=0) == 1).any():
            k = int(half.argmax())
            cause = "is no score, though the other player has one. Fill it in, or empty both"
            raise roles.fault(columns[int(np.isnan(scores[1, k]))], k, cause)
        shares = 0.5 + (scores[0] > scores[1]) / 2 - (scores[0] < scores[1]) / 2
        shares[np.isnan(scores[0])] = np.nan
    return shares, 1 - shares, draws


def _numbered_players(first: Column, second: Column) -> tuple[checks.Labels, Indices, Indices]:
    """In the order that they first appear. Also each line's two among them."""
    labels, among = checks.numbered(first.coded[0] + second.coded[0], ("table",))
    sides = np.split(among, [first.distinct])
    appearances = np.append(2 * first.first_lines, 2 * second.first_lines + 1)
    in_order = among[np.argsort(appearances)]
    in_order = in_order[first_seen(in_order)[0]]
    numbers = np.argsort(in_order).astype(np.int32)
    i, j = (numbers[own].take(c.coded[1]) for own, c in zip(sides, (first, second), strict=True))
    return tuple(labels[k] for k in in_order), i, j


def read_contests(roles: Roles) -> Table:
    timing.find_neutral(roles)
    _settle(roles)
    roles.skip(roles.free)
    first, second = roles["winner"] + roles["loser"] + roles["first"] + roles["second"]
    if roles["winner"]:
        unplayed = first.blanks & second.blanks
        roles.skip_lines(unplayed, "has neither a winner nor a loser")
    check_labels(roles, [[first], [second]])
    skipping.skip_self_pairs(roles, [first], [second])
    skipping.skip_incomplete(roles)
    won, lost, drawn = _shares(roles)
    if (unplayed := np.isnan(won)).any():
        roles.skip_lines(unplayed, "has no result", "contests_unplayed")
        won = won[~unplayed]
        lost = lost[~unplayed]
        drawn = drawn[~unplayed]
    frequencies = _amounts(roles, roles["count"])[0] if roles["count"] else np.ones(len(won))
    players, i, j = _numbered_players(first, second)
    if (i == j).any() and (alone := (i == j) & (frequencies * (won + lost + drawn) > 0)).any():
        cause = "is also the other player. Correct the line, or set `skip_self_pairs`"
        raise roles.fault(second, int(alone.argmax()), cause, {"skip_self_pairs": True})
    covariates = covariates_in(roles, roles["covariates"]) if roles["covariates"] else None
    if covariates and (gaps := np.argwhere(np.isnan(covariates[1]))).size:
        line = int(gaps[0, 0])
        raise roles.doubt(
            f"{roles.frame.place(line)} lacks the covariate {covariates[0][gaps[0, 1]]!r}. Fill "
            "it in, or set `skip_incomplete` to leave such lines out.",
            [column for column in roles["covariates"] if gaps_in(roles, column)[line]],
            {"skip_incomplete": True},
            line=line,
        )
    weights = weights_of_lines(roles)
    times = timing.times_of_lines(roles)
    neutral = timing.neutral_of_lines(roles)
    if roles["outcome"] or roles["first_score"]:
        return Contests(
            players, i, j, won, frequencies, covariates, weights, times, neutral
        ).table()
    kinds, lines = np.nonzero(amounts := np.array([won, lost, drawn]) * frequencies)
    return Contests(
        players,
        i[lines],
        j[lines],
        shares=np.array([1, 0, 0.5])[kinds],
        frequencies=amounts[kinds, lines],
        covariates=covariates and covariates._replace(values=covariates.values[lines]),
        case_weights=None if weights is None else weights[lines],
        times=times and times.only(lines),
        neutral=None if neutral is None else neutral[lines],
    ).table()
