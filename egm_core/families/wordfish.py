"""Wordfish (Slapin and Proksch): the inner product in one dimension, with both effects."""

from typing import Any, Literal

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.data import Table
from egm_core.families.base import Family
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.likelihoods import of_counts
from egm_core.model.task import Task
from egm_core.schema.errors import InvalidTableError
from egm_core.schema.specification import Distribution, Specification


class WordfishDetails(Details):
    """log rate = document effect + word effect + word weight * position."""

    estimates = ("positions", "document_effects", "word_weights", "word_effects")
    listings = {
        "rows": ("positions", "document_effects"),
        "columns": ("word_weights", "word_effects"),
    }
    one_scale = False

    family: Literal["wordfish"] = "wordfish"
    positions: list[float | None]
    """Of the documents: mean 0, and sample standard deviation 1."""
    document_effects: list[float | None]
    """Mean 0."""
    word_weights: list[float | None]
    word_effects: list[float | None]


class Wordfish(Distribution, Family):
    """Documents (rows) placed on one scale by how often they use each word (columns)."""

    takes_cell_covariates = True
    title = "Wordfish"

    family: Literal["wordfish"] = "wordfish"

    def _translate(self, table: Table) -> Translation:
        used = (
            len(np.unique(index[table.values > 0]))
            for index in (table.row_index, table.column_index)
        )
        if table.column_blocks or min(used) < 2:
            raise InvalidTableError(
                "Wordfish needs one table of counts, with at least two documents and two words.",
                ("table",),
            )
        task = Task(
            table, Specification(dimensions=1), ("document", "word"), likelihood=of_counts(self)
        )
        return Translation(self, task, _interpret, place=_place)


def _scale(fit: Fit) -> tuple[float, float]:
    x = fit.rows.coordinates
    return float(np.nanmean(x)), float(np.nanstd(x, ddof=1))


def _place(fit: Fit, table: Table, coordinates: Floats) -> dict[str, Any]:
    centre, spread = _scale(fit)
    return {"positions": listed((coordinates[:, 0] - centre) / (spread or np.nan))}


def _interpret(fit: Fit) -> Interpretation:
    x, y = fit.rows.coordinates[:, 0], fit.columns.coordinates[:, 0]
    (centre, spread), level = _scale(fit), np.nanmean(fit.rows.effects)
    details = WordfishDetails(
        positions=listed((x - centre) / (spread or np.nan)),
        document_effects=listed(fit.rows.effects[:, 0] - level),
        word_weights=listed(y * spread),
        word_effects=listed(
            fit.parameters.main_effect + level + fit.columns.effects[:, 0] + centre * y
        ),
    )
    return details, []
