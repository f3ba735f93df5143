"""A ranking on each line, from best to worst. A short one ends in blanks.

Or a column for each item, which holds its ranks.
"""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from egm_core.data.forms import from_rankings
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts import row_labels, skipping
from egm_core.data.reading.layouts.covariates import gaps_in
from egm_core.data.reading.layouts.list_roles import count_column
from egm_core.data.reading.layouts.listed_weights import weights_of_lines
from egm_core.data.reading.layouts.roles import Roles, holding
from egm_core.data.reading.layouts.timing import times_of_lines
from egm_core.data.reading.words import BLANK, MISSING, NUMBER
from egm_core.data.table import Table

Ranking = tuple[list[str], list[str]]  # Items from best to worst, and those that share last place.

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_PLACE = re.compile(
    rf"(?:rank|place|choice|position)(\d+)|(\d+)(?:st|nd|rd|th)\D*|({'|'.join(_ORDINALS)})"
    "(?:choice|place|preference|pick)?"
)
_FEWEST_PLACES = 3
_SAMPLED_LINES = 1_000  # Enough to tell which columns share their values.
_SHORTEST_CODE = 4  # Digits. Counts of rankings are seldom all so large.
_SURE = 1e-3  # A column that is less likely than this to look as it does is no place.
_LIKELY = 0.3  # And one that is likelier than this is one.
_LEAST_EXCLUSIVE = 0.25  # The best and the worst items keep to their places more than others do.
_NEARLY_ALL = 0.9
_PEERS = 0.05  # The odds that those who rank are items too, as pupils are who rank each other.
_REMEDY = (
    "If each column holds an item's ranks, name it for that item. If the columns hold items from "
    "best to worst, name them 1st, 2nd, 3rd and so on."
)


