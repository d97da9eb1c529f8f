"""Turning the names that users give into a likelihood, a curve and a kernel family."""

from __future__ import annotations

import math

from gaugewise.core.basis import grid_size
from gaugewise.core.curves import CURVES, Curve
from gaugewise.core.errors import InputError
from gaugewise.core.families import ByCondition, Family, VarianceComponents, as_family
from gaugewise.core.families.products import flexible_family
from gaugewise.core.kernels import Kernel
from gaugewise.core.likelihoods import LIKELIHOODS, Censored, Likelihood
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.space import has_conditions

GLOBAL_EPISTASIS = "global-epistasis"
MODEL_NAMES = (*LIKELIHOODS, GLOBAL_EPISTASIS)
_SMALL_GRID = 200_000

type KernelChoice = str | Family | Kernel


def is_auto(kernel: KernelChoice) -> bool:
    return isinstance(kernel, str) and kernel.lower() == "auto"


def named_model(model: str | Likelihood, curve: str | Curve | None) -> tuple[str, Curve | None]:
    """The likelihood's name, and the curve."""
    name = model.lower().replace("_", "-") if isinstance(model, str) else model.name
    if name == GLOBAL_EPISTASIS:
        name, curve = "gaussian", curve or "sigmoid"
    if isinstance(model, str) and name not in LIKELIHOODS:
        raise InputError(f"Unknown model {model!r}. Choose from {', '.join(MODEL_NAMES)}.")
    if isinstance(curve, str):
        if curve not in CURVES:
            raise InputError(f"Unknown curve {curve!r}. Choose from {', '.join(CURVES)}.")
        curve = CURVES[curve]()
    return name, curve


def observation_for(
    data: Measurements,
    model: str | Likelihood,
    curve: str | Curve | None,
    floor: float | None,
    ceiling: float | None,
) -> Observation:
    """The model that these options name, with the table checked against it."""
    name, curve = named_model(model, curve)
    likelihood: Likelihood
    if floor is not None or ceiling is not None:
        if name not in ("gaussian", "censored"):
            raise InputError(f"A floor or a ceiling belongs to the censored model, not to {name}.")
        likelihood = Censored(
            -math.inf if floor is None else floor, math.inf if ceiling is None else ceiling
        )
    elif not isinstance(model, str):
        likelihood = model
    else:
        likelihood = Censored.at_ties(data) if name == "censored" else LIKELIHOODS[name]()
    likelihood.read(data)
    return Observation(likelihood, curve)


def family_for(
    data: Measurements, kernel: KernelChoice, observation: Observation, sparse: bool = False
) -> Family:
    """The family that `kernel` names. For `auto`, one that suits a model with no closed form."""
    if not is_auto(kernel):
        family = as_family(kernel)
    elif sparse or observation.curve or grid_size(data.library.counts > 0) > _SMALL_GRID:
        family = VarianceComponents(1)
    else:
        family = flexible_family(data.library)
    if has_conditions(data.space) and type(family) is VarianceComponents and family.max_order:
        return ByCondition(family.max_order)
    return family
