"""The approximate mode: a Gaussian posterior for the latent of a non-Gaussian model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gaugewise.analytic.learning import require_learnable
from gaugewise.analytic.mode import SETTLED, ModeSearch, quadrature
from gaugewise.analytic.posterior import GaussianProcess, Learned
from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.families import Family, VarianceComponents, as_family
from gaugewise.core.families.base import Values
from gaugewise.core.kernels import Kernel
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import ModelParameters, Observation
from gaugewise.core.posterior import Posterior, Summary
from gaugewise.core.rows import Rows
from gaugewise.core.scaling import ScaledRows

_ADDITIVE = VarianceComponents(1)
_CLEAR_BIAS = 0.05
"""A mean residual, in sds of the residuals, that is worth a second fit."""


@dataclass(frozen=True, eq=False, repr=False)
class LaplaceFit(Posterior):
    """An approximate posterior. `working` is the Gaussian process on the working table."""

    data: Measurements
    observation: Observation
    working: GaussianProcess

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", self.working.prior)
        object.__setattr__(self, "scale", self.observation.scale)

    @property
    def values(self) -> Values:
        """The parameters of the kernel, the curve and the likelihood."""
        return self.working.learned.values

    @property
    def conditioning(self) -> str:
        return (
            "Intervals are approximate (Laplace): 95% equal-tailed, and conditional on the fitted "
            "parameters of the kernel, the curve and the likelihood."
        )

    def predict_codes(
        self, codes: Codes, y_var: ArrayLike | None = None, columns: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        latent = self.summary(Rows.sequences(self.space, codes))
        nodes, weights = quadrature(41)
        points = latent["mean"].to_numpy() + nodes * latent["sd"].to_numpy()
        exposure = self.observation.exposure(
            self.data, self._reported(y_var, len(codes)), columns or {}
        )
        predicted = self.observation.predict(points, weights, self.values, exposure, self.data)
        return pd.DataFrame({**predicted, "latent": latent["mean"], "latent_sd": latent["sd"]})

    def log_predictive_density(self, data: Measurements) -> Floats:
        latent = self.summary(Rows.sequences(self.space, data.codes))
        observed = self.observation.likelihood.read(data)
        # A likelihood can be far narrower than the latent's posterior, so the rule is a fine one.
        nodes, total = np.linspace(-7, 7, 561), np.full(len(data), -np.inf)
        for node, log_weight in zip(
            nodes, -(nodes**2) / 2 - np.log(np.exp(-(nodes**2) / 2).sum()), strict=True
        ):
            point = latent["mean"].to_numpy() + node * latent["sd"].to_numpy()
            total = np.logaddexp(
                total, log_weight + self.observation.log_density(point, self.values, observed)
            )
        return total

    def chance_above(self, codes: Codes, reference: Codes | float) -> Floats:
        return self.working.chance_above(codes, reference)

    def draws_many_rows(self, letters: Mask) -> bool:
        return self.working.draws_many_rows(letters)

    def _summarise(self, rows: ScaledRows) -> Summary:
        return self.working._summarise(rows)

    def _covariance(self, rows: ScaledRows) -> tuple[Floats, Floats]:
        return self.working._covariance(rows)

    def _means(self, rows: ScaledRows) -> Floats:
        return self.working._means(rows)

    def _draws(self, rows: ScaledRows, count: int | None, rng: np.random.Generator) -> Floats:
        return self.working._draws(rows, count, rng)

    def __repr__(self) -> str:
        learned = self.working.learned
        numbers = [f"{n} {float(v):.3g}" for n, v in self.values.items() if np.ndim(v) == 0]
        return "\n".join(
            [
                f"Approximate (Laplace) posterior on {self.data!r}",
                f"Model: {self.observation.name}; kernel {learned.family}",
                *([f"Parameters: {', '.join(numbers)}"] if numbers else []),
                *learned.notes,
                f"Solver: {self.working.solver_type.name}",
            ]
        )


def laplace(
    data: Measurements,
    kernel: str | Family | Kernel,
    observation: Observation,
    fix: Mapping[str, ArrayLike] | None = None,
    *,
    solver: str = "auto",
) -> LaplaceFit:
    """Find the mode, and learn what is not in `fix` in turns with it."""
    family, fix = as_family(kernel), dict(fix or {})
    options = {"kernel": kernel, "fix": fix, "solver": solver}
    working, residuals = _approximate(data, family, observation, fix, solver)
    notes, bias = working.learned.notes, _bias(residuals)
    # Variances that follow the measured value, and not the true one, pull the fit to one side.
    if "y_var_scale" in working.learned.free and bias > max(_CLEAR_BIAS, 4 / len(data) ** 0.5):
        other, errors = _approximate(data, family, observation, fix | {"y_var_scale": 0}, solver)
        if _bias(errors) < bias / 2:
            working = other
            notes = (
                *other.learned.notes,
                f"Reported variances are not used: the mean residual is {residuals.mean():.3g} "
                f"with them, and {errors.mean():.3g} without.",
            )
    learned = replace(working.learned, notes=notes, options=options)
    return LaplaceFit(data, observation, replace(working, learned=learned))


def _approximate(
    data: Measurements,
    family: Family,
    observation: Observation,
    fix: Mapping[str, ArrayLike],
    solver: str,
) -> tuple[GaussianProcess, Floats]:
    """The process on the working table, and the residuals of y."""
    rough = replace(observation.rough_latent(data), y_var=None)
    own = observation.parameters(data)
    parameters = ModelParameters(family, rough, fix, own)
    if parameters.free:
        require_learnable(rough)
    # A flexible latent could imitate the curve, so the curve is first fitted to an additive one.
    stages, learns_kernel = [parameters], set(parameters.free) & set(parameters.of_kernel)
    if observation.curve and family != _ADDITIVE and learns_kernel:
        kept = {name: value for name, value in fix.items() if name not in parameters.of_kernel}
        stages.insert(0, ModelParameters(_ADDITIVE, rough, kept, own))
    search = ModeSearch(data, observation, solver, stages[0])
    for stage in stages:
        rounds, change = search.learn(stage)
    table, prior = search.finish(parameters)
    ending = f"; the last moved the latent by {change:.2g} sd" if change > SETTLED else ""
    note = f"Parameters learned in {rounds} rounds{ending}."
    learned = Learned(family.name, search.values, tuple(parameters.free), (note,))
    return GaussianProcess(table, prior, solver, learned), search.residuals()


def _bias(residuals: Floats) -> float:
    return abs(float(residuals.mean())) / (float(residuals.std()) or 1.0)
