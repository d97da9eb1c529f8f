"""Learning the mixture prior from pairs whose contact state or distance is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from gaugewise.analytic.contacts.laplace import likelihood_gradients
from gaugewise.core.arrays import Floats
from gaugewise.core.contacts.mixture import (
    ContactWeights,
    DistanceWeights,
    Mixture,
    PairStatistics,
)
from gaugewise.core.errors import ConvergenceError, InputError

MEAN_SCALE = 0.05
"""The unit in which the optimiser sees the means, so that all unknowns have like curvature."""
MAX_PRECISION = 1e6
MAX_ITERATIONS = 2000
MONITOR_EVERY = 10
PATIENCE = 3

type Labelled = tuple[PairStatistics, NDArray[Any]]
"""Pairs with their contact states (booleans) or their distances."""


@dataclass(frozen=True)
class MixtureObjective:
    """Minus the regularised log likelihood per pair, over unconstrained unknowns."""

    pairs: PairStatistics
    states: NDArray[Any]
    n_components: int
    mean_sd: float = 0.1
    precision_sd: float = 100.0

    @property
    def by_distance(self) -> bool:
        return self.states.dtype != bool

    def start(self, rng: np.random.Generator) -> Floats:
        free, size = self.n_components - 1, self.pairs.modes.shape[1]
        precisions = np.r_[2000, np.geomspace(400, 100, free)][:, None] * np.ones(size)
        if self.by_distance:
            weights = np.r_[np.full(free, -1.0), np.ones(free - 1), 6.0]
        else:
            weights = np.r_[-np.arange(1.0, free + 1), np.zeros(free)]
        return np.r_[rng.normal(0, 0.1, free * size), np.log(precisions).ravel(), weights]

    def bounds(self) -> Floats:
        """A clipped cell has slope but no curvature, so precisions stay above the penalty."""
        free, size = self.n_components - 1, self.pairs.modes.shape[1]
        floor = np.log(np.median(self.pairs.penalties))
        precisions = [(floor, np.log(MAX_PRECISION))] * (self.n_components * size)
        means, weights = [(-np.inf, np.inf)] * (free * size), [(-30.0, 30.0)] * (2 * free)
        return np.array(means + precisions + weights)

    def mixture(self, x: Floats) -> Mixture:
        free = self.n_components - 1
        blocks = x[: -2 * free].reshape(2 * free + 1, -1)
        first, second = rest = x[-2 * free :].reshape(2, free)
        weights: ContactWeights | DistanceWeights
        if self.by_distance:
            # The last threshold is free and the others lie above it, in order.
            steps = np.r_[np.exp(second[:-1]), second[-1]]
            weights = DistanceWeights(np.exp(first), steps[::-1].cumsum()[::-1])
        else:
            weights = ContactWeights(np.pad(rest, ((0, 0), (1, 0))))
        means = np.pad(MEAN_SCALE * blocks[:free], ((1, 0), (0, 0)))
        return Mixture(means, np.exp(blocks[free:]), weights)

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        mixture = self.mixture(x)
        log_weights = mixture.weights.log_weights(self.states)
        value, shares, by_means, by_logs = likelihood_gradients(self.pairs, mixture, log_weights)
        # Component 0 is meant to be narrow, and is not penalised.
        means, precisions = mixture.means[1:], mixture.precisions[1:] / self.precision_sd
        value -= ((means / self.mean_sd) ** 2).sum() / 2 + (precisions**2).sum() / 2
        by_logs[1:] -= precisions**2
        gradient = np.r_[
            MEAN_SCALE * (by_means[1:] - means / self.mean_sd**2).ravel(),
            by_logs.ravel(),
            self._by_weights(mixture.weights, (shares - np.exp(log_weights))[:, 1:]),
        ]
        return -value / len(self.pairs), -gradient / len(self.pairs)

    def _by_weights(self, weights: ContactWeights | DistanceWeights, excess: Floats) -> Floats:
        if isinstance(weights, ContactWeights):
            return np.r_[excess[~self.states].sum(axis=0), excess[self.states].sum(axis=0)]
        tails = excess[:, ::-1].cumsum(axis=1)[:, ::-1]
        by_alpha = ((weights.rho - self.states[:, None]) * tails).sum(axis=0)
        by_steps = (weights.alpha * tails.sum(axis=0)).cumsum()
        return np.r_[weights.alpha * by_alpha, by_steps * np.r_[-np.diff(weights.rho), 1]]


def learn_mixture(
    training: Labelled,
    n_components: int = 3,
    held_out: Labelled | None = None,
    precision_sd: float = 100.0,
    tolerance: float = 1e-5,
    seed: int = 0,
) -> tuple[Mixture, list[float]]:
    """The mixture, and the held-out log likelihood per pair at every tenth iteration.

    With `held_out`, learning also ends once that has stopped rising, and returns its best point.
    """
    if n_components < 2:
        raise InputError(f"A mixture needs at least 2 components, not {n_components}.")
    objective = MixtureObjective(*training, n_components, precision_sd=precision_sd)
    start = objective.start(np.random.default_rng(seed))
    # The few weights touch every pair in full; the many others each explain a small part.
    units = np.ones(len(start))
    units[-2 * (n_components - 1) :] = 0.25
    visited: list[Floats] = []
    monitor: list[float] = []
    iterations = 0

    def scaled(z: Floats) -> tuple[float, Floats]:
        value, gradient = objective(z * units)
        return value, gradient * units

    def check(z: Floats) -> None:
        if held_out is not None:
            mixture, (pairs, states) = objective.mixture(z * units), held_out
            total = likelihood_gradients(pairs, mixture, mixture.weights.log_weights(states))[0]
            visited.append(z.copy())
            monitor.append(total / len(pairs))

    def stalled() -> bool:
        return bool(monitor) and len(monitor) - int(np.argmax(monitor)) > PATIENCE

    def each_iteration(z: Floats) -> None:
        nonlocal iterations
        iterations += 1
        if iterations % MONITOR_EVERY == 0:
            check(z)
            if stalled():
                raise StopIteration

    result = minimize(
        scaled,
        start / units,
        jac=True,
        method="L-BFGS-B",
        bounds=objective.bounds() / units[:, None],
        callback=each_iteration,
        options={"maxiter": MAX_ITERATIONS, "ftol": tolerance, "gtol": 0},
    )
    if not (result.success or stalled()):
        raise ConvergenceError(f"Learning the mixture did not converge: {result.message}")
    check(result.x)
    best = visited[int(np.argmax(monitor))] if monitor else result.x
    return objective.mixture(best * units), monitor
