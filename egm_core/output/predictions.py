"""A prediction as one table."""

from collections.abc import Sequence
from typing import Any

from egm_core.fitted.prediction.predict import Prediction
from egm_core.output.exports import csv_text
from egm_core.output.listings import Listing, placed_listing

Columns = dict[str, list[Any]]


def prediction_columns(prediction: Prediction, cells: Sequence[Sequence[str]]) -> Columns:
    """The new rows and columns, or else the fixtures or the `cells` that were asked for."""
    details: dict[str, Any] = prediction.details or {}
    if prediction.fixtures:
        return prediction.fixtures | details
    if listings := _placed_listings(prediction):
        headings = dict.fromkeys(name for listing in listings for name in listing.columns)
        columns: Columns = {name: [] for name in ("side", "label", *headings)}
        for listing in listings:
            size = len(listing.labels)
            filled = {"side": [listing.title] * size, "label": listing.labels} | listing.columns
            for name, values in columns.items():
                values += filled.get(name) or [None] * size
        return {name.replace(" ", "_"): values for name, values in columns.items()}
    names = ("row", "column", "layer")[: max(map(len, cells), default=2)]
    where = {name: [cell[k] for cell in cells] for k, name in enumerate(names)}
    return where | {"predicted": prediction.cells or []} | details


def _placed_listings(prediction: Prediction) -> list[Listing]:
    listings = []
    if rows := prediction.rows:
        listing = placed_listing("rows", rows, prediction.details)
        if "abilities" in (prediction.details or ()):  # A person's point is among the details.
            columns = {k: v for k, v in listing.columns.items() if not k.startswith("axis")}
            listing = listing._replace(columns=columns)
        listings.append(listing)
    if prediction.columns:
        listings.append(placed_listing("columns", prediction.columns, None))
    return listings


def columns_as_csv(columns: Columns) -> bytes:
    lines = zip(*columns.values(), strict=True)
    return (csv_text([columns]) + csv_text(lines)).encode()
