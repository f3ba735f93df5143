"""Wordfish (Slapin and Proksch): the inner product in one dimension, with both effects."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family
from egm_core.families.shared.periods import InPeriods
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.fitted_map import FittedMap
from egm_core.fitted.prediction.scorer import MapScorer, Scorer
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

    def scorer(self, result: Reported, estimates: Estimates) -> Scorer:
        return _DocumentScorer(FittedMap(result, estimates))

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
        return Translation(self, task, _interpret)


class _Standard(NamedTuple):
    """The mean and the sample standard deviation of the fitted documents' coordinates."""

    centre: float
    spread: float

    @classmethod
    def of(cls, coordinates: Floats) -> Self:
        return cls(float(np.nanmean(coordinates)), float(np.nanstd(coordinates, ddof=1)))

    def positions(self, coordinates: Floats) -> list[float | None]:
        """From (n_documents, 1)."""
        positions: list[float | None] = listed(
            (coordinates[:, 0] - self.centre) / (self.spread or np.nan)
        )
        return positions


class _DocumentScorer(MapScorer):
    def __init__(self, fit: FittedMap) -> None:
        super().__init__(fit)
        self._standard = _Standard.of(fit.sides[0].coordinates)

    def details(self, points: Floats) -> dict[str, Any]:
        return {"positions": self._standard.positions(points)}


def _interpret(fit: Fit) -> Interpretation:
    """The words take up what standardising removes from the documents, so no rate changes."""
    centre, spread = standard = _Standard.of(fit.rows.coordinates)
    level = np.nanmean(fit.rows.effects)
    slopes = fit.columns.coordinates[:, 0]
    details = WordfishDetails(
        positions=standard.positions(fit.rows.coordinates),
        document_effects=listed(fit.rows.effects[:, 0] - level),
        word_weights=listed(slopes * spread),
        word_effects=listed(
            fit.parameters.main_effect + level + fit.columns.effects[:, 0] + centre * slopes
        ),
    )
    return details, []
