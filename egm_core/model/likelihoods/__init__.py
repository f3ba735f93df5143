"""The distributions of a cell's count, one to a file, and what they share."""

from egm_core.model.likelihoods.base import Likelihood
from egm_core.model.likelihoods.bernoulli import Bernoulli
from egm_core.model.likelihoods.negative_binomial import NegativeBinomial
from egm_core.model.likelihoods.poisson import Poisson
from egm_core.model.likelihoods.responses import NOTHING, Counts, Groups, Response, beyond_groups
from egm_core.model.likelihoods.sparse import SparseCounts
from egm_core.schema.specification import Distribution


def of_counts(model: Distribution) -> Likelihood:
    """The likelihood that a model names. A dispersion that it gives is not estimated."""
    if model.distribution == "poisson":
        return Poisson()
    return NegativeBinomial(model.dispersion, False) if model.dispersion else NegativeBinomial()


__all__ = [
    "NOTHING",
    "Bernoulli",
    "Counts",
    "Groups",
    "Likelihood",
    "Poisson",
    "Response",
    "SparseCounts",
    "beyond_groups",
    "of_counts",
]
