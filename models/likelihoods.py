"""Each likelihood as a PyMC distribution, observed as `y`."""

from __future__ import annotations

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gaugewise.core import likelihoods
from gaugewise.core.families.base import Values
from gaugewise.core.likelihoods.continuous import noise_variance
from gaugewise.core.measurements import PSEUDOCOUNT
from gaugewise.models.linear import Tensor


def observe(
    likelihood: likelihoods.Likelihood, eta: Tensor, values: Values, observed: likelihoods.Observed
) -> Tensor:
    """Add the observed variable to the current model."""
    dims: tuple[str, ...] = ("row",)
    if observed.outcome.ndim == 2:
        pm.modelcontext(None).add_coord("bin", np.arange(observed.outcome.shape[1]))
        dims = ("row", "bin")
    outcome = observed.outcome if likelihood.eta_is_y else observed.outcome.astype(np.int64)
    options = {"observed": pm.Data("outcome", outcome, dims=dims), "dims": dims}
    exposure = pm.Data("exposure", observed.exposure, dims="row")
    if likelihood.eta_is_y:
        # Without reported variances the sd is one number, which saves a logarithm for each row.
        uses_reported = observed.exposure.any() and "y_var_scale" in values
        sd = pt.sqrt(noise_variance(values, exposure if uses_reported else 0.0))
    match likelihood:
        case likelihoods.StudentT():
            return pm.StudentT("y", nu=values["nu"], mu=eta, sigma=sd, **options)
        case likelihoods.Censored(floor=floor, ceiling=ceiling):
            lower, upper = (limit if np.isfinite(limit) else None for limit in (floor, ceiling))
            return pm.Censored("y", pm.Normal.dist(eta, sd), lower, upper, **options)
        case likelihoods.Gaussian():
            return pm.Normal("y", eta, sd, **options)
        case likelihoods.BetaBinomial():
            a, b = (values["concentration"] * pt.sigmoid(sign * eta) for sign in (1, -1))
            return pm.BetaBinomial("y", n=exposure.astype("int64"), alpha=a, beta=b, **options)
        case likelihoods.Binomial():
            return pm.Binomial("y", n=exposure.astype("int64"), logit_p=eta, **options)
        case likelihoods.NegativeBinomial():
            mean, shape = (exposure + PSEUDOCOUNT) * pt.exp(eta), likelihood.shape(values, exposure)
            return pm.NegativeBinomial("y", mu=mean, alpha=shape, **options)
        case likelihoods.OrderedBins():
            chances = pt.exp(likelihood.log_probabilities(eta, values, pt))
            return pm.Multinomial("y", n=exposure.astype("int64"), p=chances, **options)
    raise NotImplementedError(f"The {likelihood.name} likelihood has no PyMC distribution.")
