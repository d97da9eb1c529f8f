"""The blocked solver: conjugate gradients over Gram blocks that are built on the fly.

When the lower triangle fits in memory, its Cholesky factor is the preconditioner, in single
precision where that is safe, and one or two steps finish the solve. Otherwise a pivoted Cholesky
factor of the rank that fits takes its place. A residual r moves no row's mean by more than
|r / sqrt(noise)| of that row's posterior sd. The blocks are built by the current workers, if any.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np

from gaugewise.analytic.solvers.base import BLOCK, Solution, Solver, no_latent
from gaugewise.analytic.solvers.conjugate_gradients import conjugate_gradients, inner
from gaugewise.analytic.solvers.gram_blocks import cross_product, gram_product
from gaugewise.analytic.solvers.preconditioners import PivotedCholesky, TiledCholesky
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import ConvergenceError, LimitError
from gaugewise.core.kernels import Kernel
from gaugewise.core.limits import BUDGET_VARIABLE, GB, memory_budget, require_memory, thread_count
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices, thread_map

MAX_SEQUENCES = 300_000
MAX_STEPS = 2000
TILE = 1024
_CHECKED = 16
_CHECK_ACCURACY = 5e-4
"""A quarter of what is promised for variances, since only a few rows are checked."""
_POLISH_STEPS = 10
_SMALL = 2000


class BlockedSolver(Solver):
    name = "blocked"
    accuracy = "means within 0.001 posterior sd, and sds within 0.1%"

    def __init__(self, kernel: Kernel, codes: Codes, noise: Floats) -> None:
        super().__init__(kernel, codes, noise)
        self.check_size(len(codes))
        self._is_small = len(codes) <= _SMALL

    @staticmethod
    def check_size(n_sequences: int) -> None:
        if n_sequences > MAX_SEQUENCES:
            raise LimitError(
                f"These {n_sequences:,} distinct sequences have no structure that a solver can use "
                f"with this kernel, and the limit is then {MAX_SEQUENCES:,}. Use an additive "
                "kernel, keep only the single and double mutants, or fit a subset."
            )
        require_memory(
            8 * 200 * n_sequences,
            f"The blocked solver on {n_sequences:,} sequences",
            "Raise the budget, or fit a subset.",
        )

    def solve(self, values: Floats) -> Solution:
        return no_latent(self._refine(values, np.full(values.shape[1], 1e-3))[0])

    def mean(self, rows: Rows, solution: Solution) -> Floats:
        return cross_product(self.kernel, rows, self.training, solution.dual, TILE)

    def variance(self, rows: Rows) -> tuple[Floats, Floats]:
        prior = self.kernel.diagonal(rows)
        variance = self._factored_variance(rows, prior)
        if variance is None and self._rebuild_in_double():
            variance = self._factored_variance(rows, prior)
        if variance is None:
            variance = self._exact_variance(rows, prior)
        return variance, np.zeros(len(rows))

    def covariance(self, rows: Rows) -> Floats:
        covariance = self.kernel.cross(rows, rows)
        prior = np.diagonal(covariance).copy()
        for part in slices(len(rows), self._columns):
            cross = self.kernel.cross(self.training, rows[part])
            dual, _ = self._refine(cross, 1e-8 * np.sqrt(prior[part]))
            covariance[:, part] -= self.mean(rows, no_latent(dual))
        return (covariance + covariance.T) / 2

    def precision_diagonal(self) -> Floats | None:
        precision = self._factored_precision()
        if precision is None and self._rebuild_in_double():
            precision = self._factored_precision()
        return precision

    def apply(self, vectors: Floats) -> Floats:
        """(K + noise) times each column."""
        product = gram_product(self.kernel, self.training, vectors, TILE)
        product += self.noise[:, None] * vectors
        return product

    @property
    def _columns(self) -> int:
        """Columns solved at once. Each step builds every block, so as many as there is room for."""
        share = 0.5 if isinstance(self._preconditioner, PivotedCholesky) else 0.2
        return max(4, min(2048, int(share * memory_budget()) // (8 * 12 * len(self.codes))))

    def _fits(self, dtype: type) -> bool:
        n = len(self.codes)
        working = thread_count() * 4 * TILE
        return np.dtype(dtype).itemsize * n * (n // 2 + min(n, working)) <= 0.8 * memory_budget()

    @cached_property
    def _preconditioner(self) -> TiledCholesky | PivotedCholesky:
        for dtype in (np.float64,) if self._is_small else (np.float32, np.float64):
            if self._fits(dtype):
                try:
                    return TiledCholesky(self, dtype, TILE)
                except ConvergenceError:
                    if dtype is np.float64:
                        raise
        return PivotedCholesky(self)

    def _rebuild_in_double(self) -> bool:
        """Replace a single-precision factor that has proved too rough, if there is room."""
        if getattr(self._preconditioner, "dtype", None) is not np.float32:
            return False
        if not self._fits(np.float64):
            return False
        del self._preconditioner  # Both may not fit at once.
        self._preconditioner = TiledCholesky(self, np.float64, TILE)
        return True

    def _refine(self, values: Floats, tolerances: Floats) -> tuple[Floats, Floats]:
        """Q times the values, and the residual that is left."""
        if self._is_small and isinstance(self._preconditioner, TiledCholesky):
            # Another step costs nothing here, but rounding may not allow so close an answer.
            sizes = np.linalg.norm(values / np.sqrt(self.noise[:, None]), axis=0)
            with suppress(ConvergenceError):
                return self._iterate(values, np.minimum(tolerances, 1e-11 * sizes), _POLISH_STEPS)
        try:
            return self._iterate(values, tolerances, MAX_STEPS)
        except ConvergenceError as error:
            if isinstance(factor := self._preconditioner, PivotedCholesky):
                raise ConvergenceError(
                    f"{error} The memory budget of {memory_budget() / GB:.3g} GB held the "
                    f"preconditioner to rank {factor.rank:,}, for {len(self.codes):,} sequences; "
                    f"a larger {BUDGET_VARIABLE} may be enough."
                ) from None
            raise

    def _iterate(self, values: Floats, tolerances: Floats, steps: int) -> tuple[Floats, Floats]:
        weights, factor, last = 1 / self.noise, self._preconditioner, values

        with progress("Conjugate gradients") as advance:

            def error(residual: Floats) -> Floats:
                nonlocal last
                last = residual
                advance()
                size = np.sqrt(np.einsum("i,ij,ij->j", weights, residual, residual))
                return size / (tolerances + 1e-300)

            dual = conjugate_gradients(self.apply, factor.solve, values, error, max_steps=steps)
        return dual, last

    def _factored_variance(self, rows: Rows, prior: Floats) -> Floats | None:
        """From the Cholesky factor alone, if there is one and it is accurate enough."""
        factor = self._preconditioner
        if not isinstance(factor, TiledCholesky) or not len(rows):
            return None
        parts = slices(len(rows), max(TILE // 2, BLOCK // len(self.codes)))
        with progress("Standard deviations", len(parts)) as advance:

            def explained(part: slice) -> Floats:
                removed = factor.explained(rows[part])
                advance()
                return removed

            variance = prior - np.concatenate(thread_map(explained, parts))
        # Rounding hurts most where the data explain most, so those rows are solved in full.
        hardest = np.argsort(variance / np.where(prior > 0, prior, 1e-300))[:_CHECKED]
        exact = self._exact_variance(rows[hardest], prior[hardest])
        passed = np.allclose(variance[hardest], exact, _CHECK_ACCURACY, 1e-13 * prior.max())
        return variance if passed else None

    def _factored_precision(self) -> Floats | None:
        factor = self._preconditioner
        if not isinstance(factor, TiledCholesky):
            return None
        precision = factor.inverse_diagonal()
        if factor.dtype is np.float64:
            return precision
        # Leave-one-out variances are 1 / precision - noise. Check those that cancel most, and
        # those of the sequences that the others explain best.
        shares = self.noise * precision
        picks = np.r_[np.argsort(-shares)[: _CHECKED // 2], np.argsort(-precision)[: _CHECKED // 2]]
        units = np.zeros((len(precision), len(picks)))
        units[picks, np.arange(len(picks))] = 1
        slack = _CHECK_ACCURACY * precision[picks] * (1 - shares[picks])
        if slack.min() <= 0:
            return None
        dual, residual = self._refine(units, np.sqrt(slack / 10))
        passed = (np.abs(inner(units + residual, dual) - precision[picks]) <= slack).all()
        return precision if passed else None

    def _exact_variance(self, rows: Rows, prior: Floats) -> Floats:
        variance = prior.copy()
        parts = slices(len(rows), self._columns)
        with progress("Standard deviations", len(parts)) as advance:
            for part in parts:
                cross = self.kernel.cross(self.training, rows[part])
                # A row would be known best if all that is independent of it were known too.
                own = np.sqrt(np.where(prior[part] > 0, prior[part], np.inf))
                lowest = prior[part] / (1 + (1 / self.noise) @ np.square(cross / own))
                tolerances = np.where(lowest > 0, np.sqrt(2e-4 * np.abs(lowest)), np.inf)
                dual, residual = self._refine(cross, tolerances)
                # With the residual, the error is r' Q r, which is second order.
                variance[part] -= inner(cross + residual, dual)
                advance()
        return variance
