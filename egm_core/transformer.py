"""A map as a step of a scikit-learn pipeline. Nothing else in egm needs scikit-learn."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from egm_core.arrays import Floats
from egm_core.data import Table, from_records
from egm_core.families import family_named
from egm_core.notebook.calls import fit

_NULLS = ("NAType", "NaTType")  # Of pandas.


class EgmTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """From rows of counts, or of answers if `family` is 'categorical', to their points.

    `settings` holds any other keywords of `egm_core.fit`. After fitting, `fit_` is the fit and
    `components_` has the columns' points. A row with nothing to be placed by is at the origin.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        family: str = "egm",
        geometry: str = "inner_product",
        penalty: float | str = "auto",
        random_state: int | None = 0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.geometry = geometry
        self.penalty = penalty
        self.random_state = random_state
        self.settings = settings

    @property
    def _takes_answers(self) -> bool:
        """Whether X holds categories, and not numbers."""
        return family_named(self.family).takes_categories

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        answers = self._takes_answers
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = tags.input_tags.positive_only = not answers
        tags.input_tags.categorical = tags.input_tags.string = answers
        return tags

    def _table(self, X: Any, *, fitting: bool) -> Table:
        fewest = 1 + fitting
        how: dict[str, Any] = {"reset": fitting, "ensure_all_finite": "allow-nan"}
        how |= {"ensure_min_samples": fewest, "ensure_min_features": fewest}
        if self._takes_answers:
            X = validate_data(self, X, dtype=object, **how | {"ensure_all_finite": False})
            lines = [[None if type(x).__name__ in _NULLS else x for x in line] for line in X]
            return from_records(lines, columns=getattr(self, "feature_names_in_", None))
        X = validate_data(self, X, accept_sparse="csr", dtype=float, **how)
        check_non_negative(X, type(self).__name__)
        columns = getattr(self, "feature_names_in_", range(X.shape[1]))
        rows = (f"{'row' if fitting else 'new'} {k + 1}" for k in range(X.shape[0]))
        return Table.from_counts(X, rows, columns)

    def _points(self, listed: list[list[float] | None]) -> Floats:
        return np.array([point or [0.0] * self.n_components for point in listed])

    def fit(self, X: Any, y: Any = None) -> Self:
        keywords: dict[str, Any] = {
            "family": self.family,
            "geometry": self.geometry,
            "dimensions": int(self.n_components),
            "penalty": self.penalty,
            "seed": int(self.random_state or 0),
        }
        self.fit_ = fit(self._table(X, fitting=True), **keywords | (self.settings or {}))
        self.components_ = self._points(self.fit_.columns.coordinates).T
        self._n_features_out = self.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        return self._points(self.fit(X).fit_.rows.coordinates)

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        placed = self.fit_.predict(self._table(X, fitting=False)).rows
        assert placed
        return self._points(placed.coordinates)
