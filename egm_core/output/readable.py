"""A result's listings as a person reads them: what was asked first, and each label once.

An estimate that has an error is followed by its `se`, and by its interval's `lower` and `upper`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from egm_core.analysis.result import Result
from egm_core.arrays import listed
from egm_core.output import added, scales
from egm_core.output.listings import (
    Listing,
    diagonal_listings,
    family_listings,
    is_tied,
    listings_of_tests,
    point_listings,
    term_listings,
)
from egm_core.schema.uncertainty import Figures

Lister = Callable[[Result, Figures | None], Iterable[Listing]]

SIDES = ("rows", "columns")
_LIMITS = (" lower", " upper")


def asked(result: Result) -> list[Listing]:
    """What the model adds to its points, and the tests."""
    terms = _with_intervals(result, term_listings)
    return [*added.single_listings(result), *listings_of_tests(result), *terms]


def of_family(result: Result) -> list[Listing]:
    return [_in_readers_words(result, one) for one in _with_intervals(result, family_listings)]


def of_points(result: Result) -> list[Listing]:
    return list(_with_intervals(result, point_listings))


def of_labels(result: Result, *, whole: bool = False) -> list[Listing]:
    """The family's listings and the points. `whole` keeps the effects that a page leaves out."""
    points = of_points(result) if _has_points(result, whole) else []
    if not whole:  # An effect in each layer would make a page too wide.
        points = [_without(one, lambda name: name.startswith("effect in ")) for one in points]
    joined: dict[str, Listing] = {}
    for listing in (*of_family(result), *points):
        earlier = joined.get(listing.title, listing)
        joined[listing.title] = listing._replace(columns=earlier.columns | listing.columns)
    is_one_side = is_tied(result) and (result.details or not whole)
    if is_one_side and joined.keys() >= {*SIDES}:
        joined["rows"] = _as_one_side(joined["rows"], joined.pop("columns"))
    return [one for one in (*joined.values(), *diagonal_listings(result)) if one.columns or whole]


def without_limits(listing: Listing) -> Listing:
    """For a narrow page. The errors stay."""

    def is_limit(name: str) -> bool:
        return name.endswith(_LIMITS) and name.rpartition(" ")[0] in listing.columns

    return _without(listing, is_limit)


def _has_points(result: Result, whole: bool) -> bool:
    """A family with no geometry to choose has said everything in its own terms."""
    if result.model.has_edges or (result.dimensions and result.model.chosen_geometry):
        return True
    if result.details and result.details.listings:
        return whole and bool(result.layers)
    return whole or not any(term_listings(result))


def _without(listing: Listing, is_left_out: Callable[[str], bool]) -> Listing:
    columns = {name: values for name, values in listing.columns.items() if not is_left_out(name)}
    return listing._replace(columns=columns)


def _with_intervals(result: Result, lister: Lister) -> Iterator[Listing]:
    errors = result.standard_errors
    # Listed in the place of the errors, the limits come out under the errors' headings.
    ends = [list(lister(result, end)) for end in (errors.lower, errors.upper)] if errors else []
    for k, listing in enumerate(lister(result, errors)):
        sources = dict(zip((" se", *_LIMITS), (listing, *(end[k] for end in ends)), strict=False))
        columns: dict[str, list[Any]] = {}
        for name, values in listing.columns.items():
            if name.endswith(" se") and name.removesuffix(" se") in columns:
                continue
            columns[name] = values
            found = {name + part: its.columns.get(f"{name} se") for part, its in sources.items()}
            if any(figures and any(figures) for figures in found.values()):
                columns |= {heading: figures for heading, figures in found.items() if figures}
        yield listing._replace(columns=columns)


def _in_readers_words(result: Result, listing: Listing) -> Listing:
    """With the family's headings, and with its measured errors set out as all others are."""
    details = result.details
    assert details
    columns = listing.columns
    for field, of_errors in details.measured.items():
        if field in details.listings.get(listing.title, ()):
            columns = _with_measured(result, columns, field, of_errors.replace("_", " "))
    headings = details.headings()
    return listing._replace(
        columns={headings.get(name, name): values for name, values in columns.items()}
    )


def _with_measured(
    result: Result, columns: dict[str, list[Any]], field: str, of_errors: str
) -> dict[str, list[Any]]:
    """With several dimensions, a heading ends in the number of its own."""
    errors = {name: values for name, values in columns.items() if name.startswith(of_errors)}
    limits = (listed(scale.figures[1:]) for scale in scales.of_detail(result, field))
    measured: dict[str, list[Any]] = {}
    for heading, spreads in errors.items():
        name = field.replace("_", " ") + heading.removeprefix(of_errors)
        measured |= {name: columns[name], f"{name} se": spreads}
        measured |= {name + end: ends for end, ends in zip(_LIMITS, next(limits, ()), strict=False)}
    return measured | {name: values for name, values in columns.items() if name not in errors}


def _as_one_side(rows: Listing, columns: Listing) -> Listing:
    """For rows and columns that are the same things. What differs between them says whose it is."""
    differs = any(
        rows.columns.get(name, values) != values for name, values in columns.columns.items()
    )
    merged = {}
    for whose, listing in (("row", rows), ("column", columns)):
        for name, values in listing.columns.items():
            merged[f"{whose} {name}" if differs and name.startswith("effect") else name] = values
    return rows._replace(columns=merged)
