"""Approximate inverses of K + noise, for the blocked solver's conjugate gradients."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular

from gaugewise.analytic.solvers.base import Solver
from gaugewise.analytic.solvers.lapack import factorise
from gaugewise.core.arrays import Floats
from gaugewise.core.limits import memory_budget, thread_count
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices, thread_map

MAX_RANK = 8000


class TiledCholesky:
    """The factor L of K + noise as row panels, so that only its lower triangle is stored."""

    def __init__(self, solver: Solver, dtype: type, size: int) -> None:
        self.dtype, self._kernel, self._training = dtype, solver.kernel, solver.training
        self._tiles = tiles = slices(len(solver.codes), size)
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
        whitened: Floats = np.empty((len(rows), len(self._training)), self.dtype)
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


class PivotedCholesky:
    """(R R' + noise)^-1, for a low-rank R from the sequences with most variance left."""

    def __init__(self, solver: Solver) -> None:
        n, noise = len(solver.codes), solver.noise
        rank = int(min(n, MAX_RANK, memory_budget() // (8 * 3 * n)))
        root = np.zeros((rank, n))
        left = solver.kernel.diagonal(solver.training)
        rng, floor, found = np.random.default_rng(0), 1e-9 * left.max(), 0
        while found < rank and left.max() > floor:
            # Pivots drawn in batches, by the variance left, make this a matrix product.
            chances = np.where(left > floor, left / noise, 0)
            batch = min(128, 1 + rank // 4, rank - found, int(np.count_nonzero(chances)))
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
        self.rank = found
        self._root = root[: max(found, 1)]  # LAPACK refuses an empty matrix.
        self._root /= np.sqrt(self._diagonal.T)
        self._factor = self._root @ self._root.T
        self._factor.flat[:: len(self._factor) + 1] += 1
        factorise(self._factor)

    def solve(self, values: Floats) -> Floats:
        scaled = values / np.sqrt(self._diagonal)
        half = solve_triangular(self._factor, self._root @ scaled, lower=True, check_finite=False)
        whole = solve_triangular(self._factor, half, lower=True, trans="T", check_finite=False)
        return (scaled - self._root.T @ whole) / np.sqrt(self._diagonal)
