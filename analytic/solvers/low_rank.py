"""The weight-space solver: a Cholesky factorisation over the few weights of a low-order prior."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gaugewise.analytic.solvers.base import BLOCK, Derivatives, Solution, letters_seen
from gaugewise.analytic.solvers.design import design_for
from gaugewise.analytic.solvers.lapack import factorise, invert_factorised
from gaugewise.analytic.solvers.whitened import WhitenedSolver, variance_gradient
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.basis import Basis, basis_size
from gaugewise.core.gaussian import centred_draws
from gaugewise.core.kernels import Kernel
from gaugewise.core.limits import count_text, require_memory
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices


class WeightSpaceSolver(WhitenedSolver):
    name = "weight-space"
    accuracy = "exact"

    def __init__(self, kernel: Kernel, codes: Codes, noise: Floats) -> None:
        super().__init__(kernel, codes, noise)
        letters = letters_seen(codes, kernel.space.width)
        size = sum(basis_size(term, letters) for term in kernel.terms)
        require_memory(
            self.bytes_needed(size),
            f"The weight-space solver on {count_text(size)} weights",
            "Let the solver be picked automatically.",
        )
        self.bases = [Basis.of(term, letters) for term in kernel.terms]
        self._design = design_for(self.bases, self.loadings, codes)
        precision = np.eye(size) + self._design.normal_matrix(1 / noise)
        self.log_determinant = factorise(precision) + float(np.log(noise).sum())
        self._covariance = invert_factorised(precision)

    @staticmethod
    def bytes_needed(n_weights: int) -> int:
        return 5 * 8 * n_weights**2

    def solve(self, values: Floats) -> Solution:
        z = self._covariance @ self._design.transposed_times(values / self.noise[:, None])
        return Solution((values - self._design.times(z)) / self.noise[:, None], z)

    def mean(self, rows: Rows, solution: Solution) -> Floats:
        if rows.index is self.codes and rows.is_sequences:
            return self._design.times(solution.latent)
        return super().mean(rows, solution)

    def variance(self, rows: Rows) -> tuple[Floats, Floats]:
        variance = self.residual_variance(rows)
        for part in slices(len(rows), BLOCK // self.size):
            loadings = self.loadings(rows[part])
            variance[part] += np.einsum("ij,ij->i", loadings @ self._covariance, loadings)
        return variance, np.zeros(len(rows))

    def covariance(self, rows: Rows) -> Floats:
        loadings = self.loadings(rows)
        return loadings @ self._covariance @ loadings.T + self.residual_covariance(rows)

    def centred_draws(self, rows: Rows, count: int, rng: np.random.Generator) -> Floats:
        z = centred_draws(self._covariance, count, rng)
        draws = self.mean(rows, Solution(z, z))
        return self.add_residual_draws(rows, draws, rng)

    def precision_diagonal(self) -> Floats:
        return self._precision

    def derivatives(self, solution: Solution) -> Derivatives:
        excess = np.square(solution.latent).sum(axis=1) + np.diagonal(self._covariance) - 1
        parts = zip(self.bases, self.split(excess), strict=True)
        return Derivatives(
            [variance_gradient(basis, part) for basis, part in parts], self._precision
        )

    @cached_property
    def _precision(self) -> Floats:
        return (1 - self._design.variances(self._covariance) / self.noise) / self.noise
