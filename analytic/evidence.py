"""The evidence of a table as a function of the hyperparameters, and its maximum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np
import scipy.optimize

from gaugewise.analytic.conditioning import Conditioned, MakeSolver
from gaugewise.analytic.solvers import GridSolver, NearReferenceSolver, Solver
from gaugewise.analytic.solvers.grid import WarmStarts
from gaugewise.analytic.solvers.mutants import Mutants
from gaugewise.core.arrays import Floats
from gaugewise.core.errors import ConvergenceError
from gaugewise.core.families.base import Values
from gaugewise.core.hyperparameters import Hyperparameters
from gaugewise.core.measurements import Measurements
from gaugewise.core.prior import Prior
from gaugewise.core.threads import thread_map

_REACH = 12.0
"""How many prior sds a parameter may move from the prior's centre."""
_WINDOW = 5


class Part:
    """Some rows whose evidence is one term of the objective, and what their solver can reuse."""

    def __init__(self, data: Measurements, solver: type[Solver]) -> None:
        self.data, self.solver = data, solver
        self.make_solver: MakeSolver = solver
        if solver is GridSolver:
            self.make_solver = partial(GridSolver, warm=WarmStarts())
        elif solver is NearReferenceSolver:
            mutants = Mutants.of(data.distinct, data.space.width)
            self.make_solver = partial(NearReferenceSolver, mutants=mutants)

    def condition(self, prior: Prior) -> Conditioned:
        return Conditioned(self.data, prior, self.make_solver)


@dataclass(frozen=True, eq=False)
class Optimum:
    values: dict[str, Floats]
    steps: int
    recent_gain: float
    """What the last few steps added to the objective."""
    settled: bool


class Objective:
    """The log evidence of some parts plus the log prior, on unconstrained parameters."""

    def __init__(self, hyperparameters: Hyperparameters, parts: Sequence[Part]) -> None:
        self.hyperparameters, self.parts = hyperparameters, parts
        self._free = hyperparameters.free
        sizes = np.cumsum([0, *(np.size(p.typical) for p in self._free.values())])
        self._spans = {name: slice(*sizes[i : i + 2]) for i, name in enumerate(self._free)}
        self.n_rows = sum(len(part.data) for part in parts)

    def vector(self, values: Values) -> Floats:
        return self._flat({name: p.unconstrain(values[name]) for name, p in self._free.items()})

    def values(self, vector: Floats, xp: object = np) -> dict[str, Floats]:
        free = {
            name: p.constrain(vector[self._spans[name]].reshape(p.shape), xp)
            for name, p in self._free.items()
        }
        return {**free, **self.hyperparameters.fixed}

    def __call__(self, vector: Floats) -> tuple[float | None, Floats]:
        """The objective, where the solver has the determinant, and its gradient."""
        hyper, library = self.hyperparameters, self.hyperparameters.data.library
        prior = hyper.prior(self.values(vector))

        def evaluate(part: Part) -> tuple[float | None, list[Floats]]:
            conditioned = part.condition(prior)
            found = conditioned.gradient()
            noise = np.array([found.noise_var, found.y_var_scale])
            return conditioned.log_evidence, [noise, *found.kernel]

        evidences, gradients = zip(*thread_map(evaluate, self.parts), strict=True)
        by_noise, *by_kernel = (sum(arrays) for arrays in zip(*gradients, strict=True))

        def linearised(vector: Floats) -> Floats:
            values = self.values(vector, anp)
            total = by_noise[0] * values["noise_var"] + by_noise[1] * values.get("y_var_scale", 0.0)
            arrays = hyper.family.arrays(values, library, anp)
            return total + sum(anp.sum(a * g) for a, g in zip(arrays, by_kernel, strict=False))

        deviations = vector - self.centre
        pull = self._flat(
            {
                name: p.covariance_power(deviations[self._spans[name]].reshape(p.shape), -1, np)
                for name, p in self._free.items()
            }
        )
        gradient = autograd.grad(linearised)(vector) - pull
        if None in evidences:
            return None, gradient
        return sum(evidences) - 0.5 * float(deviations @ pull), gradient

    @property
    def centre(self) -> Floats:
        return self._flat({name: p.centre for name, p in self._free.items()})

    @property
    def prior_sds(self) -> Floats:
        return self._flat({name: np.linalg.norm(p.spreads) for name, p in self._free.items()})

    @property
    def step_sizes(self) -> Floats:
        """A guess at each parameter's posterior sd, which evens out the curvature."""
        return self._flat(
            {
                name: (p.spreads[-1] ** -2.0 + 0.1 * self.n_rows * np.asarray(p.informed)) ** -0.5
                for name, p in self._free.items()
            }
        )

    def _flat(self, arrays: Values) -> Floats:
        parts = [np.broadcast_to(arrays[name], p.shape).ravel() for name, p in self._free.items()]
        return np.concatenate([np.zeros(0), *parts])


def maximise(
    objective: Objective,
    start: Values,
    max_steps: int,
    tolerance: float,
    advance: Callable[[], None] = lambda: None,
) -> Optimum:
    """Climb by L-BFGS until a few steps together gain less than `tolerance`.

    The grid solver gives gradients only. The objective is then their integral along the path.
    """
    reach = _REACH * objective.prior_sds
    lowest, highest = objective.centre - reach, objective.centre + reach
    origin, scale = np.clip(objective.vector(start), lowest, highest), objective.step_sizes
    if not origin.size:
        return Optimum(objective.values(origin), 0, 0.0, True)
    best: tuple[float, Floats, Floats] | None = None
    history: list[float] = []

    def negative(step: Floats) -> tuple[float, Floats]:
        nonlocal best
        vector = origin + scale * step
        try:
            value, gradient = objective(vector)
            if not np.isfinite(gradient).all():
                raise ConvergenceError("The evidence's gradient is not finite.")
        except ConvergenceError:
            if best is None:
                raise
            # A trial step went too far: a worse value sends the line search back.
            value, gradient = best[0] - abs(best[2] @ (vector - best[1])) - 1, -best[2]
        if value is None:
            value = 0.0 if best is None else best[0] + (gradient + best[2]) @ (vector - best[1]) / 2
        if best is None or value > best[0]:
            best = (value, vector, gradient)
        history.append(best[0])
        advance()
        if len(history) >= max_steps or _recent_gain(history) < tolerance:
            raise _Finished
        return -value, -scale * gradient

    bounds = scipy.optimize.Bounds((lowest - origin) / scale, (highest - origin) / scale)
    options = {"maxcor": 30, "ftol": 0, "gtol": 1e-4}
    try:
        scipy.optimize.minimize(
            negative, 0 * origin, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        gain = 0.0
    except _Finished:
        gain = _recent_gain(history)
    assert best is not None
    return Optimum(objective.values(best[1]), len(history), gain, gain < tolerance)


class _Finished(Exception):
    pass


def _recent_gain(history: list[float]) -> float:
    return history[-1] - history[-1 - _WINDOW] if len(history) > 2 * _WINDOW else np.inf