def _samples(columns: list[Column]) -> dict[Column, list[str]]:
    """Each one's values on lines from all over the file, with "" for none."""
    lines = len(columns[0].cells) if columns else 0
    sampled = np.arange(0, lines, lines // _SAMPLED_LINES + 1)
    return {
        column: [
            column.text(line) if kind >= NUMBER else ""
            for line, kind in zip(sampled.tolist(), column.kinds(sampled), strict=True)
        ]
        for column in columns
    }


def _recurrence(samples: dict[Column, list[str]]) -> dict[Column, float]:
    """The share of each one's values that are in another column too. NaN if it has none."""
    holders = Counter(value for own in samples.values() for value in set(own))
    shares = {}
    for column, own in samples.items():
        values = list(filter(None, own))
        shares[column] = sum(holders[v] > 1 for v in values) / len(values) if values else np.nan
    return shares


def are_listed(roles: Roles) -> bool:
    """Whether three or more columns are named as places, or share values but not within a line."""
    if len(roles.named(_PLACE)) >= _FEWEST_PLACES:
        return True
    samples = _samples([column for column in roles.free if column.holds_text])
    shared = [samples[c] for c, share in _recurrence(samples).items() if share > 0.5]
    lines = [list(filter(None, line)) for line in zip(*shared, strict=True)]
    repeats = sum(len(set(line)) < len(line) for line in lines)
    scores = [c for c in roles.free if not (c.holds_text or c.is_unique or c.is_constant)]
    sides = (*names.VERDICTS, *names.HOME[:-1], ("white", "black"))
    is_contest = len(scores) > 1 or roles.named(names.OUTCOME) or roles.pairs(sides)
    return len(shared) >= _FEWEST_PLACES and 10 * repeats <= len(lines) and not is_contest


def read_rankings(roles: Roles) -> Table:
    if covariates := roles["covariates"]:
        message = "Rankings take no covariates. Give that column the role `ignore`."
        raise roles.doubt(message, covariates)
    if count := count_column(roles):
        roles.assign("count", count)
    _set_others_aside(roles)
    skipping.skip_incomplete(roles)
    places = roles.free
    hold_ranks = _hold_ranks(roles, places)
    if hold_ranks:
        lines = _by_ranks(roles, places)
    else:
        lines = _by_places(roles, sorted(places, key=_place_numbers(places).__getitem__))
    if roles.options.unranked == "last":
        ranked = (item for best, _ in lines for item in best)
        items = [column.name for column in places] if hold_ranks else list(dict.fromkeys(ranked))
        lines = [(best, [item for item in items if item not in best]) for best, _ in lines]
    _check_lines(roles, places, lines)
    return from_rankings(
        [best for best, _ in lines],
        roles.numbers(roles["count"])[0] if roles["count"] else None,
        case_weights=weights_of_lines(roles),
        times=times_of_lines(roles),
        last=[last for _, last in lines],
    )


def _check_lines(roles: Roles, places: list[Column], lines: list[Ranking]) -> None:
    for k, (best, last) in enumerate(lines):
        if len(set(best)) < len(best):
            _check_for_repeating_column(roles, places)
            twice = [item for item, times in Counter(best).items() if times > 1]
            raise roles.doubt(
                f"{roles.frame.place(k)} has an item twice: {twice[0][:100]!r}. Write each item "
                "once, from best to worst, or list it in `missing` if it stands for none.",
                places,
                line=k,
            )
        if not best or len(best) + len(last) < 2:
            raise roles.doubt(
                f"{roles.frame.place(k)} has under two items. Correct it, or set `unranked` to "
                "'last' if the items that a line leaves out come below the others.",
                places,
                *[{"unranked": "last"}] * bool(best and not roles.options.unranked),
                line=k,
            )


def _check_for_repeating_column(roles: Roles, places: list[Column]) -> None:
    """One that repeats an item on nearly every line is another question, such as the one bought."""
    samples = _samples(places)
    lines = [Counter(filter(None, line)) for line in zip(*samples.values(), strict=True)]
    repeating = []
    for column in reversed(places):
        own = samples[column]
        repeats = [item for line, item in zip(lines, own, strict=True) if line[item] > 1]
        # If it is always the same item, that may be a word for none.
        if len(repeats) > _NEARLY_ALL * sum(map(bool, own)) and len(set(repeats)) > 1:
            repeating.append(column)
    if repeating:
        raise roles.doubt(
            f"The items in {roles.show(repeating)} are in another column of their lines too. "
            "Give a column that is no part of the rankings the role `ignore`.",
            repeating,
            *[{"ignore": [name]} for name in roles.names_of(repeating)],
        )


def _set_others_aside(roles: Roles) -> None:
    """A column whose values all differ, or never recur in its neighbours, is no place."""
    free = roles.free
    if len(free) < _FEWEST_PLACES:
        return
    samples = _samples(free)
    shares = _recurrence(samples)
    named = roles.named(_PLACE)
    are_named = len(named) >= _FEWEST_PLACES
    naming: list[Column] = []
    doubted: list[Column] = []
    unlikely: list[Column] = []
    for column in [column for column in free if not (are_named and column in named)]:
        chance = _chance_of_place(column, samples, shares)
        may_be_rankers = column is free[0] and column.is_unique and len(column.cells) > 2
        if chance < _SURE or (are_named and not shares[column] > 0.5):
            (naming if _may_label(column) else doubted).append(column)
        elif are_named:
            doubted += [column] * (not _is_further_place(column, named, samples))
        elif chance < _LIKELY or (may_be_rankers and not shares[column]):
            unlikely.append(column)
    if roles.options.row_labels is False and not are_named:
        return
    unique = [column for column in naming if column.is_unique]
    if not roles["id"]:
        doubted += [column for column in unlikely if not (unique and shares[column])]
    # Those that repeat may say who won a contest, or be the last place of short rankings.
    is_plain = roles.options.layout and len(free) - len(naming) >= _FEWEST_PLACES
    repeating = [column for column in naming if not (column.is_unique or are_named)]
    doubted += [c for c in repeating if not is_plain or _looks_like_others(c, samples)]
    if doubted:
        _refuse_doubted(roles, doubted, unique)
    if unique and not (roles["id"] or roles.options.row_labels is False):
        roles.assign("id", unique[0])
    roles.skip([column for column in naming if column in roles.free])


def _may_label(column: Column) -> bool:
    """Other numbers may be counts or weights. Ids run evenly, or are long and of one length."""
    if column.holds_text or column.is_constant or names.TIME.fullmatch(column.key):
        return True
    if not (column.is_unique and row_labels.is_whole(column)):
        return False
    lengths = set(map(len, column.coded[0]))
    is_code = len(lengths) == 1 and min(lengths) >= _SHORTEST_CODE
    return is_code or row_labels.numbers_the_lines(column) or row_labels.evenly_spaced(column)


def _is_further_place(
    column: Column, named: list[Column], samples: dict[Column, list[str]]
) -> bool:
    """Whether it follows the columns that are named as places, and has items that they lack."""
    order = list(samples)
    lines = zip(samples[column], *(samples[place] for place in named), strict=True)
    is_new = not any(item and item in earlier for item, *earlier in lines)
    return column.holds_text and order.index(column) > order.index(named[-1]) and is_new


def _forms_of(values: Iterable[str]) -> set[str]:
    """p7 and p12 have the same."""
    return {re.sub(r"\d+", "0", value) for value in set(values) if value}


def _looks_like_others(column: Column, samples: dict[Column, list[str]]) -> bool:
    others = (value for other, own in samples.items() if other is not column for value in own)
    return not _forms_of(samples[column]).isdisjoint(_forms_of(others))


def _chance_of_place(
    column: Column, samples: dict[Column, list[str]], shares: dict[Column, float]
) -> float:
    """That a place would have values that all differ, or that are in no other column."""
    values = list(filter(None, samples[column]))
    others = [other for other in samples if other is not column and any(samples[other])]
    is_unique = len(set(values)) == len(samples[column])
    is_serial = len(values) > len(samples) and row_labels.evenly_spaced(column)
    if is_unique and (is_serial or names.ID.fullmatch(column.name)):
        return 0.0
    if not (values and others):
        return 1.0
    is_numbered = is_unique and len(_forms_of(values)) == 1 < len(values)
    if is_numbered and not _looks_like_others(column, samples):
        return 0.0
    sharing = [other for other in others if shares[other] > 0]
    is_unlike = sharing and all(other.holds_text != column.holds_text for other in sharing)
    n_fractions = np.count_nonzero(np.modf(2 * column.values)[0] > 0)
    if (is_unlike and not shares[column]) or 2 * n_fractions > len(column.cells):
        return 0.0
    chance = 1.0
    if is_unique:
        times = [Counter(filter(None, samples[other])).values() for other in others]
        chance = np.exp(-np.median([sum(n * (n - 1) / 2 for n in own) for own in times]))
    if shares[column] >= 0.5:
        return float(chance / _PEERS)
    if len(set(values)) == 1:  # An item may always come first, if the others keep their places too.
        kept = np.mean([max(Counter(samples[other]).values()) for other in others]) / len(values)
        return max(_SURE, float(kept ** ((len(values) - 1) / 2) / _PEERS))
    # One item may well be always first or last, so its lines count as one.
    apart = len(values) * (1 - 2 * shares[column]) - max(Counter(values).values()) + 1
    exclusive = max(_LEAST_EXCLUSIVE, 1 - np.mean([shares[other] for other in others]))
    return float(chance * exclusive ** max(apart, 0))


def _refuse_doubted(roles: Roles, doubted: list[Column], unique: list[Column]) -> None:
    """`unique` are columns that plainly name the lines."""
    called = roles.names_of(doubted)
    remedies: list[dict[str, object]] = [{"ignore": called}]
    advice = "Give it the role `ignore`"
    if len(doubted) == 1 and not (doubted[0].holds_text or doubted[0].is_constant):
        role = "count" if row_labels.is_whole(doubted[0]) else "case_weight"
        remedies.insert(0, {role: called[0]})
    if not all(column.holds_text for column in doubted):
        advice = "Give it the role `count`, `case_weight` or `ignore`"
    if len(roles.named(_PLACE)) >= _FEWEST_PLACES:
        advice += ". If it is a place, name it as the others are"
    else:
        remedies.append({"id": roles.names_of(unique[:1])} if unique else {"row_labels": False})
        first = roles.free[0]
        if first in doubted and first.holds_text and first.is_unique and not unique:
            remedies.insert(0, {"id": [roles.name_of(first)]})
        advice += ". If it is a place, name the lines' labels in `id`, or set `row_labels` to false"
    raise roles.doubt(
        f"{roles.show(doubted, 30)} may be no part of the rankings. {advice}. If these are "
        "contests, set `layout`.",
        doubted,
        *remedies,
    )


def _place_numbers(columns: list[Column]) -> dict[Column, int]:
    """As the headers number them, or else as they stand."""
    numbers = []
    for column in columns:
        ordinal = next((k for k, word in enumerate(_ORDINALS, 1) if word in column.key), None)
        digits = re.findall(r"\d{1,9}", column.name)
        numbers.append(int(digits[-1]) if digits else ordinal or 0)
    if sorted(numbers) != list(range(1, len(columns) + 1)):
        numbers = list(range(len(columns)))
    return dict(zip(columns, numbers, strict=True))


def _by_places(roles: Roles, columns: list[Column]) -> list[Ranking]:
    """R fills out a short ranking with NA. Where an item follows that, it is an item too."""
    kinds = np.array([column.kinds() for column in columns])
    is_filler = not ((kinds[:-1] == MISSING) & (kinds[1:] >= NUMBER)).any()
    texts = []
    for column, own in zip(columns, kinds, strict=True):
        gaps = (own == BLANK) | holding(column, roles.options.missing)
        labels, which = column.coded
        gaps = gaps_in(roles, column) if is_filler else gaps
        texts.append(np.where(gaps, "", np.array(labels, dtype=object)[which]))
    return [([item for item in line if item], []) for line in zip(*texts, strict=True)]


def _hold_ranks(roles: Roles, columns: list[Column]) -> bool:
    """Numbers may be ranks or items, and only the header or their size can tell."""
    numeric = [
        column for column in columns if not column.holds_text and (column.kinds() == NUMBER).any()
    ]
    if len(numeric) < 2 or all(_PLACE.fullmatch(column.key) for column in columns):
        return False
    if texts := [column for column in columns if column.holds_text]:
        raise roles.doubt(
            f"{roles.show(texts)} holds text beside columns of numbers. If it is no part of the "
            f"rankings, give it the role `ignore`. {_REMEDY}",
            texts,
            {"ignore": roles.names_of(texts)},
        )
    if roles.frame.named and len({re.sub(r"\d", "", column.key) for column in columns}) > 1:
        return True
    if max(np.nanmax(column.values) for column in numeric) > len(columns):
        return False
    raise roles.doubt(
        f"It is not plain whether the numbers in {roles.show(columns)} are ranks or items. "
        + _REMEDY,
        columns,
    )


def _by_ranks(roles: Roles, columns: list[Column]) -> list[Ranking]:
    """An item with no rank took no part. Those that share the worst come below all the others."""
    ranks = roles.numbers(columns).T
    order = np.argsort(ranks, axis=1)
    ordered = np.sort(ranks, axis=1)
    given = ~np.isnan(ordered)
    is_last = ordered == np.fmax.reduce(ordered, axis=1)[:, None]
    is_last &= (is_last.sum(axis=1) > 1)[:, None] & (ordered <= len(columns))
    is_placed = given & ~is_last
    if (bad := (is_placed & (ordered != np.arange(1, len(columns) + 1))).any(axis=1)).any():
        line = int(bad.argmax())
        codes = np.unique(ranks[(ranks < 1) | (ranks > len(columns))])
        remedies = [{"missing": [f"{code:g}"]} for code in codes if len(codes) == 1]
        remedies += [{"where": [f"{roles.name_of(c)}!={c.text(line)}"]} for c in roles["id"][:1]]
        raise roles.doubt(
            f"{roles.frame.place(line)} does not hold the ranks 1, 2, 3 and so on, once each but "
            "for a shared last place. Correct it, and leave an item with no rank blank, or list "
            f"its code in `missing`. `where` can leave the line out. {_REMEDY}",
            columns,
            *remedies,
            line=line,
        )
    roles.note("numbers_as_ranks", "Each column was read as an item's ranks, with 1 the best.")
    items = np.array([column.name for column in columns], dtype=object)[order]
    return [
        (own[placed].tolist(), own[last].tolist())
        for own, placed, last in zip(items, is_placed, is_last, strict=True)
    ]
