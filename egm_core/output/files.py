"""Every file that a fit or a comparison can be saved as, by name."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any, Literal, NamedTuple

from egm_core.analysis.ranking import Summary
from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.data.reading.schema import listed
from egm_core.data.records import text_of
from egm_core.output import curves, exports, scales, scenes
from egm_core.output.exports import Dialect
from egm_core.output.groups import variables_in
from egm_core.output.listings import comparison_listing
from egm_core.output.look import Look, Names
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


class Kind(NamedTuple):
    shows: str
    module: str  # In drawing/. Its function is draw_ and the picture's name.
    needs: str = ""
    applies: Callable[[Result], object] = lambda _: True


# A fit's first is the one that its field expects.
PICTURES: dict[Picture, Kind] = {
    "history": Kind(
        "each one's path through time",
        "history",
        "a fit with `time`",
        lambda result: result.history,
    ),
    "wright": Kind("persons against items", "items", "a scored test", curves.has_items),
    "ranking": Kind(
        "the abilities in order",
        "standings",
        "abilities",
        lambda result: curves.offers(result, "ranking"),
    ),
    "network": Kind(
        "the network with its edges",
        "maps",
        "a network in two dimensions or more",
        lambda result: result.model.has_edges and scenes.has_plane(result),
    ),
    "skew": Kind("the skew plane", "maps", "a fit with skew", lambda result: result.skew),
    "layers": Kind("each layer's strength", "standings", "layers with strengths", scales.of_layers),
    "map": Kind("the map", "maps"),
    "items": Kind(
        "each item's curves", "items", "a test, or answers in one dimension", curves.has_curves
    ),
    "information": Kind(
        "the test's information and standard error", "items", "a scored test", curves.has_items
    ),
    "residuals": Kind("a heat map of the residuals", "charts"),
    "penalty": Kind(
        "the penalty's path",
        "charts",
        "a penalty that was chosen by cross-validation",
        lambda result: result.penalty_path,
    ),
    "trace": Kind("the convergence trace", "charts"),
}


class Drawing(NamedTuple):
    draw: Callable[[Any], Any]  # From the paper to its first panel.
    texts: list[str]  # The user's, which may need other fonts.

    def saved(self, kind: Image) -> bytes:
        from egm_core.output.drawing.canvas import Paper, styled

        with styled(self.texts):
            self.draw(paper := Paper())
            return paper.saved(kind)


def look_of(
    names: Names,
    axes: tuple[int, int],
    *,
    groups: Any = None,
    group_by: str | None = None,
    items: Sequence[str] = (),
    labels: Sequence[str] = (),
    row_title: str | None = None,
    column_title: str | None = None,
) -> Look:
    """From the choices as the library, the command and the API all name them."""
    renamed = names.renamed(row_title, column_title)
    return Look(axes, renamed, variables_in(groups), group_by, _as_texts(items), _as_texts(labels))


def _as_texts(labels: Any) -> list[str]:
    return list(map(text_of, listed(labels)))


def pictures_of(result: Result) -> list[Picture]:
    return [name for name, kind in PICTURES.items() if kind.applies(result)]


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


def fit_drawing(fit: Restored, name: Picture, look: Look) -> Drawing:
    module = import_module(f"egm_core.output.drawing.{_checked(fit.result, name).module}")
    draw = partial(getattr(module, f"draw_{name}"), fit=fit, look=look)
    return Drawing(draw, list(_texts(fit, look)))


def _texts(fit: Restored, look: Look) -> Iterator[str]:
    """The user's words that a picture may show, so that fonts can be found for them."""
    result = fit.result
    for side in (result.rows, result.columns):
        yield from side.labels
        yield from set(side.blocks or ())
    yield from result.layers.labels if result.layers else ()
    yield from result.details.axis_names() if result.details else ()
    yield from (name for _, name in look.names if name)
    if (variable := look.group_by or next(iter(look.groups), "")) in look.groups:
        yield from {variable, *look.groups[variable].values()}


def comparison_drawing(summary: Summary) -> Drawing:
    from egm_core.output.drawing.charts import draw_comparison

    return Drawing(
        partial(draw_comparison, summary=summary), [line.name for line in summary.models]
    )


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
    summary: Summary, kind: Literal["svg", "png", "csv", "xlsx"], dialect: Dialect = exports.PLAIN
) -> bytes:
    if kind == "csv":
        return exports.as_csv([comparison_listing(summary)], dialect)
    if kind == "xlsx":
        return exports.as_xlsx([comparison_listing(summary)])
    return comparison_drawing(summary).saved(kind)
