"""How an assay turns its response into an outcome. Any of these goes with any prior and curve."""

from gaugewise.core.likelihoods.base import Likelihood, Observed
from gaugewise.core.likelihoods.continuous import Censored, Gaussian, StudentT
from gaugewise.core.likelihoods.counts import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    NegativeBinomial,
    OrderedBins,
)

__all__ = [
    "LIKELIHOODS",
    "Bernoulli",
    "BetaBinomial",
    "Binomial",
    "Censored",
    "Gaussian",
    "Likelihood",
    "NegativeBinomial",
    "Observed",
    "OrderedBins",
    "StudentT",
]

LIKELIHOODS: dict[str, type[Likelihood]] = {
    likelihood.name: likelihood
    for likelihood in (
        Gaussian,
        StudentT,
        Censored,
        Bernoulli,
        Binomial,
        BetaBinomial,
        NegativeBinomial,
        OrderedBins,
    )
}
