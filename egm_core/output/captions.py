"""A fit's title, and the line that says how to read its map."""

from egm_core.analysis.result import Result
from egm_core.output.listings import dimensions_of, is_tied
from egm_core.schema.specification import Geometry


def title(result: Result) -> str:
    family, p = result.model.family.replace("_", " "), dimensions_of(result)
    geometry = getattr(result.model, "geometry", "").replace("_", " ") if p else ""
    name = geometry or "no map" if family == "egm" else ", ".join(filter(None, [family, geometry]))
    name = name.capitalize().replace("y terry", "y-Terry").replace("d luce", "d-Luce")
    penalised = f", penalty {result.penalty:.2g}" if result.penalty else ""
    return f"{name}: deviance {result.deviance:,.1f} on {result.df:,} df{penalised}"


def how_to_read(result: Result) -> str:
    geometry = getattr(
        result.model,
        "geometry",
        Geometry.SQUARED_DISTANCE if is_tied(result) else Geometry.INNER_PRODUCT,
    )
    if any(note.code == "distances_are_conventional" for note in result.notes):
        return (
            "Points of one kind that lie close are alike. Compare a row with a column by direction "
            "from the origin: the distance between them is a convention, not an estimate."
        )
    pair = "Two points" if is_tied(result) else "A row and a column"
    if geometry is Geometry.INNER_PRODUCT:
        return (
            f"{pair} go together more when they lie far out in the same direction from the "
            "origin, and less when opposite."
        )
    fall = "exponentially" if geometry is Geometry.DISTANCE else "like a bell curve"
    return (
        f"{pair} go together more the closer they are; the rate falls {fall} with their distance."
    )
