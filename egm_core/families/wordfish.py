"""Wordfish (Slapin and Proksch): the inner product in one dimension, with both effects."""

from typing import Any, Literal

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family
from egm_core.families.shared.periods import InPeriods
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


class Wordfish(InPeriods, Distribution, Family):
    """Documents (rows) placed on one scale by how often they use each word (columns)."""

    takes_cell_covariates = True
    takes_time = True
    title = "Wordfish"
    hints = Hints(expected="counts", has_words=True)

    family: Literal["wordfish"] = "wordfish"

    def _translate(self, table: Table) -> Translation:
        has_count = table.values > 0
        n_documents = len(np.unique(table.row_index[has_count]))
        n_words = len(np.unique(table.column_index[has_count]))
        if table.column_blocks or n_documents < 2 or n_words < 2:
            raise InvalidTableError(
                "Wordfish needs one table of counts, with at least two documents and two words.",
                ("table",),
            )
        task = Task(
            table, Specification(dimensions=1), ("document", "word"), likelihood=of_counts(self)
        )
        return Translation(self, task, _interpret, place=_place)


def _centre_and_spread(fit: Fit) -> tuple[float, float]:
    """The mean and the sample standard deviation of the documents' coordinates."""
    coordinates = fit.rows.coordinates
    return float(np.nanmean(coordinates)), float(np.nanstd(coordinates, ddof=1))


def _positions(fit: Fit, coordinates: Floats) -> Floats:
    """Coordinates, (n_documents, 1), on the fitted documents' standard scale, (n_documents,)."""
    centre, spread = _centre_and_spread(fit)
    return (coordinates[:, 0] - centre) / (spread or np.nan)


def _place(fit: Fit, table: Table, coordinates: Floats) -> dict[str, Any]:
    return {"positions": listed(_positions(fit, coordinates))}


def _interpret(fit: Fit) -> Interpretation:
    """The words take up what standardising removes from the documents, so no rate changes."""
    centre, spread = _centre_and_spread(fit)
    level = np.nanmean(fit.rows.effects)
    slopes = fit.columns.coordinates[:, 0]
    details = WordfishDetails(
        positions=listed(_positions(fit, fit.rows.coordinates)),
        document_effects=listed(fit.rows.effects[:, 0] - level),
        word_weights=listed(slopes * spread),
        word_effects=listed(
            fit.parameters.main_effect + level + fit.columns.effects[:, 0] + centre * slopes
        ),
    )
    return details, []
