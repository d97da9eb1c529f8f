"""Weight-space regression with the gauge-specific prior of Theorem 1 and Gaussian noise."""

from __future__ import annotations

import math

import numpy as np
import pymc as pm

from gaugewise.core.errors import InputError
from gaugewise.core.expansion import Expansion
from gaugewise.core.families import Parameter
from gaugewise.core.gauges import Gauge
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.prior import Prior
from gaugewise.core.regularizers import Regularizer
from gaugewise.core.rows import Rows
from gaugewise.models.composed import finish, regression
from gaugewise.models.coordinates import Metric, scaled_normal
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
    if prior.mean_var == 0:
        return regression(data, prior.kernel, gauge=gauge, fix={**noise, "mean": prior.mean})
    mean = Parameter("identity", prior.mean, (math.sqrt(prior.mean_var),))
    return regression(data, prior.kernel, gauge=gauge, fix=noise, priors={"mean": mean})


def _centred(data: Measurements, prior: Prior, gauge: Gauge, noise: dict[str, float]) -> pm.Model:
    space = data.space
    require_centred(space)
    site_gauge = gauge.on(data.library)
    regularizer = Regularizer.for_prior(prior.kernel, site_gauge)
    features = regularizer.features
    rows = features.rows(site_gauge)
    ones = rows.product(rows.sums)  # The gauge's weights of the function that is 1 everywhere.
    precision = regularizer.dense()
    expansion = Expansion.one_hot(space, features.words)
    design = expansion.loadings(Rows.sequences(space, data.distinct))
    information = np.bincount(data.group, 1 / prior.noise(data))
    metric = Metric(precision + design.T @ (information[:, None] * design))
    with pm.Model(coords={"row": np.arange(len(data)), "all_features": features.labels}) as model:
        spread = math.sqrt(prior.mean_var)
        mean = (
            scaled_normal("mean", 0.0, spread, 0.0, min(spread, data.y_scale)) if spread else None
        )
        centre = (prior.mean + (0.0 if mean is None else mean)) * ones
        w = pm.MvNormal("w", centre, tau=precision, dims="all_features", transform=metric)
        term = LatentTerm("w", expansion, ones)
        fixed = {name: np.array(value) for name, value in noise.items()}
        description = Description(
            data, prior, gauge, (term,), Observation(), fixed=fixed, form="centred"
        )
        finish(description, [w - centre], mean, {n: given(v) for n, v in fixed.items()})
    return model
