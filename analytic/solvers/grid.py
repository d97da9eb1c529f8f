"""The grid solver: conjugate gradients with Kronecker products over all the letters seen.

It solves A z = F' noise^-1 y. Since A >= I, a residual r moves no row's mean by more than |r| of
that row's posterior sd, so |r| is the quantity to stop on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gaugewise.analytic.solvers.base import BLOCK, Derivatives, Solution, letters_seen
from gaugewise.analytic.solvers.conjugate_gradients import conjugate_gradients
from gaugewise.analytic.solvers.whitened import WhitenedSolver, variance_gradient
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.basis import Basis, grid_size, letter_emphasis
from gaugewise.core.errors import ConvergenceError
from gaugewise.core.expansion import RowMap
from gaugewise.core.kernels import Kernel, ProductKernel
from gaugewise.core.kronecker import Kronecker
from gaugewise.core.limits import count_text, require_memory, thread_count
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices, thread_map

MAX_STEPS = 20_000
VARIANCE_DRAWS = 512
EXACT_ROWS = 256
"""Up to this many rows get their variances from a solve each, which costs less than the draws."""
_SMALL_GRID = 5000
_DRAW_TOLERANCE = 0.01
_DRAW_SLACK = 3
"""A draw's variance errs by the square of its residual, but a gradient by the first power."""
_PROBES = 4
_ROUGH_DRAWS = 16
_WARM_STEPS = 500
_SAFE_CONDITION = 1e10


