"""The blocked solver: conjugate gradients over Gram blocks that are built on the fly.

When the lower triangle fits in memory, its Cholesky factor is the preconditioner, in single
precision where that is safe, and one or two steps finish the solve. Otherwise a pivoted Cholesky
factor of the rank that fits takes its place. A residual r moves no row's mean by more than
|r / sqrt(noise)| of that row's posterior sd.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from gaugewise.analytic.solvers.base import BLOCK, Solution, Solver, no_latent
from gaugewise.analytic.solvers.conjugate_gradients import conjugate_gradients, inner
from gaugewise.analytic.solvers.lapack import factorise
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import ConvergenceError, LimitError
from gaugewise.core.kernels import Kernel
from gaugewise.core.limits import memory_budget, require_memory, thread_count
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices, thread_map

MAX_SEQUENCES = 300_000
MAX_STEPS = 2000
TILE = 1024
_VARIANCE_ACCURACY = 2e-3
_SMALL = 2000


class BlockedSolver(Solver):
    name = "blocked"
    accuracy = "means within 0.001 posterior sd, and sds within 0.1%"

    def __init__(self, kernel: Kernel, codes: Codes, noise: Floats) -> None:
        super().__init__(kernel, codes, noise)
        self.check_size(len(codes))
        self._tiles = slices(len(codes), TILE)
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
        return no_latent(self._refine(values, np.full(values.shape[1], 1e-3)))

    def variance(self, rows: Rows) -> tuple[Floats, Floats]:
        prior = self.kernel.diagonal(rows)
        factor = self._preconditioner
        if isinstance(factor, _TiledCholesky) and len(rows):
            parts = slices(len(rows), max(TILE // 2, BLOCK // len(self.codes)))
            with progress("Standard deviations", len(parts)) as advance:

                def explained(part: slice) -> Floats:
                    removed = factor.explained(rows[part])
                    advance()
                    return removed

                variance = prior - np.concatenate(thread_map(explained, parts))
            # Rounding hurts most where the data explain most, so those rows are solved in full.
            hardest = np.argsort(variance / np.where(prior > 0, prior, 1e-300))[:4]
            exact = self._exact_variance(rows[hardest], prior[hardest])
            if np.allclose(variance[hardest], exact, _VARIANCE_ACCURACY, 1e-13 * prior.max()):
                return variance, np.zeros(len(rows))
            if factor.dtype is np.float32 and self._fits(np.float64):
                del factor, self._preconditioner
                self._preconditioner = _TiledCholesky(self, np.float64)
                return self.variance(rows)
        return self._exact_variance(rows, prior), np.zeros(len(rows))

    def covariance(self, rows: Rows) -> Floats:
        covariance = self.kernel.cross(rows, rows)
        prior = np.diagonal(covariance).copy()
        for part in slices(len(rows), self._columns):
            cross = self.kernel.cross(self.training, rows[part])
            dual = self._refine(cross, 1e-8 * np.sqrt(prior[part]))
            covariance[:, part] -= self.mean(rows, no_latent(dual))
        return (covariance + covariance.T) / 2

    def precision_diagonal(self) -> Floats | None:
        factor = self._preconditioner
        return factor.inverse_diagonal() if isinstance(factor, _TiledCholesky) else None

    def apply(self, vectors: Floats) -> Floats:
        """(K + noise) times each column, building each block of the lower triangle once."""

        def sweep(tiles: list[slice]) -> Floats:
            total = np.zeros_like(vectors)
            for rows in tiles:
                for columns in slices(rows.stop, TILE):
                    block = self.kernel.cross(self.training[rows], self.training[columns])
                    total[rows] += block @ vectors[columns]
                    if columns != rows:
                        total[columns] += block.T @ vectors[rows]
            return total

        shares = [self._tiles[first :: thread_count()] for first in range(thread_count())]
        return sum(thread_map(sweep, shares), self.noise[:, None] * vectors)

    @property
    def _columns(self) -> int:
        return max(4, min(1024, memory_budget() // (8 * 64 * len(self.codes))))

    def _fits(self, dtype: type) -> bool:
        n = len(self.codes)
        working = thread_count() * 4 * TILE
        return np.dtype(dtype).itemsize * n * (n // 2 + min(n, working)) <= 0.8 * memory_budget()

    @cached_property
    def _preconditioner(self) -> _TiledCholesky | _PivotedCholesky:
        for dtype in (np.float64,) if self._is_small else (np.float32, np.float64):
            if self._fits(dtype):
                try:
                    return _TiledCholesky(self, dtype)
                except ConvergenceError:
                    if dtype is np.float64:
                        raise
        return _PivotedCholesky(self)

    def _refine(self, values: Floats, tolerances: Floats) -> Floats:
        weights = 1 / np.sqrt(self.noise[:, None])
        if self._is_small:
            tolerances = np.minimum(tolerances, 1e-11 * np.linalg.norm(values * weights, axis=0))
        return conjugate_gradients(
            self.apply,
            self._preconditioner.solve,
            values,
            lambda residual: np.linalg.norm(residual * weights, axis=0) / (tolerances + 1e-300),
            max_steps=MAX_STEPS,
        )

    def _exact_variance(self, rows: Rows, prior: Floats) -> Floats:
        variance = prior.copy()
        parts = slices(len(rows), self._columns)
        with progress("Standard deviations", len(parts)) as advance:
            for part in parts:
                cross = self.kernel.cross(self.training, rows[part])
                # No row is known better than by measuring it with all the data's precision.
                spread = self.kernel.diagonal(self.training) @ (1 / self.noise)
                lowest = prior[part] / (1 + spread)
                variance[part] -= inner(cross, self._refine(cross, np.sqrt(1e-3 * lowest)))
                advance()
        return variance


class _TiledCholesky:
    """The factor L of K + noise as row panels, so that only its lower triangle is stored."""

    def __init__(self, solver: BlockedSolver, dtype: type) -> None:
        self.dtype, self._kernel, self._training = dtype, solver.kernel, solver.training
        self._tiles = tiles = slices(len(solver.codes), TILE)
        self._unit = float(solver.noise.mean())  # Keeps single precision in range at any scale.
        self._panels: list[Floats] = []
        self._inverses: list[Floats] = []
        with progress("Factorising", len(solver.codes) ** 3 // 10**6) as advance:
            for index, tile in enumerate(tiles):
                rows = solver.training[tile]
                panel = np.empty((len(rows), tile.start), dtype)
                halves = slices(len(rows), -(-len(rows) // thread_count()))
                thread_map(lambda h: self._substitute(rows[h], panel[h], index), halves)  # noqa: B023
                corner = solver.kernel.cross(rows, rows) + np.diag(solver.noise[tile])
                corner = corner / self._unit - panel @ panel.T
                factorise(corner)
                inverse = solve_triangular(corner, np.eye(len(corner)), lower=True)
                self._panels.append(panel)
                self._inverses.append(inverse.astype(dtype))
                advance((tile.stop**3 - tile.start**3) // 10**6)

    def explained(self, rows: Rows) -> Floats:
        """The part of each row's prior variance that the data remove."""
        whitened = np.empty((len(rows), len(self._training)), self.dtype)
        self._substitute(rows, whitened, len(self._tiles))
        return self._unit * np.einsum("ij,ij->i", whitened, whitened, dtype=float)

    def solve(self, values: Floats) -> Floats:
        sizes = np.abs(values).max(axis=0) + 1e-300
        x = (values / sizes).astype(self.dtype)
        steps = list(zip(self._tiles, self._panels, self._inverses, strict=True))
        for tile, panel, inverse in steps:
            x[tile] = inverse @ (x[tile] - panel @ x[: tile.start])
        for tile, panel, inverse in reversed(steps):
            x[tile] = inverse.T @ x[tile]
            x[: tile.start] -= panel.T @ x[tile]
        return x * (sizes / self._unit)

    def inverse_diagonal(self) -> Floats:
        def squared_columns(first: int) -> Floats:
            start, size = self._tiles[first].start, len(self._inverses[first])
            columns = np.empty((len(self._training) - start, size), self.dtype)
            columns[:size] = self._inverses[first]
            for index in range(first + 1, len(self._tiles)):
                tile, done = self._tiles[index], self._tiles[index].start - start
                below = self._panels[index][:, start:] @ columns[:done]
                columns[done : tile.stop - start] = -self._inverses[index] @ below
            return np.einsum("ij,ij->j", columns, columns, dtype=float)

        return np.concatenate(thread_map(squared_columns, range(len(self._tiles)))) / self._unit

    def _substitute(self, rows: Rows, out: Floats, count: int) -> None:
        """Forward substitution through the first `count` tiles."""
        for index, tile in enumerate(self._tiles[:count]):
            block = self._kernel.cross(rows, self._training[tile])
            block /= self._unit
            block -= out[:, : tile.start] @ self._panels[index].T
            # Subnormal numbers would slow single-precision products a hundredfold.
            block[np.abs(block) < 1e-15] = 0
            np.matmul(block.astype(self.dtype), self._inverses[index].T, out=out[:, tile])


