"""A kernel as independent coefficients: f = F z with z standard normal and F F' = K.

F is a Kronecker product of small matrices on the letters covered, times a standard deviation for
each coefficient. Restricting to those letters is exact: what lies outside them is independent of z.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.kernels import InteractionKernel, ProductKernel, Term
from gaugewise.core.kernels.base import site_variances
from gaugewise.core.kernels.product import lookup_product
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices

_BLOCK = 2**23
"""Numbers in one working array."""


def grid_size(letters: Mask) -> int:
    """The number of sequences made of these letters."""
    return math.prod(letters.sum(axis=1).tolist())


def basis_size(kernel: Term, letters: Mask) -> int:
    """The number of coefficients that the kernel needs on these letters."""
    if isinstance(kernel, InteractionKernel):
        return min(kernel.count_words(letters.sum(axis=1) - 1), grid_size(letters))
    return grid_size(letters)


@dataclass(frozen=True, eq=False)
class Basis:
    """Coefficient j multiplies sd[j] * prod_p vectors[p, x_p, words[j, p]]."""

    kernel: Term
    letters: Mask
    vectors: Floats
    """(length, width, width): each site's basis, one vector a column, padded with zeros."""
    words: Codes | None
    """None for the full grid, in which the first site varies slowest."""

    @classmethod
    def of(cls, kernel: Term, letters: Mask, *, grid: bool = False) -> Basis:
        """The kernel's basis. A low-order kernel keeps only its own words unless `grid` is set."""
        space = kernel.space
        vectors = np.zeros((space.length, space.width, space.width))
        for site, covered in enumerate(letters):
            codes = np.flatnonzero(covered)
            vectors[site, codes, : len(codes)] = kernel.site_basis(site, codes)
        if grid or basis_size(kernel, letters) == grid_size(letters):
            return cls(kernel, letters, vectors, None)
        assert isinstance(kernel, InteractionKernel)
        contrasts = np.arange(space.width - 1) < letters.sum(axis=1, keepdims=True) - 1
        return cls(kernel, letters, vectors, kernel.words(contrasts))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of letters covered at each site."""
        return tuple(self.letters.sum(axis=1).tolist())

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.words is None else len(self.words)

    @cached_property
    def site_vectors(self) -> list[Floats]:
        """Each site's square basis, without padding."""
        return [
            v[covered, : covered.sum()]
            for v, covered in zip(self.vectors, self.letters, strict=True)
        ]

    @cached_property
    def sd(self) -> Floats:
        """The prior standard deviation of what multiplies each Kronecker vector."""
        if isinstance(self.kernel, ProductKernel):
            return np.sqrt(self.kernel.variance * outer_product(self.site_eigenvalues))
        duals, of_word = self.dual_by_sites
        return np.sqrt(self.kernel.diagonal(duals)[of_word] * self.word_scales)

    @cached_property
    def site_eigenvalues(self) -> list[Floats]:
        """For a product kernel, the variance along each of a site's vectors."""
        assert isinstance(self.kernel, ProductKernel)
        values = site_variances(Rows(self._duals, _NO_ROWS), self.kernel.factors)
        return [site[:size] for site, size in zip(values, self.shape, strict=True)]

    @cached_property
    def dual_by_sites(self) -> tuple[Rows, Ints]:
        """For an interaction kernel, one row for each set of sites, and each word's set.

        A word's variance is that of its set's row, times `word_scales`.
        """
        length, width = self.letters.shape
        tables = np.zeros((length, 2, width))
        tables[:, 0] = self._duals[:, 0]
        for site in self._varied:
            strongest = self._contrast_variances[site, 1:].argmax() + 1
            scale = math.sqrt(self._contrast_variances[site, strongest]) or 1.0
            tables[site, 1] = self._duals[site, strongest] / scale
        if self.words is not None:
            inside = self.words > 0
            starts = np.r_[True, (inside[1:] != inside[:-1]).any(axis=1)]
            return Rows(tables, inside[starts].astype(np.int16)), np.cumsum(starts) - 1
        sets = self._grid_words([min(size, 2) for size in self.shape])
        of_word = np.zeros(1, np.int64)
        for site in self._varied:
            of_word = (2 * of_word[:, None] + (np.arange(self.shape[site]) > 0)).ravel()
        return Rows(tables, sets), of_word

    @cached_property
    def word_scales(self) -> Floats:
        scales = self._contrast_variances.copy()
        scales[:, 0] = 1.0
        if self.words is not None:
            return Rows(self._duals, self.words).product(scales)
        return outer_product([s[:size] for s, size in zip(scales, self.shape, strict=True)])

    def cells(self, codes: Codes) -> Ints:
        """Where sequences of the covered letters lie on the flattened grid."""
        ranks = np.cumsum(self.letters, axis=1) - 1
        cells = np.zeros(len(codes), np.int64)
        for site in self._varied:
            cells = cells * self.shape[site] + ranks[site, codes[:, site]]
        return cells

    def loadings(self, rows: Rows) -> Floats:
        """(rows, coefficients): the covariance of each row with z."""
        loadings = lookup_product(rows.tables @ self.vectors, rows.index, self._all_words)
        loadings *= self.sd
        if (outside := rows.outside(self.letters)).any():
            covariance = self.kernel.cross(rows[outside], Rows(self._duals, self._all_words))
            loadings[outside] = covariance / np.where(self.sd > 0, self.sd, np.inf)
        return loadings

    def apply(self, rows: Rows, z: Floats) -> Floats:
        """`loadings(rows) @ z` for z of shape (coefficients, columns), without that matrix."""
        return RowMap(self, rows)(z)

    def residual_variance(self, rows: Rows) -> Floats:
        """The prior variance that z leaves unexplained, which is zero on the covered letters."""
        residual = np.zeros(len(rows))
        outside = np.flatnonzero(rows.outside(self.letters))
        for part in slices(len(outside), _BLOCK // self.size):
            some = rows[outside[part]]
            explained = np.square(self.loadings(some)).sum(axis=1)
            residual[outside[part]] = self.kernel.diagonal(some) - explained
        return np.maximum(residual, 0)

    def residual_covariance(self, rows: Rows) -> Floats:
        """The same, as a matrix."""
        residual = np.zeros((len(rows), len(rows)))
        if (outside := rows.outside(self.letters)).any():
            loadings = self.loadings(some := rows[outside])
            residual[np.ix_(outside, outside)] = (
                self.kernel.cross(some, some) - loadings @ loadings.T
            )
        return residual

    @cached_property
    def constant(self) -> Floats:
        """The z that gives f = 1 on the covered letters, as far as the kernel allows that."""
        sums = Rows(self._duals, _NO_ROWS).sums
        if self.words is None:
            ones = outer_product([s[:size] for s, size in zip(sums, self.shape, strict=True)])
        else:
            ones = Rows(self._duals, self.words).product(sums)
        return ones / np.where(self.sd > 0, self.sd, np.inf)

    @cached_property
    def _varied(self) -> list[int]:
        return [site for site, size in enumerate(self.shape) if size > 1]

    @cached_property
    def _duals(self) -> Floats:
        """Each site's inverse basis: the rows that read a function's coefficients."""
        duals = np.zeros_like(self.vectors)
        for site, square in enumerate(self.site_vectors):
            duals[site][np.ix_(range(len(square)), self.letters[site])] = np.linalg.inv(square)
            if isinstance(self.kernel, InteractionKernel):
                # All but the first are contrasts, and must sum to zero to the last bit.
                contrasts = duals[site, 1 : len(square)]
                contrasts -= contrasts.sum(axis=1, keepdims=True) * self.letters[site] / len(square)
        return duals

    @cached_property
    def _contrast_variances(self) -> Floats:
        assert isinstance(self.kernel, InteractionKernel)
        return site_variances(Rows(self._duals, _NO_ROWS), self.kernel.contrasts)

    @cached_property
    def _all_words(self) -> Codes:
        return self._grid_words(self.shape) if self.words is None else self.words

    def _grid_words(self, shape: Sequence[int]) -> Codes:
        words = np.zeros((math.prod(shape), len(shape)), np.int16)
        if self._varied:
            grid = np.indices([shape[site] for site in self._varied], np.int16)
            words[:, self._varied] = grid.reshape(len(self._varied), -1).T
        return words


class RowMap:
    """The map from a basis's z to some rows, prepared once for many z."""

    def __init__(self, basis: Basis, rows: Rows) -> None:
        self._basis, self._rows = basis, rows
        on_grid = ~rows.outside(basis.letters) & (basis.words is None)
        self._on_grid, self._others = np.flatnonzero(on_grid), np.flatnonzero(~on_grid)
        inside = rows[on_grid]
        tables = rows.tables @ basis.vectors
        fixed = np.array(basis.shape)[:, None] == 1
        self._scale = inside.product(np.where(fixed, tables[:, :, 0], 1.0))
        # Contract one site at a time, once for each distinct start of a row.
        self._steps: list[tuple[Floats, Ints, Ints]] = []
        self._ends = np.zeros(len(inside), np.int64)
        self._widest = remaining = basis.size
        for site in np.flatnonzero(~fixed) if len(inside) else ():
            used, picks = np.unique(inside.index[:, site], return_inverse=True)
            starts, self._ends = np.unique(self._ends * len(used) + picks, return_inverse=True)
            self._steps.append(
                (tables[site, used, : basis.shape[site]], *divmod(starts, len(used)))
            )
            self._widest = max(self._widest, len(starts) * remaining // 2)
            remaining //= basis.shape[site]

    def __call__(self, z: Floats) -> Floats:
        out = np.empty((len(self._rows), z.shape[1]))
        if len(self._on_grid):
            for part in slices(z.shape[1], _BLOCK // self._widest):
                out[self._on_grid, part] = self._contract(z[:, part])
        for part in slices(len(self._others), _BLOCK // self._basis.size):
            which = self._others[part]
            out[which] = self._basis.loadings(self._rows[which]) @ z
        return out

    def _contract(self, z: Floats) -> Floats:
        block = np.multiply(self._basis.sd[:, None], z, order="C")[None]
        for table, parents, picks in self._steps:
            block = block.reshape(len(block), table.shape[1], -1)
            if len(block) * len(table) <= table.shape[1] * len(picks):
                block = (table @ block)[parents, picks]
            else:
                block = table[picks, None, :] @ block[parents]
        return self._scale[:, None] * block.reshape(len(block), -1)[self._ends]


class Kronecker:
    """A Kronecker product of square matrices, applied to a flat vector one factor at a time."""

    def __init__(self, factors: Sequence[Floats], dtype: type = np.float64) -> None:
        self.factors = [np.ascontiguousarray(f.T, dtype) for f in merge_factors(factors)]

    def __call__(self, vector: Floats) -> Floats:
        # Each product moves the first axis to the end, so that it is one plain GEMM.
        for transposed in self.factors:
            vector = vector.reshape(len(transposed), -1).T @ transposed
        return vector.ravel()


def merge_factors(factors: Sequence[Floats], largest: int = 20) -> list[Floats]:
    """Multiply neighbouring factors out while they stay small, since tiny GEMMs run slowly."""
    merged = [np.ones((1, 1))]
    for factor in factors:
        if merged[-1].size == 1 or factor.size == 1 or merged[-1].size * factor.size <= largest**2:
            merged[-1] = np.kron(merged[-1], factor)
        else:
            merged.append(factor)
    return merged


def outer_product(vectors: Sequence[Floats]) -> Floats:
    """The Kronecker product of vectors."""
    scalar = math.prod(float(vector[0]) for vector in vectors if len(vector) == 1)
    return reduce(np.kron, [vector for vector in vectors if len(vector) > 1], np.array([scalar]))


_NO_ROWS = np.zeros((0, 0), np.int16)
