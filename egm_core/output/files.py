"""Every file that a fit or a comparison can be saved as, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from egm_core.analysis.ranking import Summary
from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.output import exports
from egm_core.output.listings import comparison_listing
from egm_core.schema.validation import validated

Picture = Literal["map", "trace", "residuals"]
Drawing = Callable[[Any], Any]  # From the paper to its first panel.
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


def drawing(subject: Restored | Summary, name: Picture, axes: tuple[int, int] = (1, 2)) -> Drawing:
    from egm_core.output import charts, maps  # Matplotlib takes most of a second to import.

    if isinstance(subject, Summary):
        return partial(charts.draw_comparison, summary=subject)
    drawings: dict[Picture, Drawing] = {
        "map": partial(maps.draw_map, fit=subject, axes=axes),
        "trace": partial(charts.draw_trace, result=subject.result),
        "residuals": partial(charts.draw_residuals, fit=subject),
    }
    return drawings[validated(Picture, name, ("kind",))]


def _rendered(draw: Drawing, kind: Literal["svg", "png"]) -> bytes:
    from egm_core.output.canvas import Paper, styled

    with styled():
        draw(paper := Paper())
        return paper.saved(kind)


def fit_picture(
    fit: Restored, name: Picture, kind: Literal["svg", "png"], axes: tuple[int, int] = (1, 2)
) -> bytes:
    return _rendered(drawing(fit, name, axes), kind)


def comparison_file(summary: Summary, kind: Literal["svg", "png", "csv", "xlsx"]) -> bytes:
    if kind in ("csv", "xlsx"):
        return (exports.as_csv if kind == "csv" else exports.as_xlsx)([comparison_listing(summary)])
    return _rendered(drawing(summary, "map"), "svg" if kind == "svg" else "png")
