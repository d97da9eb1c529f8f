"""The evidence of a table as a function of the hyperparameters, and its maximum."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np

from gaugewise.analytic.conditioning import Conditioned, MakeSolver
from gaugewise.analytic.optimiser import climb
from gaugewise.analytic.solvers import GridSolver, NearReferenceSolver, Solver
from gaugewise.analytic.solvers.grid import WarmStarts
from gaugewise.analytic.solvers.mutants import Mutants
from gaugewise.core.arrays import Floats
from gaugewise.core.families.base import Parameter, Values
from gaugewise.core.hyperparameters import Hyperparameters
from gaugewise.core.measurements import Measurements
from gaugewise.core.prior import Prior
from gaugewise.core.progress import progress
from gaugewise.core.threads import single_threaded_blas, thread_map

_WINDOW = 5


class Part:
    """Some rows whose evidence is one term of the objective, and what their solver can reuse."""

    def __init__(self, data: Measurements, solver: type[Solver]) -> None:
        self.data, self.solver = data, solver
        is_near = solver is NearReferenceSolver
        self._mutants = Mutants.of(data.distinct, data.space.width) if is_near else None

    def condition(self, prior: Prior, warm: WarmStarts | None = None) -> Conditioned:
        """To the accuracy that learning needs. `warm` carries solutions between nearby priors."""
        make_solver: MakeSolver = self.solver
        if self.solver is GridSolver:
            make_solver = partial(GridSolver, warm=warm or WarmStarts())
        elif self.solver is NearReferenceSolver:
            make_solver = partial(NearReferenceSolver, mutants=self._mutants)
        return Conditioned(self.data, prior, make_solver)


@dataclass(frozen=True, eq=False)
class Optimum:
    values: dict[str, Floats]
    steps: int
    recent_gain: float
    """What the last few steps added to the objective."""
    settled: bool


class ParameterVector:
    """Named parameters laid end to end, on their unconstrained scales."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self._parameters = parameters
        ends = np.cumsum([0, *(np.size(p.typical) for p in parameters.values())])
        self._spans = {name: slice(*ends[i : i + 2]) for i, name in enumerate(parameters)}
        self.centre = self._flat(lambda _, p: p.centre)
        self.reach = self._flat(lambda _, p: min(1, 2 * p.spreads[-1]))
        """The longest step of each entry."""

    def vector(self, values: Values) -> Floats:
        return self._flat(lambda name, p: p.unconstrain(values[name]))

    def values(self, vector: Floats, xp: Any) -> dict[str, Floats]:
        return {n: p.constrain(self._part(vector, n), xp) for n, p in self._parameters.items()}

    def step_sizes(self, n_rows: int) -> Floats:
        return self._flat(lambda _, p: p.guess_sd(n_rows))

    def log_prior(self, vector: Floats) -> tuple[float, Floats]:
        """Up to a constant, with its gradient."""
        deviation = vector - self.centre
        pull = self._flat(lambda name, p: -p.precision_times(self._part(deviation, name)))
        return 0.5 * float(deviation @ pull), pull

    def _part(self, vector: Floats, name: str) -> Floats:
        return vector[self._spans[name]].reshape(self._parameters[name].shape)

    def _flat(self, array: Callable[[str, Parameter], Floats | float]) -> Floats:
        parts = [np.broadcast_to(array(n, p), p.shape).ravel() for n, p in self._parameters.items()]
        return np.concatenate([np.zeros(0), *parts])


class Objective:
    """The log evidence of some parts plus the log prior, on unconstrained parameters."""

    def __init__(self, hyperparameters: Hyperparameters, parts: Sequence[Part]) -> None:
        self.hyperparameters, self.parts = hyperparameters, parts
        self.layout = ParameterVector(hyperparameters.free)
        self._warm = {part: WarmStarts() for part in parts}
        self.n_rows = sum(len(part.data) for part in parts)

    def values(self, vector: Floats, xp: Any = np) -> dict[str, Floats]:
        return {**self.layout.values(vector, xp), **self.hyperparameters.fixed}

    def __call__(self, vector: Floats) -> tuple[float | None, Floats]:
        """The objective, where the solver has the determinant, and its gradient."""
        hyper, library = self.hyperparameters, self.hyperparameters.data.library
        prior = hyper.prior(self.values(vector))

        def evaluate(part: Part) -> tuple[float | None, list[Floats]]:
            conditioned = part.condition(prior, self._warm[part])
            found = conditioned.gradient()
            noise = np.array([found.noise_var, found.y_var_scale])
            return conditioned.log_evidence, [noise, *found.kernel]

        evidences, gradients = zip(*thread_map(evaluate, self.parts), strict=True)
        by_noise, *by_kernel = (np.sum(arrays, axis=0) for arrays in zip(*gradients, strict=True))

        def linearised(vector: Floats) -> Floats:
            values = self.values(vector, anp)
            total = by_noise[0] * values["noise_var"] + by_noise[1] * values.get("y_var_scale", 0.0)
            arrays = hyper.family.arrays(values, library, anp)
            return total + sum(anp.sum(a * g) for a, g in zip(arrays, by_kernel, strict=False))

        log_prior, pull = self.layout.log_prior(vector)
        gradient = autograd.grad(linearised)(vector) + pull
        return None if None in evidences else sum(evidences) + log_prior, gradient


def maximise(
    objective: Objective,
    start: Values,
    max_steps: int,
    tolerance: float,
    give_up: Callable[[dict[str, Floats]], bool] = lambda values: False,
) -> Optimum:
    """Climb until the last few steps together gain less than `tolerance`, in log units.

    `give_up` sees the values every few steps, and can end the climb early.
    """
    if not objective.hyperparameters.free:
        return Optimum(dict(objective.hyperparameters.fixed), 0, 0.0, True)
    gains, recent = [], 0.0
    layout = objective.layout
    points = climb(
        objective, layout.vector(start), layout.step_sizes(objective.n_rows), layout.reach
    )
    with (
        _blas_for(objective.parts),
        progress(
            f"Learning the {objective.hyperparameters.family.name} kernel", max_steps
        ) as advance,
    ):
        for point in points:
            gains.append(point.gain)
            advance()
            recent = point.gain - gains[max(0, len(gains) - 1 - _WINDOW)]
            if point.evaluations >= max_steps or (len(gains) > 2 * _WINDOW and recent < tolerance):
                break
            if len(gains) % (2 * _WINDOW) == 0 and give_up(objective.values(point.x)):
                break
        else:
            recent = 0.0
    return Optimum(objective.values(point.x), point.evaluations, recent, recent < tolerance)


def _blas_for(parts: Sequence[Part]) -> AbstractContextManager[object]:
    """Only one large factorisation gains from BLAS's own threads."""
    is_large = len(parts) == 1 and len(parts[0].data) > 1000 and parts[0].solver is not GridSolver
    return nullcontext() if is_large else single_threaded_blas()
