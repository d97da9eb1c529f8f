"""The search for the mode of a non-Gaussian model's latent, and for its parameters.

Near its mode, each row's likelihood is replaced by a normal one. That gives a working table, which
the closed-form solvers fit. Slopes and curvatures are averaged over the latent's own uncertainty,
since a saturated row has none at the mode itself and yet rules out half of the line.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import cast

import autograd
import autograd.numpy as anp
import numpy as np

from gaugewise.analytic.conditioning import Conditioned, MakeSolver
from gaugewise.analytic.evidence import Objective, Optimum, ParameterVector, maximise
from gaugewise.analytic.joint_steps import JointSteps
from gaugewise.analytic.learning import is_clearly_worse
from gaugewise.analytic.optimiser import climb
from gaugewise.analytic.routes import Route
from gaugewise.analytic.solvers import (
    GridSolver,
    Solver,
    WeightSpaceSolver,
    named_solver,
    pick_solver,
    structured_costs,
)
from gaugewise.analytic.solvers.grid import WarmStarts
from gaugewise.core.arrays import Floats
from gaugewise.core.errors import ConvergenceError
from gaugewise.core.families.base import Values
from gaugewise.core.hyperparameters import Hyperparameters
from gaugewise.core.kernels import Kernel
from gaugewise.core.likelihoods import Observed
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import ModelParameters, Observation
from gaugewise.core.prior import Prior
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.scaling import ScaledRows

_EXACT_NOISE = {"noise_var": 0.0, "y_var_scale": 1.0}
_ROUNDS = 40
_GRID_ROUNDS = 15
_SETTLED = 0.05
"""How little a round must move the latent, in its sds, for learning to stop."""
_MODE_STEPS = 200
_MOST_ROWS = 30_000
"""A few parameters need no more rows than this."""


def quadrature(points: int) -> tuple[Floats, Floats]:
    """Nodes, as a column, and weights for the mean over a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    return nodes[:, None], weights / weights.sum()


_NODES, _WEIGHTS = quadrature(9)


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


def _moments(conditioned: Conditioned, rows: Rows) -> tuple[Floats, Floats]:
    mean = conditioned.mean(ScaledRows.of(rows, conditioned.prior))[0]
    return mean, np.maximum(conditioned.solver.rough_variance(rows), 1e-300)


@dataclass(frozen=True, eq=False)
class _Round:
    values: dict[str, Floats]
    conditioned: Conditioned
    errors: Floats
    """Squared, for the held-out rows."""


