"""The dense solver: one Cholesky factorisation of the Gram matrix."""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from gaugewise.analytic.solvers.base import BLOCK, Derivatives, Solution, Solver, no_latent
from gaugewise.analytic.solvers.lapack import factorise, invert_factorised
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.kernels import Kernel
from gaugewise.core.limits import require_memory
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices


class DenseSolver(Solver):
    name = "dense"
    accuracy = "exact"

    def __init__(self, kernel: Kernel, codes: Codes, noise: Floats) -> None:
        super().__init__(kernel, codes, noise)
        require_memory(
            self.bytes_needed(len(codes)),
            f"The dense solver on {len(codes):,} sequences",
            "Let the solver be picked automatically.",
        )
        self._factor = kernel.gram(codes)
        self._factor.flat[:: len(codes) + 1] += noise
        self.log_determinant = factorise(self._factor)

    @staticmethod
    def bytes_needed(n_sequences: int) -> int:
        return 3 * 8 * n_sequences**2

    def solve(self, values: Floats) -> Solution:
        return no_latent(cho_solve((self._factor.T, False), values, check_finite=False))

    def variance(self, rows: Rows) -> tuple[Floats, Floats]:
        variance = self.kernel.diagonal(rows)
        parts = slices(len(rows), BLOCK // len(self.codes))
        with progress("Standard deviations", len(parts)) as advance:
            for part in parts:
                whitened = self._whiten(rows[part])
                variance[part] -= np.einsum("ij,ij->j", whitened, whitened)
                advance()
        return variance, np.zeros(len(rows))

    def covariance(self, rows: Rows) -> Floats:
        whitened = self._whiten(rows)
        covariance = self.kernel.cross(rows, rows)
        covariance -= whitened.T @ whitened
        return covariance

    def precision_diagonal(self) -> Floats:
        return np.diagonal(invert_factorised(self._factor.copy())).copy()

    def derivatives(self, solution: Solution) -> Derivatives:
        inverse = invert_factorised(self._factor.copy())
        precision = np.diagonal(inverse).copy()
        for part in slices(len(inverse), 64):  # In place, and in cache.
            inverse[part] -= solution.dual[part] @ solution.dual.T
        gradient = self.kernel.gradient(self.codes, inverse, self.kernel.gram(self.codes))
        return Derivatives([-0.5 * array for array in gradient], precision)

    def _whiten(self, rows: Rows) -> Floats:
        cross = self.kernel.cross(rows, self.training).T
        return solve_triangular(
            self._factor, cross, lower=True, overwrite_b=True, check_finite=False
        )