class _PivotedCholesky:
    """(R R' + noise)^-1, for a low-rank R from the sequences with most variance left."""

    def __init__(self, solver: BlockedSolver) -> None:
        n, noise = len(solver.codes), solver.noise
        rank = int(min(n, 8000, memory_budget() // (8 * 3 * n)))
        root = np.zeros((rank, n))
        left = solver.kernel.diagonal(solver.training)
        rng, floor, found = np.random.default_rng(0), 1e-9 * left.max(), 0
        while found < rank and left.max() > floor:
            # Pivots drawn in batches, by the variance left, make this a matrix product.
            chances = np.where(left > floor, left / noise, 0)
            batch = min(128, rank - found, np.count_nonzero(chances))
            pivots = rng.choice(n, batch, replace=False, p=chances / chances.sum())
            columns = solver.kernel.cross(solver.training[pivots], solver.training)
            columns -= root[:found, pivots].T @ root[:found]
            values, vectors = np.linalg.eigh(columns[:, pivots])
            kept = values > floor / 2
            added = (vectors[:, kept] / np.sqrt(values[kept])).T @ columns
            root[found : found + len(added)] = added
            found += len(added)
            left = left - np.einsum("ij,ij->j", added, added)
            left[pivots] = 0
        self._diagonal = (noise + np.maximum(left, 0))[:, None]
        self._root = root[:found]
        self._root /= np.sqrt(self._diagonal.T)
        self._factor = np.eye(found) + self._root @ self._root.T
        factorise(self._factor)

    def solve(self, values: Floats) -> Floats:
        scaled = values / np.sqrt(self._diagonal)
        half = solve_triangular(self._factor, self._root @ scaled, lower=True, check_finite=False)
        whole = solve_triangular(self._factor, half, lower=True, trans="T", check_finite=False)
        return (scaled - self._root.T @ whole) / np.sqrt(self._diagonal)
