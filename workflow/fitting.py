"""`fit`: the posterior without sampling."""

from __future__ import annotations

from collections.abc import Mapping

from numpy.typing import ArrayLike

from gaugewise.analytic import learning
from gaugewise.analytic.laplace import LaplaceFit, laplace
from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.choices import KernelChoice, family_for, is_auto, observation_for
from gaugewise.core.conditions import join_conditions
from gaugewise.core.curves import Curve
from gaugewise.core.errors import InputError
from gaugewise.core.likelihoods import Likelihood
from gaugewise.core.measurements import Measurements
from gaugewise.core.prior import Prior


def fit(
    data: Measurements,
    kernel: KernelChoice | Prior = "auto",
    fix: Mapping[str, ArrayLike] | None = None,
    *,
    model: str | Likelihood = "gaussian",
    curve: str | Curve | None = None,
    floor: float | None = None,
    ceiling: float | None = None,
    solver: str = "auto",
    seed: int = 0,
) -> GaussianProcess | LaplaceFit:
    """The closed-form posterior, with every hyperparameter that is not in `fix` learned.

    `kernel` is a name such as `jenga` or `pairwise`, a family, a kernel, or a whole `Prior`. With
    `auto`, held-out error chooses the family. Any `model` but `gaussian`, and any `curve`, has no
    closed form, and gives an approximate (Laplace) posterior.
    """
    data = checked_data(data)
    observation = observation_for(data, model, curve, floor, ceiling)
    if isinstance(kernel, Prior):
        if fix or not observation.is_gaussian:
            raise InputError("A Prior fixes the whole Gaussian model. Give its kernel instead.")
        return GaussianProcess(data, kernel, solver)
    if observation.is_gaussian:
        chosen = kernel if is_auto(kernel) else family_for(data, kernel, observation)
        return learning.fit(data, chosen, fix, solver=solver, seed=seed)
    family = family_for(data, kernel, observation)
    return laplace(data, family, observation, fix, solver=solver, seed=seed)


def checked_data(data: Measurements) -> Measurements:
    if not isinstance(data, Measurements):
        raise InputError(f"Give the result of read_measurements, not a {type(data).__name__}.")
    return join_conditions(data)