class _System:
    """A, and the products that it is made of, in one precision."""

    def __init__(self, bases: list[Basis], weights: Floats, dtype: type) -> None:
        self.dtype = dtype
        self.weights: Floats = weights.astype(dtype)
        self._sds: list[Floats] = [basis.sd.astype(dtype) for basis in bases]
        self._forward = [Kronecker(basis.site_vectors, dtype) for basis in bases]
        self._backward = [Kronecker([v.T for v in basis.site_vectors], dtype) for basis in bases]
        self.diagonal = 1 + np.concatenate([basis.grid_information(weights) for basis in bases])
        self._inverse_diagonal: Floats = (1 / self.diagonal).astype(dtype)

    def function(self, z: Floats) -> Floats:
        """F z, on the whole grid."""
        terms = zip(self._forward, self._sds, z.reshape(len(self._sds), -1), strict=True)
        first, *others = (forward(sd * part) for forward, sd, part in terms)
        return sum(others, first)

    def coefficients(self, values: Floats) -> Floats:
        """F' values."""
        parts = [back(values) * sd for back, sd in zip(self._backward, self._sds, strict=True)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def apply(self, z: Floats) -> Floats:
        values = self.function(z)
        values *= self.weights
        image = self.coefficients(values)
        image += z
        return image

    def solve(
        self, right: Floats, tolerance: float, start: Floats | None = None, steps: int | None = None
    ) -> Floats:
        return conjugate_gradients(
            self.apply,
            lambda residual: residual * self._inverse_diagonal,
            right.astype(self.dtype, copy=False),
            lambda residual: np.sqrt(residual @ residual) / tolerance,
            max_steps=steps or MAX_STEPS,
            start=None if start is None else start.astype(self.dtype, copy=False),
            recheck=self.dtype is np.float64,
        )


@dataclass
class WarmStarts:
    """Solutions kept between the steps of learning, in terms that outlive a change of basis."""

    functions: dict[int, list[Floats]] = field(default_factory=dict)
    is_patient: bool = False
    """If not, a slow solve fails early, which turns learning back from too small a noise."""


class GridSolver(WhitenedSolver):
    name = "grid"
    accuracy = (
        f"means within 0.001 posterior sd; sds exact for up to {EXACT_ROWS} rows, and for more "
        f"from {VARIANCE_DRAWS} draws, with a Monte Carlo error of 3.1% at most"
    )

    def __init__(
        self, kernel: Kernel, codes: Codes, noise: Floats, warm: WarmStarts | None = None
    ) -> None:
        super().__init__(kernel, codes, noise)
        letters = letters_seen(codes, kernel.space.width)
        cells = grid_size(letters)
        require_memory(
            self.bytes_needed(cells * len(kernel.terms)),
            f"The grid solver on all {count_text(cells)} sequences of the letters seen",
            "Let the solver be picked automatically.",
        )
        self._emphasis = letter_emphasis(codes, 1 / noise, letters)
        self.bases: list[Basis] = [
            Basis.of(term, letters, grid=True, emphasis=self._emphasis) for term in kernel.terms
        ]
        self._cells = self.bases[0].cells(codes)
        self._weights = np.bincount(self._cells, 1 / noise, cells)
        self._warm = warm
        self._is_small = cells <= _SMALL_GRID

    @staticmethod
    def bytes_needed(cells: int) -> int:
        return 8 * cells * (32 + 16 * thread_count())

    def solve(self, values: Floats) -> Solution:
        def solve_column(column: int) -> tuple[Floats, Floats]:
            right = self._exact.coefficients(self._spread(values[:, column] / self.noise))
            if self._warm is not None:
                z = self._solve_warm(column, right)
            else:
                z = self._solve(right, 1e-3)
            return self._dual(values[:, column], z), z

        duals, latents = zip(*self._map(solve_column, range(values.shape[1])), strict=True)
        return Solution(np.column_stack(duals), np.column_stack(latents))

    def variance(self, rows: Rows) -> tuple[Floats, Floats]:
        variance = self.residual_variance(rows)
        if len(rows) <= EXACT_ROWS or len(rows) * self.size <= EXACT_ROWS * _SMALL_GRID:
            for part in slices(len(rows), BLOCK // self.size):
                loadings = self.loadings(rows[part])
                variance[part] += np.einsum("ij,ji->i", loadings, self._solve_rows(loadings))
            return variance, np.zeros(len(rows))
        squares = np.zeros(len(rows))
        for draws in self._row_draws(rows, VARIANCE_DRAWS, np.random.default_rng(0)):
            squares += np.einsum("ij,ij->i", draws, draws)
        squares /= VARIANCE_DRAWS
        return variance + squares, squares * np.sqrt(2 / VARIANCE_DRAWS)

    def rough_variance(self, rows: Rows) -> Floats:
        draws = np.hstack(list(self._row_draws(rows, _ROUGH_DRAWS, np.random.default_rng(0))))
        return self.residual_variance(rows) + np.square(draws).mean(axis=1)

    def covariance(self, rows: Rows) -> Floats:
        covariance = self.residual_covariance(rows)
        parts = slices(len(rows), min(64, BLOCK // self.size))
        maps = [RowMap(basis, rows) for basis in self.bases]
        with progress("Covariance", len(parts)) as advance:
            for part in parts:
                solved = self._solve_rows(self.loadings(rows[part]), 1e-6)
                for row_map, z in zip(maps, self.split(solved), strict=True):
                    covariance[:, part] += row_map(z)
                advance()
        return (covariance + covariance.T) / 2

    def centred_draws(self, rows: Rows, count: int, rng: np.random.Generator) -> Floats:
        draws = np.hstack(list(self._row_draws(rows, count, rng)))
        return self.add_residual_draws(rows, draws, rng)

    def derivatives(self, solution: Solution) -> Derivatives:
        """The trace of Q is estimated from simulated data sets, whose duals have covariance Q.

        Their random numbers are the same at each call, so the estimate is smooth in the kernel.
        """
        duals, latents = zip(*self._map(self._probe, range(_PROBES)), strict=True)
        z = np.vstack([solution.latent.T, *latents])
        signs = np.r_[np.ones(solution.latent.shape[1]), np.full(_PROBES, -1 / _PROBES)]
        gradient = []
        for basis, part in zip(self.bases, np.split(z, len(self.bases), axis=1), strict=True):
            if isinstance(basis.kernel, ProductKernel):
                gradient += _factor_gradient(basis, part, signs)
            else:
                gradient.append(variance_gradient(basis, signs @ part**2))
        return Derivatives(gradient, np.mean(np.square(duals), axis=0))

    @cached_property
    def _exact(self) -> _System:
        return _System(self.bases, self._weights, np.float64)

    @cached_property
    def _quick(self) -> _System:
        """Single precision, twice as fast, where rounding stays far below a draw's tolerance."""
        safe = not self._is_small and self._exact.diagonal.max() < 1e8
        in_range = 1e-12 < self.noise.min() <= self.noise.max() < 1e12
        return _System(self.bases, self._weights, np.float32) if safe and in_range else self._exact

    @cached_property
    def _loose_tolerance(self) -> float:
        """A residual that is small beside a posterior draw, summed over informed directions."""
        informed = np.sum(1 - 1 / self._exact.diagonal)
        return _DRAW_TOLERANCE / (30 if self._is_small else 1) * np.sqrt(max(informed, 1))

    def _solve(self, right: Floats, bound: float) -> Floats:
        z = self._refine(right, np.zeros_like(right), bound)
        if self._is_small:  # Going on to rounding error costs next to nothing, but may not work.
            with suppress(ConvergenceError):
                z = self._exact.solve(right, 1e-13 * float(np.linalg.norm(right)) + 1e-300, z, 1000)
        return z

    def _refine(self, right: Floats, z: Floats, bound: float, steps: int | None = None) -> Floats:
        """Correct z in the quicker precision until its true residual is within `bound`."""
        for _ in range(0 if self._quick is self._exact else 4):
            residual = right - self._exact.apply(z)
            if (size := float(np.linalg.norm(residual))) <= bound:
                return z
            correction = self._quick.solve(
                residual / size, max(0.7 * bound / size, 1e-5), None, steps
            )
            z = z + size * correction.astype(float)
        return self._exact.solve(right, bound, z, steps)

    def _map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        _ = self._quick, self._loose_tolerance  # Built once, before the threads want them.
        if self.size < _SMALL_GRID:
            return [function(item) for item in items]
        return thread_map(function, items)

    def _spread(self, values: Floats) -> Floats:
        spread = np.zeros(len(self._weights))
        spread[self._cells] = values
        return spread

    def _dual(self, values: Floats, z: Floats) -> Floats:
        return (values - self._exact.function(z)[self._cells]) / self.noise

    def _solve_rows(self, loadings: Floats, accuracy: float = 1e-2) -> Floats:
        """A^-1 loadings'. A residual r errs by at most |r|^2 in a row's own variance."""

        def solve_row(right: Floats) -> Floats:
            # Jensen's inequality bounds the posterior variance from below.
            lowest = float(right @ right) ** 2 / max(
                float(right @ self._exact.apply(right)), 1e-300
            )
            return self._solve(right, accuracy * lowest**0.5 + 1e-300)

        return np.column_stack(self._map(solve_row, loadings))

    def _row_draws(self, rows: Rows, count: int, rng: np.random.Generator) -> Iterator[Floats]:
        maps = [RowMap(basis, rows) for basis in self.bases]
        batch = max(thread_count(), min(64, BLOCK // max(self.size, len(rows))))
        with progress("Posterior draws", count) as advance:
            for part in slices(count, batch):
                z = np.array(self._map(self._draw, rng.spawn(part.stop - part.start))).T
                yield np.sum([m(p) for m, p in zip(maps, self.split(z), strict=True)], axis=0)
                advance(z.shape[1])

    def _draw(self, rng: np.random.Generator) -> Floats:
        """A^-1 times a vector with covariance A, which has the posterior's covariance."""
        system = self._quick
        right = system.coefficients(
            np.sqrt(system.weights) * rng.standard_normal(len(system.weights), system.dtype)
        )
        right += rng.standard_normal(self.size, system.dtype)
        return system.solve(right, _DRAW_SLACK * self._loose_tolerance)

    def _probe(self, index: int) -> tuple[Floats, Floats]:
        rng = np.random.default_rng(index)
        cells = len(self._weights)
        # White noise on the grid, seen in each basis, does not jump when eigenvectors swap.
        z = np.concatenate(
            [self._rotation(b)(np.sign(rng.random(cells) - 0.5)) for b in self.bases]
        )
        values = self._exact.function(z)[self._cells]
        values += np.sqrt(self.noise) * rng.choice([-1.0, 1.0], cells)[self._cells]
        right = self._exact.coefficients(self._spread(values / self.noise))
        solved = self._solve_warm(-1 - index, right)
        return self._dual(values, solved), solved

    def _solve_warm(self, key: int, right: Floats) -> Floats:
        """Solve from the last step's answer."""
        z, steps = right / self._exact.diagonal, None
        if self._warm is not None and key in self._warm.functions:
            kept = zip(self.bases, self._warm.functions[key], strict=True)
            z = np.concatenate([self._rotation(basis)(values) for basis, values in kept])
            steps = None if self._warm.is_patient else _WARM_STEPS
            if steps and self._exact.diagonal.max() > _SAFE_CONDITION:
                raise ConvergenceError("The noise variance is too small beside the kernel's.")
        z = self._refine(right, z, self._loose_tolerance, steps)
        if self._warm is not None:
            parts = zip(self.bases, self.split(z), strict=True)
            self._warm.functions[key] = [
                self._rotation(basis, back=True)(part) for basis, part in parts
            ]
        return z

    def _rotation(self, basis: Basis, back: bool = False) -> Kronecker:
        """From letters to a product kernel's eigenvectors. Other kernels' bases never move."""
        if not isinstance(basis.kernel, ProductKernel):
            return Kronecker([np.ones((1, 1))])
        sites = zip(basis.site_vectors, self._emphasis, basis.letters, strict=True)
        orthonormal = [vectors * np.sqrt(weights[seen, None]) for vectors, weights, seen in sites]
        return Kronecker([matrix if back else matrix.T for matrix in orthonormal])


def _factor_gradient(basis: Basis, z: Floats, signs: Floats) -> list[Floats]:
    """The gradient in a product kernel's arrays, from signed second moments of z."""
    assert isinstance(basis.kernel, ProductKernel)
    signed = z * signs[:, None]
    trace = float(np.vdot(signed, z))
    gradient = np.zeros_like(basis.kernel.factors)
    before = len(z)
    for site, size in enumerate(basis.shape):
        moments = np.array([[trace]])
        if size > 1:
            left, right = (a.reshape(before, size, -1) for a in (signed, z))
            if left.shape[2] >= 16:
                moments = (left @ right.transpose(0, 2, 1)).sum(axis=0)
            else:
                moments = np.tensordot(left, right, ((0, 2), (0, 2)))
        before *= size
        roots = np.sqrt(basis.site_eigenvalues[site])
        inverse = basis.duals[site, :size].T / np.where(roots > 0, roots, np.inf)
        gradient[site] = 0.5 * inverse @ moments @ inverse.T
    return [np.array(0.5 * trace / basis.kernel.variance), gradient]