class ModeSearch:
    """The current parameters, and normal approximation to the latent at the distinct sequences."""

    def __init__(
        self, data: Measurements, observation: Observation, solver: str, parameters: ModelParameters
    ) -> None:
        """It starts from a Gaussian fit to the rough latent."""
        self._observation, self._solver_name = observation, solver
        self._solver: type[Solver]
        self._use(data)
        hyper = _working_hyperparameters(parameters, {"y_var_scale": 0})
        rough = data.with_values(observation.rough_latent(data).y, None)
        found = self._maximise(hyper, rough, hyper.typical(), 25).values
        self.values = parameters.typical() | {name: found[name] for name in parameters.of_kernel}
        conditioned = Conditioned(rough, hyper.prior(found), self._solver)
        self.mean, self.variance = self._fitted(conditioned), conditioned.fitted_variance() + 1e-300
        self._least_information = 1e-6 / hyper.data.y_scale**2
        self._last: _Round | None = None
        self._overfits = False

    @property
    def held_out_errors(self) -> Floats:
        assert self._last is not None
        return self._last.errors

    def straightened(self) -> ModeSearch:
        """A copy whose curve is nearly straight, and which predicts much the same."""
        curve = self._observation.curve
        assert curve is not None
        other, fitted = copy(self), self._observation.response(self.mean, self.values)
        rough = self._observation.likelihood.guess(self._observed)
        values, other.mean = curve.straightened(rough, fitted)
        other.values = {**self.values, **values}
        return other

    def learn(
        self,
        parameters: ModelParameters,
        held_out: Measurements | None = None,
        rival: Floats | None = None,
    ) -> str:
        """Take turns between the observation's parameters, the kernel's, and the mode.

        When the noise is not what the likelihood says, a flexible latent goes on to fit it. So
        learning goes back to its best round if the error on `held_out` clearly rises, and gives up
        if it stays clearly above the `rival`'s errors. Returns a sentence on how it ended.
        """
        is_first = self._last is None
        if not is_first:
            kept = {name: self.values[name] for name in parameters.observed}
            self.values = parameters.typical() | kept
            if "y_var_scale" in parameters.free:  # The earlier misfit may have hidden them.
                revived = 0.2 * float(kept["noise_var"]) / (self._observed.exposure.mean() + 1e-300)
                self.values["y_var_scale"] = np.maximum(kept["y_var_scale"], np.minimum(revived, 1))
        warm, best, count, kernel_steps = WarmStarts(is_patient=True), None, 0, 25
        joint = JointSteps(self._observation, parameters)
        with progress("Finding the mode") as advance:
            while True:
                before, earlier, count = self.mean, dict(self.values), count + 1
                # The rough latent is far too narrow, and a curve would stretch to make up for it.
                self.values |= self._best_parameters(parameters, is_first and count < 3)
                gain = self._learn_kernel(parameters, kernel_steps)
                kernel_steps = 2 if gain < 0.5 and self._solver is WeightSpaceSolver else 8
                if is_first and count >= 3 and joint.applies:
                    self._step_jointly(joint, self._prior(parameters))
                if held_out is not None:  # A leap could pass over the noise that predicts best.
                    for name in parameters.free.keys() & _EXACT_NOISE:
                        self.values[name] = np.maximum(self.values[name], 0.4 * earlier[name])
                conditioned = self._improve(self._prior(parameters), warm)
                errors = np.zeros(0) if held_out is None else self._errors(conditioned, held_out)
                self._last = _Round(dict(self.values), conditioned, errors)
                advance()
                if best is not None and is_clearly_worse(errors, best.errors):
                    self._last, self.values, self._overfits = best, best.values, True
                    return (
                        f"Learning stopped after {count} rounds and went back to its best, since "
                        f"the held-out error had risen to {errors.mean():.4g}."
                    )
                if len(errors) and count > 1 and (not best or errors.sum() < best.errors.sum()):
                    best = self._last
                change = float(np.sqrt(np.mean((self.mean - before) ** 2 / self.variance)))
                if (
                    count >= 4
                    and best
                    and rival is not None
                    and is_clearly_worse(best.errors, rival)
                ):
                    self._last = best
                    return f"Learning gave up after {count} rounds."
                if count >= 3 and change <= _SETTLED:
                    return f"Parameters learned in {count} rounds."
                if count >= (_GRID_ROUNDS if self._solver is GridSolver else _ROUNDS):
                    moved = f"the last moved the latent by {change:.2g} sd"
                    return f"Parameters learned in {count} rounds; {moved}."

    def finish(self, parameters: ModelParameters, data: Measurements) -> tuple[Measurements, Prior]:
        """The working table and its prior at the mode itself, for all the rows."""
        if data is not self._data:
            assert self._last is not None
            self._use(data)
            self.mean, self.variance = _moments(self._last.conditioned, self._rows)
            warm, prior = WarmStarts(is_patient=True), self._prior(parameters)
            self._solver = _solver_for(prior.kernel, data, self._solver_name)
            for _ in range(2):
                self._improve(prior, warm)
        if not self._overfits:
            self.values |= self._best_parameters(parameters)
        return self._find_mode(prior := self._prior(parameters), None).data, prior

    def residuals(self) -> Floats:
        """Each row's y, less its prediction."""
        points, data = self._points(self.mean), self._data
        predicted = self._observation.predict(
            points, _WEIGHTS, self.values, self._observed.exposure, data
        )
        return data.y - predicted["mean"]

    def _use(self, data: Measurements) -> None:
        self._data, self._observed = data, self._observation.likelihood.read(data)
        self._rows = Rows.sequences(data.space, data.distinct)

    def _prior(self, parameters: ModelParameters) -> Prior:
        return _working_hyperparameters(parameters).prior(self.values | _EXACT_NOISE)

    def _errors(self, conditioned: Conditioned, held: Measurements) -> Floats:
        mean, variance = _moments(conditioned, Rows.sequences(held.space, held.codes))
        points, observation = mean + _NODES * np.sqrt(variance), self._observation
        exposure = observation.likelihood.read(held).exposure
        predicted = observation.predict(points, _WEIGHTS, self.values, exposure, self._data)
        return np.square(held.y - predicted["mean"])

    def _learn_kernel(self, parameters: ModelParameters, steps: int) -> float:
        """Returns what the last steps gained."""
        # The noise and the kernel's fine detail trade off. Taking turns between those two would
        # crawl, so a factor on the noise is learned with the kernel.
        values = self.values
        noises = [name for name in _EXACT_NOISE if name in parameters.observed]
        joint = bool(noises) and all(n in parameters.free or not values[n] for n in noises)
        hyper = _working_hyperparameters(parameters, {"noise_var": 0} if joint else _EXACT_NOISE)
        optimum = self._maximise(hyper, self._working(), values | _EXACT_NOISE, steps)
        found = optimum.values
        values |= {name: found[name] for name in parameters.of_kernel}
        values |= {name: values[name] * np.clip(found["y_var_scale"], 0.2, 5) for name in noises}
        return optimum.recent_gain

    def _step_jointly(self, joint: JointSteps, prior: Prior) -> None:
        table = self._working()
        conditioned = Conditioned(table, prior, self._solver)

        def follow(pull: Floats) -> Floats:
            pulled = table.with_values(prior.mean + pull * prior.noise(table), table.y_var)
            return (
                self._fitted(Conditioned(pulled, prior, lambda *_: conditioned.solver)) - prior.mean
            )

        pending = self._fitted(conditioned) - self.mean
        values, move = joint.step(
            self._points(self.mean),
            _WEIGHTS,
            self.values,
            self._observed,
            table.group,
            pending,
            follow,
        )
        self.values, self.mean = {**self.values, **values}, self.mean + move

    def _maximise(
        self, hyper: Hyperparameters, table: Measurements, start: Values, steps: int
    ) -> Optimum:
        kernel = hyper.prior(start).kernel
        self._solver = _solver_for(kernel, table, self._solver_name)
        route = Route.whole(table, kernel, self._solver_name)
        return maximise(Objective(hyper, route.parts), start, steps, 1 + 1e-4 * len(table))

    def _improve(self, prior: Prior, warm: WarmStarts) -> Conditioned:
        conditioned = self._find_mode(prior, warm)
        # A full step can oscillate: a narrow latent sees a flat likelihood, and then a wide one.
        self.variance = np.sqrt(self.variance * np.maximum(conditioned.fitted_variance(), 1e-300))
        return conditioned

    def _working(self) -> Measurements:
        """The table whose Gaussian likelihood has the true one's slope and curvature."""
        points, observation, values = self._points(self.mean), self._observation, self.values
        slopes = autograd.elementwise_grad(observation.log_density)(points, values, self._observed)
        information = _WEIGHTS @ observation.information(points, values, self._observed)
        noise = 1 / np.maximum(information, self._least_information)
        return self._data.with_values(
            self.mean[self._data.group] + noise * (_WEIGHTS @ slopes), noise
        )

    def _find_mode(self, prior: Prior, warm: WarmStarts | None) -> Conditioned:
        """Fisher scoring with a line search, until a step is small beside the latent's sd.

        While learning, with `warm`, a few rough steps serve.
        """
        values, solver = self.values, cast(MakeSolver, self._solver)
        steps, tolerance = (_MODE_STEPS, 0.01) if warm is None else (3, _SETTLED)
        if solver is GridSolver:
            solver = partial(GridSolver, warm=warm)

        def objective(mean: Floats, dual: Floats) -> float:
            densities = self._observation.log_density(self._points(mean), values, self._observed)
            return float((_WEIGHTS @ densities).sum() - 0.5 * dual @ (mean - prior.mean))

        dual: Floats | None = None
        for _ in range(steps):
            conditioned = Conditioned(self._working(), prior, solver)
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
        if warm is None:
            raise ConvergenceError(
                f"The approximate mode did not converge: after {steps} steps the latent still "
                f"moved by {size:.2g} sd. Sample this model instead, or use a simpler kernel."
            )
        return conditioned

    def _best_parameters(self, parameters: ModelParameters, holds_curve: bool = False) -> Values:
        """The curve's and the likelihood's, by their expected log density under the latent."""
        if self._observation.standardises:
            scale = self.mean.std() or 1.0
            self.mean, self.variance = (
                (self.mean - self.mean.mean()) / scale,
                self.variance / scale**2,
            )
        values, likelihood = self.values, self._observation.likelihood
        names = likelihood.parameters(self._data) if holds_curve else parameters.observed
        free = {name: p for name, p in parameters.free.items() if name in names}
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
