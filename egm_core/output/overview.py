"""A fit as a person first reads it: the answer, the figures, and the estimates in order."""

from collections.abc import Mapping

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import listed
from egm_core.output import captions, curves, files, groups, pages, readable, scales
from egm_core.output.brief import brief
from egm_core.output.listings import Listing, Value, is_tied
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
    has_own_units: bool = False
    """Whether each line has. Its numbers then need significant digits, and not fixed decimals."""


class Fact(Report):
    name: str
    text: str


class AboutPicture(Report):
    title: str
    shows: str
    takes: list[str]
    """The options that change it."""


class Overview(Report):
    title: str
    brief: list[str]
    """What was fitted, how well, and what to beware of."""
    facts: list[Fact]
    pictures: list[files.Picture]
    """Those that the fit has. The first is the one that its field expects."""
    about_pictures: dict[files.Picture, AboutPicture]
    planes: list[files.Picture]
    """Those of them that are also given as JSON."""
    group_by: list[str]
    """What its points can be coloured by."""
    items: list[str]
    """Those whose curves can be drawn."""
    contest_covariates: list[str]
    """Those that a forecast must be given, each as a number."""
    asked: list[Estimates]
    """What the model adds to its points, such as a home advantage, and the tests."""
    estimates: list[Estimates]
    """Of the rows, the columns and the family's own labels. Rankings are sorted, highest first."""


def overview(fit: Restored, names: Names) -> Overview:
    result = fit.result
    title = captions.model_name(result)
    if result.dimensions and result.model.takes_dimensions:
        title += f", {counted(result.dimensions, 'dimension')}"
    meetings = fit.given_table.meetings
    pictures = files.pictures_of(result)
    titles = _titles(result, captions.side_names(fit, names), names.layers)
    return Overview(
        title=title,
        brief=brief(result, names),
        facts=[Fact(name=name, text=text) for name, text in pages.facts_in_words(result)],
        pictures=pictures,
        about_pictures={name: _about(files.PICTURES[name]) for name in pictures},
        planes=files.planes_of(result),
        group_by=groups.choices(fit, Look()),
        items=curves.item_names(fit) if "items" in pictures else [],
        contest_covariates=list(meetings.names) if meetings else [],
        asked=[_sorted(result, listing, titles) for listing in readable.asked(result)],
        estimates=[_sorted(result, listing, titles) for listing in readable.of_labels(result)],
    )


def _about(kind: files.Kind) -> AboutPicture:
    return AboutPicture(title=kind.title, shows=kind.shows, takes=list(kind.takes))


def _titles(result: Result, sides: list[str], layers: str | None) -> dict[str, str | None]:
    """Of the listings that the table has names for. Two sides of one name say which they are."""
    rows, columns = sides
    if rows == columns and not is_tied(result):
        rows = f"{rows} (rows)"
        columns = f"{columns} (columns)"
    return {"rows": rows, "columns": columns, "layers": layers}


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
        has_own_units=listing.has_own_units,
    )
