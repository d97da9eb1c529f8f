"""`build_model`: a PyMC model whose hyperparameters and starting point come from a quick fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.analytic import learning
from gaugewise.analytic.laplace import laplace
from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.choices import KernelChoice, family_for, is_auto, observation_for
from gaugewise.core.curves import Curve
from gaugewise.core.errors import InputError
from gaugewise.core.families import Family
from gaugewise.core.families.products import flexible_family
from gaugewise.core.gauges import Gauge
from gaugewise.core.likelihoods import Likelihood
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.rows import Rows
from gaugewise.fitting import checked_data
from gaugewise.models.description import ATTRIBUTE, description_of
from gaugewise.models.limits import require_centred, require_samplable

if TYPE_CHECKING:
    import pymc as pm

_SCALES = ("variance", "variances", "differences")


def build_model(
    data: Measurements,
    kernel: KernelChoice = "auto",
    fix: Mapping[str, ArrayLike] | None = None,
    *,
    model: str | Likelihood = "gaussian",
    curve: str | Curve | None = None,
    floor: float | None = None,
    ceiling: float | None = None,
    interactions: str | None = None,
    sample_hyperparameters: bool = False,
    gauge: Gauge | None = None,
    form: str = "kronecker",
    solver: str = "auto",
    seed: int = 0,
) -> pm.Model:
    """A model of the collection, with its hyperparameters and starting point from a quick fit.

    The Gaussian model is conditional on the fitted hyperparameters, so that it has a closed form.
    Other models sample the parameters of the likelihood and the curve, and the kernel's variances,
    and keep its fitted shape. With `sample_hyperparameters`, all that is not in `fix` is sampled.
    """
    data, fix = checked_data(data), dict(fix or {})
    observation = observation_for(data, model, curve, floor, ceiling)
    (gauge or Gauge.zero_sum()).on(data.library)
    if observation.is_gaussian and not (interactions or sample_hyperparameters):
        return model_of(samplable_fit(data, kernel, fix, form, solver, seed), gauge, form)
    if form != "kronecker":
        raise InputError("Only the Gaussian model with fixed hyperparameters has a centred form.")
    family = family_for(data, kernel, observation, sparse=bool(interactions))
    _require_family(family, data)
    rows = Rows.sequences(data.space, data.codes)
    if observation.is_gaussian:
        working = learning.fit(data, family, fix, solver=solver, seed=seed)
    else:
        working = laplace(data, family, observation, fix, solver=solver, seed=seed).working
    values, notes = working.learned.values, []
    if "y_var_scale" in values.keys() - {*working.learned.free, *fix}:
        fix["y_var_scale"] = values["y_var_scale"]
        notes.append("Reported variances are not used, since the quick fit did better without.")
    if not sample_hyperparameters:
        shape = [
            name for name in family.parameters(data.library, 1.0) if not name.endswith(_SCALES)
        ]
        fix |= {name: values[name] for name in shape}
    if observation.standardises:  # The latent's scale is then a gauge freedom, not a parameter.
        fix |= {name: values[name] for name in values if name.endswith(_SCALES)}

    from gaugewise.models.composed import Start, regression

    latent, information = working.means(rows), 1 / working.prior.noise(working.data)
    values = {**values, "mean": np.array(working.prior.mean + working.conditioned.shift)}
    start = Start(values, latent, information, information * (working.data.y - latent))
    built = regression(
        data,
        family,
        observation.likelihood,
        observation.curve,
        interactions=interactions,
        gauge=gauge,
        fix=fix,
        start=start,
    )
    return _described(built, notes=tuple(notes))


def samplable_fit(
    data: Measurements,
    kernel: KernelChoice,
    fix: Mapping[str, Any] | None,
    form: str = "kronecker",
    solver: str = "auto",
    seed: int = 0,
) -> GaussianProcess:
    """The closed-form fit of a Gaussian model, once it is known to be small enough to sample."""
    family = (
        flexible_family(data.library)
        if is_auto(kernel)
        else family_for(data, kernel, Observation())
    )
    if form != "kronecker":
        require_centred(data.space)
    _require_family(family, data)
    return learning.fit(
        data, kernel if is_auto(kernel) else family, fix, solver=solver, seed=seed, sums=False
    )


def model_of(fit: GaussianProcess, gauge: Gauge | None, form: str) -> pm.Model:
    """The weight-space model with the prior of a closed-form fit."""
    from gaugewise.models.gaussian import weight_space

    model = weight_space(fit.data, fit.prior, gauge, form)
    return _described(model, kernel_name=fit.learned.family, notes=fit.learned.notes)


def _described(model: pm.Model, **changes: Any) -> pm.Model:
    setattr(model, ATTRIBUTE, replace(description_of(model), **changes))
    return model


def _require_family(family: Family, data: Measurements) -> None:
    typical = {name: p.typical for name, p in family.parameters(data.library, 1.0).items()}
    require_samplable(
        family.kernel({n: np.asarray(v) for n, v in typical.items()}, data.library), data.library
    )
