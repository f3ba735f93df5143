"""Gifi goes logistic: multiple correspondence analysis with a likelihood, and roll calls."""

from egm_core.families.categorical.details import CategoricalDetails
from egm_core.families.categorical.family import Categorical

__all__ = ["Categorical", "CategoricalDetails"]
