"""From a latent function to what an assay reports: an optional curve, then a likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.curves import Curve
from gaugewise.core.families.base import Parameter, Values
from gaugewise.core.hyperparameters import Hyperparameters
from gaugewise.core.likelihoods import Gaussian, Likelihood, Observed
from gaugewise.core.measurements import Measurements


@dataclass(frozen=True)
class Observation:
    likelihood: Likelihood = field(default_factory=Gaussian)
    curve: Curve | None = None

    @property
    def name(self) -> str:
        return self.likelihood.name + (f" with a {self.curve.name} curve" if self.curve else "")

    @property
    def scale(self) -> str:
        return "y" if self.likelihood.eta_is_y and self.curve is None else "latent"

    @property
    def is_gaussian(self) -> bool:
        return self == Observation()

    @property
    def standardises(self) -> bool:
        return self.curve is not None and self.curve.standardises

    def parameters(self, data: Measurements) -> dict[str, Parameter]:
        response = self.likelihood.guess(self.likelihood.read(data))
        curve = self.curve.parameters(response) if self.curve else {}
        return {**curve, **self.likelihood.parameters(data)}

    def rough_latent(self, data: Measurements) -> Measurements:
        """The table with a rough latent as its y, whose scale the default priors follow."""
        if self.scale == "y":
            return data
        response = self.likelihood.guess(self.likelihood.read(data))
        return replace(data, y=self.curve.guess(response) if self.curve else response, y_var=None)

    def response(self, latent: Any, values: Values, xp: Any = anp) -> Any:
        return self.curve(latent, values, xp) if self.curve else latent

    def log_density(self, latent: Any, values: Values, observed: Observed) -> Any:
        return self.likelihood.log_density(self.response(latent, values), values, observed)

    def information(self, latent: Floats, values: Values, observed: Observed) -> Floats:
        """Each row's expected information about the latent."""
        pull_back, response = autograd.make_vjp(lambda x: self.response(x, values))(latent)
        slope = pull_back(np.ones_like(latent))
        return slope**2 * self.likelihood.information(response, values, observed.exposure)

    def latent_shifts(self, latent: Floats, values: Values, name: str) -> Floats:
        """(rows, entries): how far the latent must move to undo a unit change in a parameter."""
        slope = autograd.elementwise_grad(self.response)(latent, values)
        origin, response = np.asarray(values[name], float), self.response(latent, values)
        steps = 1e-6 * (np.abs(origin).max() + np.ptp(response))
        moved = [
            self.response(latent, {**values, name: origin + steps * unit.reshape(origin.shape)})
            for unit in np.eye(origin.size)
        ]
        # Where the curve is flat no move would do, and rows say little about the latent anyway.
        slope = np.maximum(slope, 0.01 * slope.max() + 1e-300)
        return ((response - np.array(moved)) / (steps * slope)).T

    def exposure(self, data: Measurements, y_var: Floats, columns: Mapping[str, Any]) -> Floats:
        """That of new rows, or the training table's median where theirs does not say."""
        usual = np.median(self.likelihood.read(data).exposure)
        given = self.likelihood.exposure(y_var, columns)
        if given is None:
            return np.full(len(y_var), usual)
        return np.where(np.asarray(given, float) >= 0, given, usual)

    def predict(
        self, latent: Floats, weights: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> dict[str, Floats]:
        """Predictions on the scale of y, from (points, rows) latents with a weight each point."""
        mean, noise = self.likelihood.moments(self.response(latent, values), values, exposure, data)
        centre = weights @ mean
        variance = weights @ np.square(mean - centre)
        observed = variance + weights @ np.broadcast_to(noise, mean.shape)
        return {"mean": centre, "sd": np.sqrt(variance), "sd_observed": np.sqrt(observed)}


@dataclass(frozen=True, eq=False)
class ModelParameters(Hyperparameters):
    """A family's parameters with an observation's. `data` has the rough latent as its y."""

    observed: Mapping[str, Parameter] = field(default_factory=dict)
    priors: Mapping[str, Parameter] = field(default_factory=dict)
    """Replacements for default priors."""

    @cached_property
    def of_kernel(self) -> dict[str, Parameter]:
        return self.family.parameters(self.data.library, self.data.y_scale**2)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        defaults = {**self.of_kernel, **self.observed}
        return {name: self.priors.get(name, default) for name, default in defaults.items()}
