"""A kernel as independent coefficients: f = F z with z standard normal and F F' = K.

F is a Kronecker product of small matrices on the letters covered, times a standard deviation for
each coefficient. Restricting to those letters is exact: what lies outside them is independent of z.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.expansion import BLOCK, Expansion
from gaugewise.core.kernels import InteractionKernel, ProductKernel, Term
from gaugewise.core.kernels.base import site_variances
from gaugewise.core.kronecker import Kronecker, outer_product
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices

_NO_ROWS = np.zeros((0, 0), np.int16)


def grid_size(letters: Mask) -> int:
    """The number of sequences made of these letters."""
    return math.prod(letters.sum(axis=1).tolist())


def letter_emphasis(codes: Codes, information: Floats, letters: Mask) -> Floats:
    """How much the data say about each letter, as a multiple of the mean at its site.

    A basis weighted so has an almost diagonal posterior precision, as far as the information is
    a product over sites. That speeds up both conjugate gradients and NUTS.
    """
    totals = np.array([np.bincount(column, information, letters.shape[1]) for column in codes.T])
    means = totals.sum(axis=1, keepdims=True) / letters.sum(axis=1, keepdims=True)
    return np.maximum(totals / np.where(means > 0, means, 1), 1e-3)


def basis_size(kernel: Term, letters: Mask) -> int:
    """The number of coefficients that the kernel needs on these letters."""
    if isinstance(kernel, InteractionKernel):
        return min(kernel.count_words(letters.sum(axis=1) - 1), grid_size(letters))
    return grid_size(letters)


@dataclass(frozen=True, eq=False)
class Basis(Expansion):
    """The expansion in which a kernel's coefficients are independent and standard normal."""

    kernel: Term

    @classmethod
    def of(
        cls, kernel: Term, letters: Mask, *, grid: bool = False, emphasis: Floats | None = None
    ) -> Basis:
        """The kernel's basis. A low-order kernel keeps only its own words unless `grid` is set.

        A product kernel's vectors are orthonormal when weighted by each letter's `emphasis`.
        """
        space = kernel.space
        vectors = np.zeros((space.length, space.width, space.width))
        for site, covered in enumerate(letters):
            codes = np.flatnonzero(covered)
            if emphasis is None or not isinstance(kernel, ProductKernel):
                square = kernel.site_basis(site, codes)
            else:
                root = np.sqrt(emphasis[site, codes, None])
                weighted = root * kernel.factors[site][np.ix_(codes, codes)] * root.T
                square = np.linalg.eigh(weighted)[1][:, ::-1] / root
            vectors[site, codes, : len(codes)] = square
        if grid or basis_size(kernel, letters) == grid_size(letters):
            return cls(letters, vectors, None, kernel)
        assert isinstance(kernel, InteractionKernel)
        contrasts = np.arange(space.width - 1) < letters.sum(axis=1, keepdims=True) - 1
        return cls(letters, vectors, kernel.words(contrasts), kernel)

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
        values = site_variances(Rows(self.duals, _NO_ROWS), self.kernel.factors)
        return [site[:size] for site, size in zip(values, self.shape, strict=True)]

    @cached_property
    def dual_by_sites(self) -> tuple[Rows, Ints]:
        """For an interaction kernel, one row for each set of sites, and each word's set.

        A word's variance is that of its set's row, times `word_scales`.
        """
        length, width = self.letters.shape
        tables = np.zeros((length, 2, width))
        tables[:, 0] = self.duals[:, 0]
        for site in self._varied:
            strongest = self._contrast_variances[site, 1:].argmax() + 1
            scale = math.sqrt(self._contrast_variances[site, strongest]) or 1.0
            tables[site, 1] = self.duals[site, strongest] / scale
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
            return Rows(self.duals, self.words).product(scales)
        return outer_product([s[:size] for s, size in zip(scales, self.shape, strict=True)])

    def cells(self, codes: Codes) -> Ints:
        """Where sequences of the covered letters lie on the flattened grid."""
        ranks = np.cumsum(self.letters, axis=1) - 1
        cells = np.zeros(len(codes), np.int64)
        for site in self._varied:
            cells = cells * self.shape[site] + ranks[site, codes[:, site]]
        return cells

    def grid_information(self, weights: Floats) -> Floats:
        """The diagonal of F' diag(weights) F, for a weight on each cell of the grid."""
        return self.sd**2 * Kronecker([vectors.T**2 for vectors in self.site_vectors])(weights)

    def loadings(self, rows: Rows) -> Floats:
        """(rows, coefficients): the covariance of each row with z."""
        loadings = super().loadings(rows)
        if (outside := rows.outside(self.letters)).any():
            covariance = self.kernel.cross(rows[outside], Rows(self.duals, self.all_words))
            loadings[outside] = covariance / np.where(self.sd > 0, self.sd, np.inf)
        return loadings

    def residual_variance(self, rows: Rows) -> Floats:
        residual = np.zeros(len(rows))
        outside = np.flatnonzero(rows.outside(self.letters))
        for part in slices(len(outside), BLOCK // self.size):
            some = rows[outside[part]]
            explained = np.square(self.loadings(some)).sum(axis=1)
            residual[outside[part]] = self.kernel.diagonal(some) - explained
        return np.maximum(residual, 0)

    def residual_covariance(self, rows: Rows) -> Floats:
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
        sums = Rows(self.duals, _NO_ROWS).sums
        if self.words is None:
            ones = outer_product([s[:size] for s, size in zip(sums, self.shape, strict=True)])
        else:
            ones = Rows(self.duals, self.words).product(sums)
        return ones / np.where(self.sd > 0, self.sd, np.inf)

    @cached_property
    def duals(self) -> Floats:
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
        return site_variances(Rows(self.duals, _NO_ROWS), self.kernel.contrasts)
