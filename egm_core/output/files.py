"""Every file that a fit or a comparison can be saved as, by name."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, Literal, NamedTuple

from egm_core.analysis.ranking import Summary
from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.output import (
    bias,
    covariates,
    curves,
    exports,
    groups,
    path_colours,
    scales,
    scenes,
    surveys,
)
from egm_core.output.exports import Dialect
from egm_core.output.groups import Colouring, Group
from egm_core.output.listings import comparison_listing, is_tied
from egm_core.output.look import Look
from egm_core.output.look_options import look_of as look_of
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.validation import validated

Picture = Literal[
    "map",
    "ranking",
    "wright",
    "items",
    "information",
    "layers",
    "network",
    "skew",
    "penalty",
    "residuals",
    "trace",
    "history",
    "positions",
    "column_positions",
    "words",
    "bias",
    "loadings",
]
Plane = Literal["map", "network", "skew"]
Image = Literal["svg", "png"]
MEDIA_TYPES = {
    "svg": "image/svg+xml",
    "png": "image/png",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "npz": "application/octet-stream",
}
EXPORTS: dict[str, Callable[[Result], bytes]] = {
    "csv": exports.result_csv,
    "xlsx": exports.result_xlsx,
    "npz": exports.result_npz,
}


_OF_ALL = ("title", "caption", "width")
_OF_COLOURS = ("groups", "group_by", "colours")
_OF_SIDES = ("row_title", "column_title")
_OF_CHARTS = (*_OF_COLOURS, *_OF_SIDES, "labels")


class Kind(NamedTuple):
    title: str  # For a tab.
    shows: str
    module: str  # In drawing/. Its function is draw_ and the picture's name.
    options: tuple[str, ...] = ()  # Those that change it, beside those that change any picture.
    needs: str = ""
    applies: Callable[[Result], object] = lambda _: True
    colouring: Callable[[Restored, Look], Colouring] = groups.colouring

    @property
    def takes(self) -> tuple[str, ...]:
        """The names of all the options that change it."""
        return (*_OF_ALL, *self.options)


# A fit's first is the one that its field expects.
PICTURES: dict[Picture, Kind] = {
    "history": Kind(
        "History",
        "each one's path through time",
        "history",
        (*_OF_COLOURS, "labels"),
        "a fit with `time`",
        lambda result: result.history,
        path_colours.colouring,
    ),
    "wright": Kind(
        "Persons and items",
        "persons against items",
        "items",
        (*_OF_COLOURS, *_OF_SIDES),
        "a scored test",
        curves.has_items,
    ),
    "ranking": Kind(
        "Ranking",
        "the abilities in order",
        "standings",
        _OF_CHARTS,
        "abilities",
        lambda result: curves.offers(result, "ranking"),
    ),
    "network": Kind(
        "Network",
        "the network with its edges",
        "maps",
        (*_OF_CHARTS, "x", "y"),
        "a network in two dimensions or more",
        lambda result: result.model.has_edges and scenes.has_plane(result),
    ),
    "skew": Kind(
        "Skew plane",
        "the skew plane",
        "maps",
        _OF_CHARTS,
        "a fit with skew",
        lambda result: result.skew,
    ),
    "layers": Kind(
        "Layers",
        "each layer's strength",
        "standings",
        needs="layers with strengths",
        applies=scales.of_layers,
    ),
    "loadings": Kind(
        "Loadings",
        "each question's loadings",
        "item_charts",
        needs="`ordered` answers, or a test with `discriminations`",
        applies=scales.field_of_loadings,
    ),
    "positions": Kind(
        "Positions",
        "the rows in order",
        "positions",
        _OF_CHARTS,
        "a map in one dimension",
        scales.has_positions,
    ),
    "words": Kind(
        "Words",
        "each word's weight against its frequency",
        "words",
        ("labels", "column_title"),
        "the family 'wordfish'",
        lambda result: "word_weights" in dict(result.details or ()),
    ),
    "map": Kind("Map", "the map", "maps", (*_OF_CHARTS, "x", "y", "ellipses")),
    "column_positions": Kind(
        "Columns",
        "the columns in order",
        "positions",
        _OF_CHARTS,
        "a map in one dimension, with points for the columns",
        lambda result: scales.has_positions(result) and not is_tied(result),
    ),
    "bias": Kind(
        "Item bias",
        "each item's bias between groups",
        "item_charts",
        ("colours",),
        "a test with `split`, in which each item was tested",
        bias.split_of,
        bias.colouring,
    ),
    "items": Kind(
        "Item curves",
        "each item's curves",
        "items",
        ("items",),
        "a test, or answers in one dimension",
        curves.has_curves,
    ),
    "information": Kind(
        "Information",
        "the test's information and standard error",
        "items",
        needs="a scored test",
        applies=curves.has_items,
    ),
    "residuals": Kind("Residuals", "a heat map of the residuals", "charts", _OF_SIDES),
    "penalty": Kind(
        "Penalty",
        "the penalty's path",
        "charts",
        needs="a penalty that was chosen by cross-validation",
        applies=lambda result: result.penalty_path,
    ),
    "trace": Kind("Convergence", "the convergence trace", "charts"),
}


class Drawing(NamedTuple):
    lay_out: Callable[[Any], Any]  # From the paper to its first panel.
    texts: list[str]  # The user's, which may need other fonts.
    look: Look

    def draw(self, paper: Any) -> Any:
        paper.look = self.look
        first = self.lay_out(paper)
        paper.finish(first)
        return first

    def saved(self, kind: Image) -> bytes:
        from egm_core.output.drawing.canvas import Paper, styled

        with styled(self.texts):
            self.draw(paper := Paper())
            return paper.saved(kind)


def pictures_of(result: Result) -> list[Picture]:
    found = [name for name, kind in PICTURES.items() if kind.applies(result)]
    if found[0] == "positions" and not _rows_lead(result):
        found.insert(0, found.pop(found.index("map")))
    return found


def _rows_lead(result: Result) -> bool:
    """In one dimension: whether it is the rows that are measured, as voters and documents are."""
    is_of_voters = surveys.has_answers(result) and not surveys.columns_lead(result)
    return is_of_voters or bool(PICTURES["words"].applies(result))


def planes_of(result: Result) -> list[Picture]:
    """Those that have a scene."""
    flat = () if scenes.has_plane(result) else ("map",)
    return [name for name in pictures_of(result) if name in scenes.SCENES and name not in flat]


def _checked(result: Result, name: Picture) -> Kind:
    if not (kind := PICTURES[validated(Picture, name, ("kind",))]).applies(result):
        raise InvalidModelError(
            f"The picture {name!r} needs {kind.needs}. This fit has "
            f"{', '.join(pictures_of(result))}."
        )
    return kind


def groups_in(fit: Restored, name: Picture, look: Look) -> list[Group]:
    """Those that the picture colours, and whose colours can therefore be set."""
    kind = _checked(fit.result, name)
    return kind.colouring(fit, look).groups if "colours" in kind.takes else []


def fit_drawing(fit: Restored, name: Picture, look: Look) -> Drawing:
    module = import_module(f"egm_core.output.drawing.{_checked(fit.result, name).module}")
    draw = partial(getattr(module, f"draw_{name}"), fit=fit, look=look)
    return Drawing(draw, list(_texts(fit, look)), look)


def _texts(fit: Restored, look: Look) -> Iterator[str]:
    """The user's words that a picture may show, so that fonts can be found for them."""
    result = fit.result
    for side in (result.rows, result.columns):
        yield from side.labels
        yield from set(side.blocks or ())
    yield from result.layers.labels if result.layers else ()
    yield from result.details.axis_names() if result.details else ()
    yield from (name for _, name in look.names if name)
    yield from filter(None, [look.title, look.caption])
    yield from set(fit.design.task.table.groups or ())
    yield from split.groups if (split := bias.split_of(result)) else ()
    for known in filter(None, [covariates.covariates_of(fit, side) for side in (0, 1)]):
        yield from (*known.names, *(level for _, level in known.baselines))
    if (variable := look.group_by or next(iter(look.groups), "")) in look.groups:
        yield from {variable, *look.groups[variable].values()}


