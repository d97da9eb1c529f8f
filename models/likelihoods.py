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

_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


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
            shape = likelihood.shape(values, exposure)
            odds = eta + pt.log((exposure + PSEUDOCOUNT) / shape)
            return pm.CustomDist(
                "y", odds, shape, dist=_negative_binomial, logp=_count_log_density, **options
            )
        case likelihoods.OrderedBins():
            chances = pt.exp(likelihood.log_probabilities(eta, values, pt))
            return pm.Multinomial("y", n=exposure.astype("int64"), p=chances, **options)
    raise NotImplementedError(f"The {likelihood.name} likelihood has no PyMC distribution.")


def _negative_binomial(odds: Tensor, shape: Tensor, size: Tensor) -> Tensor:
    return pm.NegativeBinomial.dist(n=shape, p=pt.sigmoid(-odds), size=size)


def _count_log_density(count: Tensor, odds: Tensor, shape: Tensor) -> Tensor:
    """PyMC's negative binomial density, without the gamma functions that take most of its time."""
    (top, a), (left, b), (right, c) = map(_log_gamma, (count + shape, shape, count + 1.0))
    ways = top - left - right + pt.log(b * c / a)
    return ways + count * odds - (count + shape) * pt.softplus(odds)


def _log_gamma(x: Tensor) -> tuple[Tensor, Tensor]:
    """log Gamma(x + 4) by Stirling's series, to 5e-10, and the ratio Gamma(x + 4) / Gamma(x)."""
    shifted, outer = x + 4, x * (x + 3)
    inverse, series = 1 / shifted, 0.0
    for coefficient in _STIRLING:
        series = series * inverse**2 + coefficient
    leading = (shifted - 0.5) * pt.log(shifted) - shifted + 0.5 * np.log(2 * np.pi)
    return leading + series * inverse, outer * (outer + 2)
