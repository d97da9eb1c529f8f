"""Conditioning a Gaussian process on a table: its repeats, the mean and the evidence."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gaugewise.analytic.solvers import Solver
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.kernels import Kernel
from gaugewise.core.measurements import Measurements
from gaugewise.core.prior import Prior
from gaugewise.core.scaling import ScaledRows

type MakeSolver = Callable[[Kernel, Codes, Floats], Solver]


@dataclass(frozen=True, eq=False)
class EvidenceGradient:
    kernel: list[Floats]
    noise_var: float
    y_var_scale: float


class Conditioned:
    """The posterior of f = m + g.

    Repeats of a sequence are merged into their precision-weighted mean, which is exact. The
    constant m is integrated out by solving for a column of ones beside y.
    """

    def __init__(self, data: Measurements, prior: Prior, make_solver: MakeSolver) -> None:
        self.data, self.prior = data, prior
        self._row_noise = prior.noise(data)
        self._noise = 1 / np.bincount(data.group, 1 / self._row_noise)
        centred = data.y - prior.mean
        self._values = self._noise * np.bincount(data.group, centred / self._row_noise)
        self._scatter = centred - self._values[data.group]
        self.solver = make_solver(prior.kernel, data.distinct, self._noise)
        self.shift, self.mean_var = 0.0, 0.0
        """The posterior of m is N(prior.mean + shift, mean_var)."""
        if prior.mean_var == 0:
            solution = self.solver.solve(self._values[:, None]).combine(np.array([[1.0, 0.0]]))
        else:
            # Ones as large as y are solved to the same accuracy in units of y.
            size = data.y_scale
            solution = self.solver.solve(np.column_stack([self._values, 0 * self._values + size]))
            pull, information = solution.dual.sum(axis=0) / [1, size]
            self.mean_var = 1 / (1 / prior.mean_var + max(information, 0.0))
            self.shift = self.mean_var * pull
            solution = solution.combine(np.array([[1, 0], [-self.shift / size, 1 / size]]))
        self._solution = solution
        """Its columns are for y less the posterior mean of m, and for ones."""

    def mean(self, rows: ScaledRows) -> tuple[Floats, Floats]:
        """The rows' means, and how much each moves with m once g has made up for it."""
        of_y, of_ones = rows.share * self.solver.mean(rows.rows, self._solution).T
        return of_y + rows.constant * (self.prior.mean + self.shift), rows.constant - of_ones

    def covariance_with(self, rows: ScaledRows, one: ScaledRows) -> Floats:
        """The posterior covariance of sequences with one more."""
        kernel, solver = self.prior.kernel, self.solver
        explained = solver.mean(rows.rows, solver.solve(kernel.cross(solver.training, one.rows)))
        through_mean = self.mean_var * self.mean(rows)[1] * self.mean(one)[1]
        return (kernel.cross(rows.rows, one.rows) - explained)[:, 0] + through_mean

    @property
    def dual(self) -> Floats:
        """For each distinct sequence, the prior's precision times the fitted deviation."""
        return self._solution.dual[:, 0]

    def fitted_variance(self) -> Floats:
        """The posterior variance at each distinct sequence: exact if that is cheap, else rough."""
        if (precision := self.solver.precision_diagonal()) is not None:
            precision = precision - self.mean_var * self._solution.dual[:, 1] ** 2
            return np.maximum(self._noise * (1 - self._noise * precision), 0)
        return self.solver.rough_variance(self.solver.training)

    @property
    def log_evidence(self) -> float | None:
        """log p(y), when the solver has the determinant."""
        if self.solver.log_determinant is None:
            return None
        misfit = self._values @ self._solution.dual[:, 0] + self._scatter**2 @ (1 / self._row_noise)
        volume = self.solver.log_determinant + np.log(self._row_noise).sum()
        volume -= np.log(self._noise).sum()
        if self.prior.mean_var > 0:
            volume += math.log(self.prior.mean_var / self.mean_var)
        return float(-0.5 * (misfit + volume + len(self.data) * math.log(2 * math.pi)))

    def gradient(self) -> EvidenceGradient:
        """The gradient of the log evidence."""
        solution = self._solution.combine(np.diag([1.0, math.sqrt(self.mean_var)]))
        derivatives = self.solver.derivatives(solution)
        group, noise = self.data.group, self._noise
        precision = derivatives.precision - solution.dual[:, 1] ** 2
        # Each row's term is (E[(y - f)^2] / noise - 1) / (2 noise), arranged not to cancel.
        share = noise[group] / self._row_noise
        pull = self._scatter / self._row_noise + share * solution.dual[group, 0]
        by_noise = 0.5 * (pull**2 - share**2 * precision[group] + (share - 1) / self._row_noise)
        by_scale = 0.0 if self.data.y_var is None else float(by_noise @ self.data.y_var)
        return EvidenceGradient(derivatives.kernel, float(by_noise.sum()), by_scale)

    def leave_one_out(self) -> tuple[Floats, Floats] | None:
        """For each row, the mean and variance of f there, given all the other sequences."""
        if (precision := self.solver.precision_diagonal()) is None:
            return None
        of_y, of_ones = self._solution.dual.T
        precision = precision - self.mean_var * of_ones**2
        mean = self.prior.mean + self._values - of_y / precision
        return mean[self.data.group], np.maximum(1 / precision - self._noise, 0)[self.data.group]
