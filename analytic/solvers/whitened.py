"""What the solvers that work on a kernel's independent coefficients z have in common."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gaugewise.analytic.solvers.base import Solution, Solver
from gaugewise.core.arrays import Floats
from gaugewise.core.basis import Basis
from gaugewise.core.gaussian import centred_draws
from gaugewise.core.kernels import InteractionKernel
from gaugewise.core.posterior import require_joint
from gaugewise.core.rows import Rows


class WhitenedSolver(Solver):
    """g = F z, so that z has posterior precision A = I + F' noise^-1 F. Terms have a z each."""

    bases: Sequence[Basis]

    @property
    def size(self) -> int:
        return sum(basis.size for basis in self.bases)

    def split(self, z: Floats) -> list[Floats]:
        """The coefficients of each term."""
        return np.split(z, np.cumsum([basis.size for basis in self.bases[:-1]]))

    def mean(self, rows: Rows, solution: Solution) -> Floats:
        parts = zip(self.bases, self.split(solution.latent), strict=True)
        return np.sum([basis.apply(rows, z) for basis, z in parts], axis=0)

    def loadings(self, rows: Rows) -> Floats:
        parts = [basis.loadings(rows) for basis in self.bases]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def residual_variance(self, rows: Rows) -> Floats:
        return np.sum([basis.residual_variance(rows) for basis in self.bases], axis=0)

    def residual_covariance(self, rows: Rows) -> Floats:
        return np.sum([basis.residual_covariance(rows) for basis in self.bases], axis=0)

    def add_residual_draws(self, rows: Rows, draws: Floats, rng: np.random.Generator) -> Floats:
        """Add, in place, the prior's part for rows with letters that the data never showed."""
        if (outside := rows.outside(self.bases[0].letters)).any():
            require_joint(int(outside.sum()))
            draws[outside] += centred_draws(
                self.residual_covariance(rows[outside]), draws.shape[1], rng
            )
        return draws


def variance_gradient(basis: Basis, excess: Floats) -> Floats:
    """The evidence's gradient in an interaction kernel's variances, from E[z^2] - 1."""
    assert isinstance(basis.kernel, InteractionKernel)
    duals, of_word = basis.dual_by_sites
    components = basis.kernel.components(duals)
    totals = components @ basis.kernel.variances
    by_set = np.bincount(of_word, excess, len(duals))
    return 0.5 * (by_set / np.where(totals > 0, totals, np.inf)) @ components
