"""A fit as a person first reads it: the answer, the figures, and the estimates in order."""

from collections.abc import Iterator, Mapping
from typing import Any

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import listed
from egm_core.output import captions, files, groups, pages, scales
from egm_core.output.brief import brief
from egm_core.output.listings import Listing, Value
from egm_core.output.look import Look, Names
from egm_core.schema.base import Report
from egm_core.schema.wording import counted

# A listing that begins with one of these is a ranking.
_RANKED = ("abilities", "difficulties", "positions", "word weights", "asymmetry", "biases")


class Estimates(Report):
    """With errors, an estimate is followed by its `se`, and its interval's `lower` and `upper`."""

    title: str
    labels: list[str]
    columns: dict[str, list[Value]]


class Fact(Report):
    name: str
    text: str


class Overview(Report):
    title: str
    brief: list[str]
    """What was fitted, how well, and what to beware of."""
    facts: list[Fact]
    pictures: list[files.Picture]
    """Those that the fit has. The first is the one that its field expects."""
    planes: list[files.Picture]
    """Those of them that are also given as JSON."""
    group_by: list[str]
    """What its points can be coloured by."""
    estimates: list[Estimates]
    """Rankings are sorted, highest first."""


def overview(fit: Restored, names: Names) -> Overview:
    result = fit.result
    title = captions.model_name(result)
    if result.dimensions and result.model.takes_dimensions:
        title += f", {counted(result.dimensions, 'dimension')}"
    sides = dict(zip(("rows", "columns"), captions.side_names(fit, names), strict=True))
    return Overview(
        title=title,
        brief=brief(result, names),
        facts=[Fact(name=name, text=text) for name, text in pages.facts_in_words(result)],
        pictures=files.pictures_of(result),
        planes=files.planes_of(result),
        group_by=groups.choices(fit, Look()),
        estimates=[
            _sorted(result, listing, sides | {"layers": names.layers})
            for listing in _with_intervals(result)
        ],
    )


def _with_intervals(result: Result) -> Iterator[Listing]:
    """The listings to read, with each estimate followed by its error and its limits."""
    errors = result.standard_errors
    ends = {"lower": errors.lower, "upper": errors.upper} if errors else {}
    # Listed in the place of the errors, the ends come out under the errors' headings.
    others = {end: pages.listings_to_read(result, figures) for end, figures in ends.items()}
    for k, listing in enumerate(pages.listings_to_read(result, errors)):
        columns: dict[str, list[Any]] = {}
        for name, values in listing.columns.items():
            if not (name.endswith(" se") and name[:-3] in columns):
                found = [
                    (end, listed[k].columns.get(f"{name} se")) for end, listed in others.items()
                ]
                found.insert(0, ("se", listing.columns.get(f"{name} se")))
                columns[name] = values
                columns |= {
                    f"{name} {end}": figures for end, figures in found if figures and any(figures)
                }
        yield listing._replace(columns=columns)


def _sorted(result: Result, listing: Listing, titles: Mapping[str, str | None]) -> Estimates:
    """A ranking goes by league, highest first, with the absent last. Others keep their order."""
    columns = listing.columns
    order = list(range(len(listing.labels)))
    first = next(iter(columns))
    if first == "abilities" and not result.standard_errors:
        [scale] = scales.of_detail(result, first)
        if scale.has_intervals:
            values, lower, upper = listed(scale.figures)
            columns = {first: values, f"{first} lower": lower, f"{first} upper": upper} | columns
    if len({*columns.get("leagues", ())} - {None}) == 1:
        columns = {name: column for name, column in columns.items() if name != "leagues"}
    if first.rstrip(" 1") in _RANKED:
        values = columns[first]
        leagues = columns.get("leagues")
        order.sort(key=lambda k: -(values[k] or 0))
        if leagues:
            order.sort(key=lambda k: leagues[k] or 0)
        if absent := columns.get("absent"):
            order.sort(key=absent.__getitem__)
        order.sort(key=lambda k: values[k] is None)
    return Estimates.model_construct(
        title=titles.get(listing.title) or listing.title,
        labels=[listing.labels[k] for k in order],
        columns={name: [column[k] for k in order] for name, column in columns.items()},
    )
