"""Weight-space regression with the gauge-specific prior of Theorem 1 and Gaussian noise."""

from __future__ import annotations

import math

import numpy as np
import pymc as pm
import scipy.linalg

from gaugewise.core.errors import InputError
from gaugewise.core.expansion import Expansion
from gaugewise.core.families import Parameter
from gaugewise.core.gauges import Gauge
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.prior import Prior
from gaugewise.core.regularizers import Regularizer
from gaugewise.models.composed import Start, finish, mean_variable, regression
from gaugewise.models.description import Description, LatentTerm
from gaugewise.models.limits import require_centred
from gaugewise.models.linear import given

FORMS = ("kronecker", "centred")


def weight_space(
    data: Measurements, prior: Prior, gauge: Gauge | None = None, form: str = "kronecker"
) -> pm.Model:
    """y ~ N(Phi w, noise) with w ~ N(mean, Lambda^-1) and Lambda = Phi' K^-1 Phi + B'B.

    The `centred` form is that, literally, with one variable `w` for each feature. The `kronecker`
    form is the same model in coordinates that need no dense matrix.
    """
    prior.noise(data)
    gauge = gauge or Gauge.supported_by(data.library)
    noise = {"noise_var": prior.noise_var, "y_var_scale": prior.y_var_scale}
    if form.lower() in ("centred", "centered"):
        return _centred(data, prior, gauge, noise)
    if form.lower() != "kronecker":
        raise InputError(f"Unknown form {form!r}. Choose from {', '.join(FORMS)}.")
    start = Start({}, latent=data.y)
    if prior.mean_var == 0:
        return regression(
            data, prior.kernel, gauge=gauge, fix={**noise, "mean": prior.mean}, start=start
        )
    mean = Parameter("identity", prior.mean, (math.sqrt(prior.mean_var),))
    return regression(
        data, prior.kernel, gauge=gauge, fix=noise, priors={"mean": mean}, start=start
    )


def _centred(data: Measurements, prior: Prior, gauge: Gauge, noise: dict[str, float]) -> pm.Model:
    space = data.space
    require_centred(space)
    site_gauge = gauge.on(data.library)
    regularizer = Regularizer.for_prior(prior.kernel, site_gauge)
    features = regularizer.features
    rows = features.rows(site_gauge)
    ones = rows.product(rows.sums)  # The gauge's weights of the function that is 1 everywhere.
    precision = regularizer.dense()
    root = scipy.linalg.cholesky(scipy.linalg.inv(precision, assume_a="pos"), lower=True)
    with pm.Model(coords={"row": np.arange(len(data)), "all_features": features.labels}) as model:
        mean = mean_variable(prior, data.y_scale)
        centre = (prior.mean + (0.0 if mean is None else mean)) * ones
        w = pm.MvNormal("w", centre, chol=root, dims="all_features")
        term = LatentTerm("w", Expansion.one_hot(space, features.words), ones)
        fixed = {name: np.array(value) for name, value in noise.items()}
        description = Description(
            data, prior, gauge, (term,), Observation(), fixed=fixed, form="centred"
        )
        finish(
            description, [w - centre], mean, {n: given(f"{n}_fixed", v) for n, v in fixed.items()}
        )
    return model
