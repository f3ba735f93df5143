"""PrefLib's rankings: soc, soi, toc and toi, as written since 2022 and before."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from egm_core.data import checks
from egm_core.data.reading.formats.naming import told_apart
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.formats.text import Text
from egm_core.data.reading.frame import Column, check_fields
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.words import tidy
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError
from egm_core.schema.wording import counted

_SAMPLE_CHARACTERS = 100_000
_MARK = re.compile(r"^# *(NUMBER ALTERNATIVES|ALTERNATIVE NAME \d+) *:", re.M)
_FACT = re.compile(r"# *([A-Z][A-Z ]*?) *(\d{1,9})? *:(.*)")
_OLD_START = re.compile(r"\s*(\d{1,6}) *\n *[01] *,")
_OLD_NAME = re.compile(r" *(\d{1,9}) *,(.*)")
_OLD_TOTALS = re.compile(r" *\d+ *, *(\d{1,15}) *, *\d+ *")
_ITEM = r"\d{1,9}+"
_PLACE = rf"(?:{_ITEM}|\{{(?:{_ITEM}(?:,{_ITEM})*+)?\}})"
_ORDER = re.compile(rf"(\d{{1,15}})[:,]((?:{_PLACE}(?:,{_PLACE})*+)?),?")
_TIE_OR_ITEM = re.compile(r"\{[\d,]+\}|\d+")
_KINDS = ("soc", "soi", "toc", "toi")


class _Header(NamedTuple):
    items: dict[int, str]  # Their names, by their numbers.
    n_voters: int | None


class _Order(NamedTuple):
    line: int
    n_voters: int
    places: list[list[int]]  # From the best. Several items in one are tied.


def is_preflib(text: str) -> bool:
    start = text[:_SAMPLE_CHARACTERS]
    if not (old := _OLD_START.match(start)):
        return start.lstrip().startswith("#") and bool(_MARK.search(start))
    # The number of items, a line for each, and then a line of three totals.
    n_items = int(old[1])
    following = text[old.end(1) :].split("\n", n_items + 2)[1 : n_items + 2]
    return len(following) > n_items > 1 and bool(_OLD_TOTALS.fullmatch(following[-1]))


def read_preflib(decoded: Text, options: ReadOptions) -> StatedFrame:
    """A line for each order, with its number of voters."""
    text = decoded.text
    check_fields(text.count(",") + 2 * text.count("\n"))
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if _OLD_START.match(text):
        n_items = int(lines[0][1])
        header = _old_header(lines[1 : n_items + 2])
        body = lines[n_items + 2 :]
    else:
        header = _header([line.strip() for _, line in lines if line.lstrip().startswith("#")])
        body = [(number, line) for number, line in lines if not line.lstrip().startswith("#")]
    orders = [_order(number, line, header) for number, line in body]
    if options.unranked == "last":
        check_fields(len(orders) * len(header.items))
        orders = [_with_the_rest(order, header) for order in orders]
    n_voters = sum(order.n_voters for order in orders)
    if header.n_voters not in (None, n_voters):
        raise UnreadableFileError(
            f"The PrefLib file declares {header.n_voters:,} voters, but its lines have "
            f"{n_voters:,}. It may be cut short: fetch it again, or correct that number."
        )
    kept = [order for order in orders if len(order.places) > 1]
    if not kept:
        raise UnreadableFileError("No line of the PrefLib file ranks one item above another.")
    has_ties = any(len(order.places[-1]) > 1 for order in kept)
    columns = _ranks(kept, header) if has_ties else _places(kept, header)
    counts = Column("count", np.array([order.n_voters for order in kept]))
    source: dict[str, Any] = {"format": "preflib", "encoding": decoded.encoding}
    return StatedFrame(
        [counts, *columns],
        np.array([order.line for order in kept]),
        source,
        decoded.notes + _notes(orders, kept, header),
        defaults={"layout": "rankings", "count": "#1" if has_ties else counts.name},
    )


def _header(comments: Sequence[str]) -> _Header:
    facts = [found.groups() for found in map(_FACT.fullmatch, comments) if found]
    about = {name: value.strip() for name, number, value in facts if not number}
    if (kind := about.get("DATA TYPE", _KINDS[0]).lower()) not in _KINDS:
        raise UnreadableFileError(
            f"This PrefLib file is of the type {kind[:20]!r}, which holds no rankings. Give one of "
            "the type soc, soi, toc or toi."
        )
    items = {int(k): name for key, k, name in facts if key == "ALTERNATIVE NAME" and k}
    n_voters = about.get("NUMBER VOTERS", "")
    is_stated = n_voters.isdecimal() and len(n_voters) < 20
    return _Header(_distinct(items), int(n_voters) if is_stated else None)


def _old_header(lines: Sequence[tuple[int, str]]) -> _Header:
    items = {}
    for number, line in lines[:-1]:
        if not (found := _OLD_NAME.fullmatch(line)):
            raise UnreadableFileError(
                f"Line {number} of the PrefLib file should hold an item's number and its name."
            )
        items[int(found[1])] = found[2]
    totals = _OLD_TOTALS.fullmatch(lines[-1][1])
    return _Header(_distinct(items), int(totals[1]) if totals else None)


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """An item with no name has its number, and those that share one have theirs after it."""
    labels = told_apart(list(map(tidy, names.values())), list(map(str, names)))
    return dict(zip(names, labels, strict=True))


def _order(number: int, line: str, header: _Header) -> _Order:
    if not (found := _ORDER.fullmatch(re.sub(r"\s*([:,{}])\s*", r"\1", " ".join(line.split())))):
        raise UnreadableFileError(
            f"Line {number} of the PrefLib file is not a count and items' numbers, as in "
            "'12: 3,1,2'. Correct it."
        )
    texts = _TIE_OR_ITEM.findall(found[2])
    places = [list(map(int, text.strip("{}").split(","))) for text in texts]
    items = [item for place in places for item in place]
    if header.items and (unknown := set(items) - header.items.keys()):
        raise UnreadableFileError(
            f"Line {number} of the PrefLib file has the item {min(unknown)}, which its header "
            "does not name. Correct it."
        )
    if len(set(items)) < len(items):
        raise UnreadableFileError(f"Line {number} of the PrefLib file has an item twice.")
    _check_ties(number, places)
    return _Order(number, int(found[1]), places)


def _with_the_rest(order: _Order, header: _Header) -> _Order:
    """The items that it leaves out share a last place, and a tie just above is refused."""
    rest = header.items.keys() - {item for place in order.places for item in place}
    places = [*order.places, sorted(rest)] if rest else order.places
    _check_ties(order.line, places)
    return order._replace(places=places)


def _check_ties(line: int, places: Sequence[Sequence[int]]) -> None:
    if any(len(place) > 1 for place in places[:-1]):
        raise UnreadableFileError(
            f"Line {line} of the PrefLib file has a tie above its last place, and only the last "
            "may be shared. Give the soc or soi file of these data, or break the tie."
        )


def _names(orders: Sequence[_Order], header: _Header) -> dict[int, str]:
    """Of the items that are ranked, by their numbers."""
    ranked = sorted({item for order in orders for place in order.places for item in place})
    checks.check_size(len(orders), len(ranked), 0)
    return {item: header.items.get(item, str(item)) for item in ranked}


def _places(orders: Sequence[_Order], header: _Header) -> list[Column]:
    """A column for each place, which holds items."""
    names = _names(orders, header)
    position = {item: k for k, item in enumerate(names)}
    longest = max(len(order.places) for order in orders)
    check_fields(longest * len(orders))
    codes = np.full((longest, len(orders)), -1, dtype=np.int32)
    for k, order in enumerate(orders):
        codes[: len(order.places), k] = [position[item] for (item,) in order.places]
    every = Column.of("", list(names.values()), codes)
    return [
        replace(every, name=f"place {k}", cells=cells) for k, cells in enumerate(every.cells, 1)
    ]


def _ranks(orders: Sequence[_Order], header: _Header) -> list[Column]:
    """A column for each item, which holds its ranks, so that some can be equal."""
    names = _names(orders, header)
    position = {item: k for k, item in enumerate(names)}
    check_fields(len(names) * len(orders))
    ranks = np.full((len(names), len(orders)), np.nan)
    for k, order in enumerate(orders):
        for rank, place in enumerate(order.places, 1):
            ranks[[position[item] for item in place], k] = rank
    return [Column(name, cells) for name, cells in zip(names.values(), ranks, strict=True)]


def _notes(orders: Sequence[_Order], kept: Sequence[_Order], header: _Header) -> list[Note]:
    notes = []
    if skipped := [order for order in orders if len(order.places) < 2]:
        n_voters = counted(sum(order.n_voters for order in skipped), "voter")
        message = (
            f"Lines that put no item above another were skipped, with {n_voters} in all. The "
            f"first is line {skipped[0].line}."
        )
        notes.append(Note(code="lines_skipped", message=message))
    if any(sum(map(len, order.places)) < len(header.items) for order in kept):
        message = (
            "An item that a voter left out was taken to have had no part in that ranking. To "
            "place such items last, set `unranked` to 'last'."
        )
        notes.append(Note(code="rankings_incomplete", message=message))
    return notes
