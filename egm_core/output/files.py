"""Every file that a fit or a comparison can be saved as, by name."""

from collections.abc import Callable
from typing import Literal

from egm_core.analysis.ranking import Summary
from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.output import exports
from egm_core.output.listings import comparison_listing

Picture = Literal["map", "trace", "residuals"]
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


def fit_picture(
    fit: Restored, name: Picture, kind: Literal["svg", "png"], axes: tuple[int, int] = (1, 2)
) -> bytes:
    from egm_core.output import charts, maps  # Matplotlib takes most of a second to import.

    if name == "map":
        return maps.draw_map(kind, fit, axes)
    return (
        charts.draw_trace(kind, fit.result) if name == "trace" else charts.draw_residuals(kind, fit)
    )


def comparison_file(summary: Summary, kind: Literal["svg", "png", "csv", "xlsx"]) -> bytes:
    if kind in ("csv", "xlsx"):
        return (exports.as_csv if kind == "csv" else exports.as_xlsx)([comparison_listing(summary)])
    from egm_core.output import charts

    return charts.draw_comparison("svg" if kind == "svg" else "png", summary)
