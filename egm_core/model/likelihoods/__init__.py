"""The distributions of a cell's count, one to a file."""

from egm_core.model.likelihoods.base import NOTHING, Counts, Groups, Likelihood, Response
from egm_core.model.likelihoods.bernoulli import Bernoulli
from egm_core.model.likelihoods.poisson import Poisson

__all__ = ["NOTHING", "Bernoulli", "Counts", "Groups", "Likelihood", "Poisson", "Response"]
