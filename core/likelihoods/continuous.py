"""Likelihoods of a measured number, whose noise has the scale y_var_scale * y_var + noise_var."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np
import scipy.special
from autograd.extend import defvjp, primitive
from autograd.scipy.special import gammaln

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.families.base import Parameter, Values
from gaugewise.core.hyperparameters import noise_parameters
from gaugewise.core.likelihoods.base import Likelihood, Observed, row_text
from gaugewise.core.measurements import Measurements


def noise_variance(values: Values, y_var: Any) -> Any:
    return values.get("y_var_scale", 0.0) * y_var + values["noise_var"]


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """Normal noise, with the reported variances if the table has them."""

    name = "gaussian"
    eta_is_y = True

    def read(self, data: Measurements) -> Observed:
        return Observed(data.y, np.zeros(len(data)) if data.y_var is None else data.y_var)

    def exposure(self, y_var: Floats, columns: Mapping[str, Any]) -> Floats | None:
        return y_var

    def parameters(self, data: Measurements) -> dict[str, Parameter]:
        return noise_parameters(data)

    def guess(self, observed: Observed) -> Floats:
        return observed.outcome

    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        variance = noise_variance(values, observed.exposure)
        return -0.5 * ((observed.outcome - eta) ** 2 / variance + anp.log(2 * np.pi * variance))

    def information(self, eta: Floats, values: Values, exposure: Floats) -> Floats:
        return np.ones_like(eta) / noise_variance(values, exposure)

    def moments(
        self, eta: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> tuple[Floats, Floats]:
        return eta, noise_variance(values, exposure)

    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        return rng.normal(eta, np.sqrt(noise_variance(values, exposure)))


@dataclass(frozen=True)
class StudentT(Gaussian):
    """Heavy-tailed noise with `nu` degrees of freedom, which discounts outliers."""

    name = "student-t"

    def parameters(self, data: Measurements) -> dict[str, Parameter]:
        # Above 2, so that a new measurement has a finite sd.
        return {**noise_parameters(data), "nu": Parameter("log", 6.0, (1.0,), 2.1, 0.1)}

    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        nu = values["nu"]
        spread = nu * noise_variance(values, observed.exposure)
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * anp.log(np.pi * spread)
        return constant - (nu + 1) / 2 * anp.log1p((observed.outcome - eta) ** 2 / spread)

    def information(self, eta: Floats, values: Values, exposure: Floats) -> Floats:
        return super().information(eta, values, exposure) * (values["nu"] + 1) / (values["nu"] + 3)

    def moments(
        self, eta: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> tuple[Floats, Floats]:
        nu = np.asarray(values["nu"], float)
        inflation = np.divide(nu, nu - 2, out=np.full_like(nu, np.inf), where=nu > 2)
        return eta, noise_variance(values, exposure) * inflation

    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        noise = rng.standard_t(values["nu"], eta.shape)
        return eta + np.sqrt(noise_variance(values, exposure)) * noise


@dataclass(frozen=True)
class Censored(Gaussian):
    """Normal noise, reported as `floor` or `ceiling` when the value lies beyond it."""

    floor: float = -np.inf
    ceiling: float = np.inf
    name = "censored"

    @classmethod
    def at_ties(cls, data: Measurements) -> Censored:
        """Limits at the lowest and the highest y, where several rows share that exact value."""
        tied = [
            (data.y == end).sum() >= max(3, 0.005 * len(data))
            for end in (data.y.min(), data.y.max())
        ]
        if not any(tied):
            raise InputError(
                "The censored model needs --floor or --ceiling: no run of equal values at either "
                "end of y shows where the assay stops."
            )
        floor, ceiling = np.where(tied, [data.y.min(), data.y.max()], [-np.inf, np.inf])
        return cls(float(floor), float(ceiling))

    def read(self, data: Measurements) -> Observed:
        if not self.floor < self.ceiling:
            raise InputError(
                f"The floor, {self.floor}, must lie below the ceiling, {self.ceiling}."
            )
        outcome = np.clip(data.y, self.floor, self.ceiling)
        if not ((outcome > self.floor) & (outcome < self.ceiling)).any():
            raise InputError(
                f"No y lies between the floor and ceiling; {row_text(data, 0)} has {data.y[0]:g}."
            )
        return Observed(outcome, super().read(data).exposure)

    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        y = observed.outcome
        side = 1.0 * (y <= self.floor) - (y >= self.ceiling)
        beyond = _log_ndtr(side * (y - eta) / anp.sqrt(noise_variance(values, observed.exposure)))
        return anp.where(side + 0 * eta != 0, beyond, super().log_density(eta, values, observed))

    def information(self, eta: Floats, values: Values, exposure: Floats) -> Floats:
        variance = noise_variance(values, exposure)
        low, high = self._standard_limits(eta, variance)
        inside = scipy.special.ndtr(high) - scipy.special.ndtr(low)
        inside += low * _density(low) - high * _density(high)
        return (inside + _density(low) * _hazard(low) + _density(high) * _hazard(-high)) / variance

    def moments(
        self, eta: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> tuple[Floats, Floats]:
        variance = noise_variance(values, exposure)
        low, high = self._standard_limits(eta, variance)
        below, above = scipy.special.ndtr(low), scipy.special.ndtr(-high)
        first = low * below + high * above + _density(low) - _density(high)
        second = (low**2 - 1) * below + (high**2 - 1) * above + 1
        second += low * _density(low) - high * _density(high)
        mean = np.clip(eta + np.sqrt(variance) * first, self.floor, self.ceiling)
        mean = np.where(low >= _FAR, self.floor, np.where(high <= -_FAR, self.ceiling, mean))
        return mean, variance * np.maximum(second - first**2, 0)

    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        return np.clip(super().draw(eta, values, exposure, rng), self.floor, self.ceiling)

    def _standard_limits(self, eta: Floats, variance: Floats) -> tuple[Floats, Floats]:
        low, high = ((limit - eta) / np.sqrt(variance) for limit in (self.floor, self.ceiling))
        return np.clip(low, -_FAR, _FAR), np.clip(high, -_FAR, _FAR)


_FAR = 30.0


def _density(x: Floats) -> Floats:
    return np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi)


def _hazard(x: Floats) -> Floats:
    """The normal density over the distribution function."""
    return np.sqrt(2 / np.pi) / scipy.special.erfcx(-x / np.sqrt(2))


_log_ndtr = primitive(scipy.special.log_ndtr)
defvjp(_log_ndtr, lambda _, x: lambda gradient: gradient * _hazard(x))