def comparison_drawing(summary: Summary, look: Look | None = None) -> Drawing:
    from egm_core.output.drawing.charts import draw_comparison

    look = look or Look()
    texts = [line.name for line in summary.models] + [look.title or "", look.caption or ""]
    return Drawing(partial(draw_comparison, summary=summary), texts, look)


def fit_picture(fit: Restored, name: Picture, kind: Image, look: Look | None = None) -> bytes:
    return fit_drawing(fit, name, look or Look()).saved(kind)


def fit_scene(fit: Restored, name: Plane, look: Look) -> scenes.Scene:
    _checked(fit.result, name)
    if name not in planes_of(fit.result):
        raise InvalidModelError("This fit's map is a dot chart, and has no plane. Ask for map.svg.")
    return scenes.SCENES[name](fit, look)


def fit_export(result: Result, kind: str, dialect: Dialect) -> bytes:
    return exports.result_csv(result, dialect) if kind == "csv" else EXPORTS[kind](result)


def comparison_file(
    summary: Summary,
    kind: Literal["svg", "png", "csv", "xlsx"],
    dialect: Dialect = exports.PLAIN,
    look: Look | None = None,
) -> bytes:
    if kind == "csv":
        return exports.as_csv([comparison_listing(summary)], dialect)
    if kind == "xlsx":
        return exports.as_xlsx([comparison_listing(summary)])
    return comparison_drawing(summary, look).saved(kind)
