"""The approximate mode: a Gaussian posterior for the latent of a non-Gaussian model.

Near its mode, each row's likelihood is replaced by a normal one. That gives a working table, which
the closed-form solvers fit. Slopes and curvatures are averaged over the latent's own uncertainty,
since a saturated row has none at the mode itself and yet rules out half of the line.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gaugewise.analytic.conditioning import Conditioned
from gaugewise.analytic.evidence import Objective, ParameterVector, maximise
from gaugewise.analytic.learning import require_learnable
from gaugewise.analytic.optimiser import climb
from gaugewise.analytic.posterior import GaussianProcess, Learned
from gaugewise.analytic.routes import Route
from gaugewise.analytic.solvers import Solver, named_solver, pick_solver, structured_costs
from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.errors import ConvergenceError
from gaugewise.core.families import Family, VarianceComponents, as_family
from gaugewise.core.families.base import Values
from gaugewise.core.hyperparameters import Hyperparameters
from gaugewise.core.kernels import Kernel
from gaugewise.core.likelihoods import Observed
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import ModelParameters, Observation
from gaugewise.core.posterior import Posterior, Summary
from gaugewise.core.prior import Prior
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.scaling import ScaledRows

_ADDITIVE = VarianceComponents(1)
_EXACT_NOISE = {"noise_var": 0.0, "y_var_scale": 1.0}
_ROUNDS = 15
_SETTLED = 0.05
_MODE_STEPS = 200
_MOST_ROWS = 30_000
"""A few parameters need no more rows than this."""


def quadrature(points: int) -> tuple[Floats, Floats]:
    """Nodes, as a column, and weights for the mean over a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    return nodes[:, None], weights / weights.sum()


_NODES, _WEIGHTS = quadrature(9)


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
    rough = replace(observation.rough_latent(data), y_var=None)
    own = observation.parameters(data)
    parameters = ModelParameters(family, rough, fix, own)
    if parameters.free:
        require_learnable(rough)
    # A flexible latent could imitate the curve, so the curve is first fitted to an additive one.
    stages = [parameters]
    if (
        observation.curve
        and family != _ADDITIVE
        and set(parameters.free) & set(parameters.of_kernel)
    ):
        kept = {name: value for name, value in fix.items() if name not in parameters.of_kernel}
        stages.insert(0, ModelParameters(_ADDITIVE, rough, kept, own))
    state, values = _Latent(data, observation, solver), stages[0].typical()
    state.start(stages[0], values)
    for stage in stages:
        start = {**stage.typical(), **{name: values[name] for name in own}}
        values, rounds, change = state.learn(stage, values if stage is stages[0] else start)
    values |= state.best_parameters(parameters, values)
    prior = _working_hyperparameters(parameters).prior({**values, **_EXACT_NOISE})
    working = state.find_mode(prior, values, _MODE_STEPS, 0.003, must_converge=True).data
    ending = f"; the last moved the latent by {change:.2g} sd" if change > _SETTLED else ""
    note = f"Parameters learned in {rounds} rounds{ending}."
    options = {"kernel": kernel, "fix": fix, "solver": solver}
    learned = Learned(family.name, values, tuple(parameters.free), (note,), options)
    return LaplaceFit(data, observation, GaussianProcess(working, prior, solver, learned))


def _working_hyperparameters(
    parameters: ModelParameters, noise: Mapping[str, float] = _EXACT_NOISE
) -> Hyperparameters:
    """The kernel's parameters, for a working table whose variances are as given."""
    fixed = {n: v for n, v in parameters.fixed.items() if n in (*parameters.of_kernel, "mean")}
    rough = parameters.data
    unit = rough.with_values(rough.y, np.full(len(rough), 0.1 * rough.y_scale**2))
    return Hyperparameters(parameters.family, unit, {**fixed, **noise})


def _solver_for(kernel: Kernel, data: Measurements, name: str) -> type[Solver]:
    """The cheapest solver for many solves, which need only rough variances."""
    if name != "auto":
        return named_solver(name)
    costs = structured_costs(kernel, data.distinct)
    best = min(costs, key=costs.__getitem__, default=None)
    if best is not None and 5 * costs[best] < len(data.distinct) ** 3:
        return best
    return pick_solver(kernel, data.distinct)


