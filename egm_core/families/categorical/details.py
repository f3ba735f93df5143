"""What a fit of categorical answers reports, beyond what every fit does."""

from typing import Literal

from egm_core.families.shared import predicting_answers
from egm_core.fitted.plausible import listing_of
from egm_core.fitted.translation import Details, FurtherListing
from egm_core.schema.base import absent_from_older
from egm_core.schema.parameters import Side


class CategoricalDetails(Details):
    model_config = absent_from_older("variables", "loadings", "plausible_values")
    pictures = ("items",)

    family: Literal["categorical"] = "categorical"
    share_correct: float
    """The share of answers that are their variable's most probable category for that row."""
    share_correct_by_variable: dict[str, float | None]
    variables: list[str] | None = None
    loadings: list[list[float | None]] | None = None
    """With `ordered`, each variable's slopes, in logits a step, for points of unit variance."""
    plausible_values: list[list[list[float]]] | None = None
    """For each row, draws of its point from its posterior."""

    @property
    def estimates(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("loadings",) if self.loadings else ()

    @property
    def listings(self) -> dict[str, tuple[str, ...]]:  # type: ignore[override]
        return {"variables": ("loadings",)} if self.loadings else {}

    def further_listings(self, rows: Side) -> list[FurtherListing]:
        return listing_of(self.plausible_values, rows)

    def data_in_words(self, rows: Side, columns: Side) -> str | None:
        return predicting_answers.cases_and_variables(rows, columns)

    def fit_in_words(self) -> str:
        return predicting_answers.share_in_words(self.share_correct)
