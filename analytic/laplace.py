"""The approximate mode: a Gaussian posterior for the latent of a non-Gaussian model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gaugewise.analytic.learning import is_clearly_worse, require_learnable
from gaugewise.analytic.mode import ModeSearch, quadrature
from gaugewise.analytic.partition import MOST_HELD_OUT, shuffled_ranks
from gaugewise.analytic.posterior import GaussianProcess, Learned
from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.families import ByCondition, Family, VarianceComponents, as_family
from gaugewise.core.families.base import Values
from gaugewise.core.kernels import Kernel
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import ModelParameters, Observation
from gaugewise.core.posterior import Posterior, Summary
from gaugewise.core.rows import Rows
from gaugewise.core.scaling import ScaledRows
from gaugewise.core.space import has_conditions

_LEAST_TO_HOLD_OUT = 1000
_CLEAR_BIAS = 0.17
"""A mean residual, in sds of the residuals, that adds 3% to the squared error."""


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
    seed: int = 0,
) -> LaplaceFit:
    """Find the mode, and learn what is not in `fix` in turns with it."""
    family, fix = as_family(kernel), dict(fix or {})
    stages = _stages(data, family, observation, fix)
    if stages[-1].free:
        require_learnable(stages[-1].data)
    training, held_out = data, None
    if len(stages) > 1 and len(data.distinct) >= _LEAST_TO_HOLD_OUT:
        held = shuffled_ranks(data, seed) < min(len(data.distinct) // 5, MOST_HELD_OUT)
        training, held_out = data.take(~held), data.take(held)
    search, notes = ModeSearch(training, observation, solver, stages[0]), []
    ending, residuals = search.learn(stages[0]), search.residuals()

    # Variances that follow the measured value, and not the true one, pull the fit to one side.
    is_biased = _bias(residuals) > max(_CLEAR_BIAS, 4 / len(training) ** 0.5)
    if is_biased and {"y_var_scale", "noise_var"} <= stages[0].free.keys():
        plain = _stages(data, family, observation, fix | {"y_var_scale": 0})
        other = ModeSearch(training, observation, solver, plain[0])
        other_ending, errors = other.learn(plain[0]), other.residuals()
        if _bias(errors) < _bias(residuals) / 2:
            stages, search, ending = plain, other, other_ending
            notes.append(
                f"Reported variances are not used: the mean residual was {residuals.mean():.3g} "
                f"with them, and {errors.mean():.3g} without."
            )
    if observation.curve and len(stages) > 1:
        is_curve_fixed = bool(observation.curve.parameters(data.y).keys() & fix.keys())
        search, ending = _free_the_latent(search, stages[-1], held_out, is_curve_fixed)
    table, prior = search.finish(stages[-1], data)
    options = {"kernel": kernel, "fix": fix, "solver": solver, "seed": seed}
    learned = Learned(family.name, search.values, tuple(stages[-1].free), (*notes, ending), options)
    return LaplaceFit(data, observation, GaussianProcess(table, prior, solver, learned))


def _free_the_latent(
    search: ModeSearch,
    parameters: ModelParameters,
    held_out: Measurements | None,
    is_curve_fixed: bool,
) -> tuple[ModeSearch, str]:
    """Go on from an additive latent to a flexible one, and say how learning ended.

    A curve moves very slowly once the latent can make up for it. So the additive latent's curve
    competes with a nearly straight one, under which the fit is close to the Gaussian model's.
    That one must win clearly, since it gives up most of what a curve is for.
    """
    if held_out is None or is_curve_fixed:
        return search, search.learn(parameters, held_out)
    straight = search.straightened()
    straight_ending = straight.learn(parameters, held_out)
    ending = search.learn(parameters, held_out, straight.held_out_errors)
    errors, others = search.held_out_errors, straight.held_out_errors
    choice = (
        f"On {len(held_out):,} held-out rows, the mean squared error was {errors.mean():.4g} from "
        f"an additive latent's curve, and {others.mean():.4g} from a nearly straight one."
    )
    if is_clearly_worse(errors, others):
        return straight, f"{choice} The second was kept. {straight_ending}"
    return search, f"{choice} The first was kept. {ending}"


def _stages(
    data: Measurements, family: Family, observation: Observation, fix: Mapping[str, ArrayLike]
) -> list[ModelParameters]:
    """A flexible latent could imitate the curve, so an additive one goes first."""
    rough, own = replace(observation.rough_latent(data), y_var=None), observation.parameters(data)
    parameters = ModelParameters(family, rough, fix, own)
    additive = ByCondition(1) if has_conditions(data.space) else VarianceComponents(1)
    if observation.curve and family != additive and parameters.free.keys() & parameters.of_kernel:
        kept = {name: value for name, value in fix.items() if name not in parameters.of_kernel}
        return [ModelParameters(additive, rough, kept, own), parameters]
    return [parameters]


def _bias(residuals: Floats) -> float:
    return abs(float(residuals.mean())) / (float(residuals.std()) or 1.0)
