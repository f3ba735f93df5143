"""A fit's title in a picture."""

from egm_core.analysis.result import Result


def title(result: Result) -> str:
    geometry = getattr(result.model, "geometry", "").replace("_", " ") if result.dimensions else ""
    name = ", ".join(filter(None, [result.model.title, geometry])) or "no map"
    penalised = f", penalty {result.penalty:.2g}" if result.penalty else ""
    fit = f"deviance {result.deviance:,.1f} on {result.df:,} df{penalised}"
    return f"{name[0].upper()}{name[1:]}: {fit}"
