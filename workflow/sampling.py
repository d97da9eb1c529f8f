"""`sample`: from a table or a model to MCMC draws."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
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
from gaugewise.diagnosis import Diagnosis, diagnose
from gaugewise.fitting import checked_data
from gaugewise.models.description import ATTRIBUTE, DERIVED, description_of, random_parts
from gaugewise.models.limits import require_centred, require_samplable, stored_order
from gaugewise.sampled import SampledFit

if TYPE_CHECKING:
    import pymc as pm

_PILOT_VARIABLES = 400
_PILOT_DRAWS = 120
_DEEPEST = 7
_SCALES = ("variance", "variances", "differences")


class ConvergenceWarning(UserWarning):
    """The chains should not be trusted."""


def sample(
    model: pm.Model | Measurements,
    draws: int | None = None,
    *,
    tune: int | None = None,
    chains: int | None = None,
    seed: int = 0,
    target_accept: float | None = None,
) -> SampledFit:
    """Sample a model of `gaugewise.models`, or a table's default model, with nutpie.

    `draws` and `tune` are for each chain; their defaults, and the number of chains, follow the
    model. Chains that have not converged raise a warning, and every table from them says so.
    """
    if isinstance(model, Measurements):
        model = build_model(model)
    from gaugewise.models.sampler import count_variables, draw_samples, run_size

    min_depth, is_long = 0, run_size(model, draws, tune, chains)[0] > _PILOT_DRAWS
    if is_long and count_variables(model) > _PILOT_VARIABLES:
        pilot = draw_samples(model, _PILOT_DRAWS, _PILOT_DRAWS, 2, seed, target_accept)
        min_depth = _depth_for(model, pilot)
    tree = draw_samples(model, draws, tune, chains, seed, target_accept, min_depth)
    options = {
        "draws": draws,
        "tune": tune,
        "chains": chains,
        "seed": seed,
        "target_accept": target_accept,
    }
    return replace(from_tree(model, tree), options=options)


def _depth_for(model: pm.Model, pilot: xr.DataTree) -> int:
    """A least tree depth that lets the slowest weights and parameters move, or 0 if they already do.

    NUTS turns back when most directions do. Along a few much wider ones it then takes a random
    walk, in which doubling the trajectory gives four times the effective draws.
    """
    if "draws_asked_for" in pilot["sample_stats"].attrs:
        raise KeyboardInterrupt
    fit = SampledFit(description_of(model), pilot)
    share = _diagnosis(fit).table["ess_bulk"].min() / math.prod(fit.shape)
    if not share < 0.1:
        return 0
    depth = int(np.median(pilot["sample_stats"]["depth"]))
    return min(depth + (2 if share < 0.06 else 1), _DEEPEST) if depth < _DEEPEST else 0


def from_tree(model: pm.Model, tree: xr.DataTree) -> SampledFit:
    """The fit for draws that another sampler, such as `pm.sample`, made of one of these models."""
    description = description_of(model)
    added = tuple(name for name in random_parts(model) if name not in description.own_variables)
    posterior = (
        tree["posterior"].to_dataset().drop_vars([*DERIVED, "feature", "row"], errors="ignore")
    )
    if missing := [str(v.name) for v in model.free_RVs if v.name not in posterior]:
        raise InputError(f"The draws lack the variable {missing[0]!r}. Keep all free variables.")
    samples = xr.DataTree.from_dict(
        {"posterior": posterior, "sample_stats": tree["sample_stats"].to_dataset()}
    )
    fit = SampledFit(replace(description, added_variables=added), samples)
    diagnosis = _diagnosis(fit)
    if diagnosis.problems:
        warnings.warn(" ".join(diagnosis.problems), ConvergenceWarning, stacklevel=3)
    return replace(fit, problems=diagnosis.problems)


def _diagnosis(fit: SampledFit) -> Diagnosis:
    gauge = fit.default_gauge.on(fit.data.library)
    return diagnose(fit, max_order=stored_order(fit.description, gauge, 10))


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
        if data.y_var is not None and "y_var_scale" not in working.learned.free:
            fix["y_var_scale"] = working.prior.y_var_scale
    else:
        working = laplace(data, family, observation, fix, solver=solver).working
    values = working.learned.values
    if not sample_hyperparameters:
        shape = [
            name for name in family.parameters(data.library, 1.0) if not name.endswith(_SCALES)
        ]
        fix |= {name: values[name] for name in shape}
    if observation.standardises:  # The latent's scale is then a gauge freedom, not a parameter.
        fix |= {name: values[name] for name in values if name.endswith(_SCALES)}

    from gaugewise.models.composed import Start, regression

    latent, information = working.means(rows), 1 / working.prior.noise(working.data)
    values = {**values, "mean": working.prior.mean + working.conditioned.shift}
    start = Start(values, latent, information, information * (working.data.y - latent))
    return regression(
        data,
        family,
        observation.likelihood,
        observation.curve,
        interactions=interactions,
        gauge=gauge,
        fix=fix,
        start=start,
    )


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
    named = replace(description_of(model), kernel_name=fit.learned.family, notes=fit.learned.notes)
    setattr(model, ATTRIBUTE, named)
    return model


def _require_family(family: Family, data: Measurements) -> None:
    typical = {name: p.typical for name, p in family.parameters(data.library, 1.0).items()}
    require_samplable(
        family.kernel({n: np.asarray(v) for n, v in typical.items()}, data.library), data.library
    )
