"""`sample`: from a table or a model to MCMC draws."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from gaugewise.building import build_model
from gaugewise.core.errors import InputError
from gaugewise.core.measurements import Measurements
from gaugewise.diagnosis import Diagnosis, diagnose
from gaugewise.models.description import DERIVED, description_of, random_parts
from gaugewise.models.limits import stored_order
from gaugewise.sampled import SampledFit

if TYPE_CHECKING:
    import pymc as pm

_PILOT_VARIABLES = 400
_PILOT_DRAWS = 120
_DEEPEST = 7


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
    """A least tree depth that lets the slowest weights and parameters move, or 0 if they do.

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