class _Latent:
    """The current normal approximation to the latent, at the distinct sequences."""

    def __init__(self, data: Measurements, observation: Observation, solver: str) -> None:
        self._data, self._observation, self._solver_name = data, observation, solver
        self._observed = observation.likelihood.read(data)
        self._rows = Rows.sequences(data.space, data.distinct)

    def start(self, parameters: ModelParameters, values: dict[str, Floats]) -> None:
        """From a Gaussian fit to the rough latent, whose kernel replaces that in `values`."""
        hyper = _working_hyperparameters(parameters, {"y_var_scale": 0})
        found = self._maximise(hyper, hyper.data, hyper.typical(), 25)
        values |= {name: found[name] for name in parameters.of_kernel}
        conditioned = Conditioned(hyper.data, hyper.prior(found), self.solver)
        self.mean, self.variance = self._fitted(conditioned), conditioned.fitted_variance() + 1e-300
        self._least_information = 1e-6 / hyper.data.y_scale**2

    def learn(
        self, parameters: ModelParameters, values: dict[str, Floats]
    ) -> tuple[dict[str, Floats], int, float]:
        """Take turns between the observation's parameters, the kernel's, and the mode."""
        values, exact = dict(values), _working_hyperparameters(parameters)
        # The noise and the kernel's fine detail trade off. Taking turns between those two would
        # crawl, so a factor on the noise is learned with the kernel.
        noises = [name for name in _EXACT_NOISE if name in parameters.observed]
        joint = bool(noises) and all(n in parameters.free or not values[n] for n in noises)
        hyper = _working_hyperparameters(parameters, {"noise_var": 0}) if joint else exact
        rounds, change = 0, np.inf
        with progress("Finding the mode", _ROUNDS) as advance:
            while rounds < _ROUNDS and (rounds < 3 or change > _SETTLED):
                before, rounds = self.mean, rounds + 1
                values |= self.best_parameters(parameters, values)
                start = {**values, **_EXACT_NOISE}
                found = self._maximise(hyper, self.working(values), start, 25 if rounds == 1 else 8)
                values |= {name: found[name] for name in parameters.of_kernel}
                values |= {
                    name: values[name] * np.clip(found["y_var_scale"], 0.2, 5) for name in noises
                }
                self.update_variance(
                    self.find_mode(exact.prior({**values, **_EXACT_NOISE}), values, 3, 0.05)
                )
                change = float(np.sqrt(np.mean((self.mean - before) ** 2 / self.variance)))
                advance()
        return values, rounds, change

    def _maximise(
        self, hyper: Hyperparameters, table: Measurements, start: Values, steps: int
    ) -> Values:
        kernel = hyper.prior(start).kernel
        self.solver = _solver_for(kernel, table, self._solver_name)
        route = Route.whole(table, kernel, self._solver_name)
        return maximise(Objective(hyper, route.parts), start, steps, 1 + 1e-4 * len(table)).values

    def update_variance(self, conditioned: Conditioned) -> None:
        # A full step can oscillate: a narrow latent sees a flat likelihood, and then a wide one.
        self.variance = np.sqrt(self.variance * np.maximum(conditioned.fitted_variance(), 1e-300))

    def working(self, values: Values) -> Measurements:
        """The table whose Gaussian likelihood has the true one's slope and curvature."""
        points, observation = self._points(self.mean), self._observation
        slopes = autograd.elementwise_grad(observation.log_density)(points, values, self._observed)
        information = _WEIGHTS @ observation.information(points, values, self._observed)
        noise = 1 / np.maximum(information, self._least_information)
        return self._data.with_values(
            self.mean[self._data.group] + noise * (_WEIGHTS @ slopes), noise
        )

    def find_mode(
        self,
        prior: Prior,
        values: Values,
        steps: int,
        tolerance: float,
        must_converge: bool = False,
    ) -> Conditioned:
        """Fisher scoring with a line search, until a step is under `tolerance` sds on average."""

        def objective(mean: Floats, dual: Floats) -> float:
            densities = self._observation.log_density(self._points(mean), values, self._observed)
            return float((_WEIGHTS @ densities).sum() - 0.5 * dual @ (mean - prior.mean))

        dual: Floats | None = None
        for _ in range(steps):
            conditioned = Conditioned(self.working(values), prior, self.solver)
            step = self._fitted(conditioned) - self.mean
            if (size := np.sqrt(np.mean(step**2 / self.variance))) < tolerance:
                return conditioned
            if dual is None:  # The prior has changed, so there is no earlier point to compare with.
                self.mean, dual = self.mean + step, conditioned.dual
                continue
            lengths = 0.5 ** np.arange(10)
            current, best, towards = objective(self.mean, dual), 0.0, conditioned.dual - dual
            for length in lengths:
                tried = objective(self.mean + length * step, dual + length * towards)
                if tried > current:
                    current, best = tried, length
                elif best:
                    break
            best = best or lengths[-1]
            self.mean, dual = self.mean + best * step, dual + best * towards
        if must_converge:
            raise ConvergenceError(
                f"The approximate mode did not converge: after {steps} steps the latent still "
                f"moved by {size:.2g} sd. Sample this model instead, or use a simpler kernel."
            )
        return conditioned

    def best_parameters(self, parameters: ModelParameters, values: Values) -> Values:
        """The curve's and the likelihood's, by their expected log density under the latent."""
        if self._observation.standardises:
            scale = self.mean.std() or 1.0
            self.mean, self.variance = (
                (self.mean - self.mean.mean()) / scale,
                self.variance / scale**2,
            )
        free = {name: p for name, p in parameters.free.items() if name in parameters.observed}
        if not free:
            return {}
        some = slice(None, None, -(-len(self._data) // _MOST_ROWS))
        points, layout = self._points(self.mean)[:, some], ParameterVector(free)
        observed = Observed(self._observed.outcome[some], self._observed.exposure[some])

        def expected(vector: Floats) -> Floats:
            trial = {**values, **layout.values(vector, anp)}
            return anp.sum(
                anp.dot(_WEIGHTS, self._observation.log_density(points, trial, observed))
            )

        def objective(vector: Floats) -> tuple[float, Floats]:
            value, gradient = autograd.value_and_grad(expected)(vector)
            log_prior, pull = layout.log_prior(vector)
            return value + log_prior, gradient + pull

        gain, steps = -np.inf, layout.step_sizes(points.shape[1])
        for point in climb(objective, layout.vector(values), steps, layout.reach):
            if point.evaluations > 30 or (point.evaluations > 6 and point.gain - gain < 0.02):
                break
            gain = point.gain
        return layout.values(point.x, np)

    def _points(self, mean: Floats) -> Floats:
        return (mean + _NODES * np.sqrt(self.variance))[:, self._data.group]

    def _fitted(self, conditioned: Conditioned) -> Floats:
        return conditioned.mean(ScaledRows.of(self._rows, conditioned.prior))[0]
