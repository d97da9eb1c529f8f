"""The regularizer of a given prior and gauge: Lambda = Phi' K^-1 Phi + Z (Theorems 1 to 4)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.basis import Basis
from gaugewise.core.errors import InputError, RangeError
from gaugewise.core.expansion import BLOCK, Expansion
from gaugewise.core.features import Features
from gaugewise.core.gauges import Gauge, SiteGauge
from gaugewise.core.kernels import GradedKernel, InteractionKernel, Kernel, ProductKernel, loops
from gaugewise.core.kernels.product import lookup_product
from gaugewise.core.kronecker import Kronecker
from gaugewise.core.limits import require_memory
from gaugewise.core.measurements import distinct_rows
from gaugewise.core.regularizers.base import Regularizer, flat_index
from gaugewise.core.regularizers.linear_gauge import LinearGauge, site_one_hot, weight_count
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices


@dataclass(frozen=True, eq=False)
class PriorRegularizer(Regularizer):
    prior: Kernel
    gauge: SiteGauge | LinearGauge

    def __post_init__(self) -> None:
        object.__setattr__(self, "space", self.prior.space)
        if self.gauge.space != self.space:
            raise InputError("The kernel and the gauge are on different spaces.")
        if isinstance(self.gauge, SiteGauge):
            self.gauge.require_lambda_pi()
        if self.is_truncated and not (isinstance(self.gauge, SiteGauge) and self.gauge.eta == 1):
            raise InputError(
                "A low-order prior has a regularizer only in a hierarchical gauge (zero-sum, "
                "wild-type, or lambda infinite): any other spreads its weights to every order."
            )

    @cached_property
    def is_truncated(self) -> bool:
        """Whether the prior has only some of the features."""
        return isinstance(self.prior, InteractionKernel) and self.size < weight_count(self.space)

    @cached_property
    def size(self) -> int:
        if isinstance(self.prior, InteractionKernel):
            return self.prior.count_words(self.space.sizes)
        return weight_count(self.space)

    @cached_property
    def features(self) -> Features:
        if not self.is_truncated:
            return Features.kronecker_order(self.space)
        assert isinstance(self.prior, InteractionKernel)
        self._require_vectors()
        return Features(self.space, self.prior.words(self.space.mask))

    @property
    def kernel(self) -> Kernel:
        return self.prior

    def selected_gauge(self) -> Gauge | LinearGauge:
        return self.gauge.gauge if isinstance(self.gauge, SiteGauge) else self.gauge

    def block(self, left: Codes, right: Codes) -> Floats:
        return self.prior_block(left, right) + self.gauge_block(left, right)

    def prior_block(self, left: Codes, right: Codes) -> Floats:
        """Entries of Phi' K^-1 Phi (Theorems 3 and 4, Corollaries 3 to 5)."""
        sides = [Rows(self._indicators, words) for words in (left, right)]
        if isinstance(self.prior, ProductKernel):
            tables = self._indicators @ self._inverse_factors @ self._indicators.transpose(0, 2, 1)
            with np.errstate(over="ignore", under="ignore"):
                block = lookup_product(tables, left, right) / self.prior.variance
            vanishes = lookup_product(1.0 * (tables != 0), left, right) == 0
            if not (np.isfinite(block) & ((np.abs(block) > 1e-300) | vanishes)).all():
                raise _out_of_range()
            return block
        if self.is_truncated and any(self._absent(words).any() for words in (left, right)):
            raise InputError("A feature is not among this prior's: its weight is always zero.")
        if isinstance(self.prior, GradedKernel) and self.prior.is_variance_components:
            # The inverse has components 1 / (N^2 lambda_k) (Lemma 8). Each side takes one 1 / N.
            orders = [int(np.count_nonzero(w, axis=1).max(initial=0)) for w in (left, right)]
            if sum(orders) * math.log(self.space.width) > 600:
                raise _out_of_range()
            variances = self.prior.variances[: min(orders) + 1]
            lambdas = GradedKernel.variance_components(self.space, variances).lambdas
            if not self.prior.variances[: self.prior.order + 1].all():
                raise _singular()
            means = self._indicators / self.space.sizes[:, None, None]
            inverse = GradedKernel.from_lambdas(self.space, 1 / lambdas)
            return inverse.cross(Rows(means, left), Rows(means, right))
        first, second = map(self._whitened, sides)
        return first @ second.T

    def gauge_block(self, left: Codes, right: Codes) -> Floats:
        """Entries of Z = B'B, whose null space is the gauge (Theorem 2, in the bounded scaling)."""
        if isinstance(self.gauge, LinearGauge):
            first, second = (self._leaving[:, flat_index(self.space, w)] for w in (left, right))
            return first.T @ second
        distance = loops.distances(np.ascontiguousarray(left), np.ascontiguousarray(right))
        rows, columns = np.nonzero(distance <= 1)
        sites = np.arange(self.space.length)
        products = self._constraints[sites, left[rows]] * self._constraints[sites, right[columns]]
        counted = (left[rows] != right[columns]) | (distance[rows, columns] == 0)[:, None]
        block = np.zeros(distance.shape)
        block[rows, columns] = (products * counted).sum(axis=1)
        return block

    def constraints(self) -> scipy.sparse.csr_array:
        """B, sparse: weights are in the gauge exactly when B w = 0 (eq 5)."""
        if isinstance(self.gauge, LinearGauge):
            return scipy.sparse.csr_array(self._leaving)
        words, blocks = self.features.words, []
        for site, constraint in enumerate(self._constraints):
            parents = words.copy()
            parents[:, site] = 0
            entries = (
                constraint[words[:, site]],
                (distinct_rows(parents)[1], np.arange(len(words))),
            )
            blocks.append(scipy.sparse.csr_array(entries))
            blocks[-1].eliminate_zeros()
        stacked = scipy.sparse.vstack(blocks, format="csr")
        return stacked[np.flatnonzero(np.diff(stacked.indptr))]

    def sparse(self) -> scipy.sparse.csr_array:
        """Lambda as a sparse matrix. It has few entries for low-order priors."""
        root = self._sparse_root
        return (root.T @ root).tocsr()

    def times(self, weights: Floats) -> Floats:
        if self.is_truncated:
            return self._sparse_root.T @ (self._sparse_root @ weights)
        product = self._prior_operator(weights)
        if isinstance(self.gauge, LinearGauge):
            return product + self._leaving.T @ (self._leaving @ weights)
        before = 1
        for constraint, size in zip(self._constraints, self.space.sizes + 1, strict=True):
            along = constraint[:size] @ weights.reshape(before, size, -1)
            product += (constraint[:size, None] * along[:, None, :]).ravel()
            before *= size
        return product

    @cached_property
    def _indicators(self) -> Floats:
        """The tables of the rows of Phi'."""
        vectors = Expansion.one_hot(self.space, np.zeros((0, 0), np.int16)).vectors
        return np.ascontiguousarray(vectors.transpose(0, 2, 1))

    @cached_property
    def _constraints(self) -> Floats:
        assert isinstance(self.gauge, SiteGauge)
        padded = np.zeros((self.space.length, self.space.width + 1))
        for site, size in enumerate(self.space.sizes):
            padded[site, : size + 1] = self.gauge.constraint(site)
        return padded

    @cached_property
    def _leaving(self) -> Floats:
        assert isinstance(self.gauge, LinearGauge)
        return np.eye(self.size) - self.gauge.projection

    @cached_property
    def _inverse_factors(self) -> Floats:
        assert isinstance(self.prior, ProductKernel)
        padded = self.prior.factors + np.eye(self.space.width) * ~self.space.mask[:, :, None]
        if not self.prior.variance or (np.linalg.cond(padded) > 1e13).any():
            raise _singular()
        return np.linalg.inv(padded)

    @cached_property
    def _basis(self) -> Basis:
        self._require_vectors()
        basis = Basis.of(self.prior.terms[0], self.space.mask)
        if not basis.sd.all():
            raise _singular()
        return basis

    @cached_property
    def _dense_root(self) -> Floats:
        factor, failed = scipy.linalg.lapack.dpotrf(matrix := self.prior.dense(), lower=1)
        if failed or np.diagonal(factor).min() ** 2 < 1e-12 * matrix.max():
            raise _singular()
        return factor

    def _whitened(self, rows: Rows) -> Floats:
        """For each feature, the independent coefficients of the function that indicates it."""
        if len(self.prior.terms) > 1:
            indicators = rows.dense(self.space).T
            return scipy.linalg.solve_triangular(self._dense_root, indicators, lower=True).T
        basis = self._basis
        tables = rows.tables @ basis.duals.transpose(0, 2, 1)
        tables[np.abs(tables) < 1e-14 * np.abs(tables).max(axis=(1, 2), keepdims=True)] = 0
        return lookup_product(tables, rows.index, basis.all_words) / basis.sd

    @cached_property
    def _sparse_root(self) -> scipy.sparse.csr_array:
        self._require_vectors()
        rows, blocks, held = Rows(self._indicators, self.features.words), [], 0
        for part in slices(len(rows), BLOCK // self.size):
            blocks.append(scipy.sparse.csr_array(self._whitened(rows[part])))
            held += blocks[-1].nnz
            require_memory(50 * held, "The sparse regularizer", "Ask for single entries.")
        return scipy.sparse.vstack(
            [scipy.sparse.vstack(blocks).T, self.constraints()], format="csr"
        )

    @cached_property
    def _prior_operator(self) -> Callable[[Floats], Floats]:
        self._require_vectors()
        one_hots = [site_one_hot(size) for size in self.space.sizes]
        if len(self.prior.terms) > 1:
            there, back = Kronecker(one_hots), Kronecker([m.T for m in one_hots])
            return lambda w: back(scipy.linalg.cho_solve((self._dense_root, True), there(w)))
        basis = self._basis
        sites = [d[: len(m), : len(m)] @ m for d, m in zip(basis.duals, one_hots, strict=True)]
        there, back = Kronecker(sites), Kronecker([site.T for site in sites])
        return lambda w: back(there(w) / basis.sd**2)

    def _absent(self, words: Codes) -> np.ndarray:
        contrast = np.zeros((self.space.length, 2, self.space.width))
        contrast[:, 0, 0], contrast[:, 1, :2] = 1, [1, -1]
        inside = Rows(contrast, ((words > 0) & (self.space.sizes > 1)).astype(np.int16))
        if isinstance(self.prior, GradedKernel):
            return np.count_nonzero(words, axis=1) > self.prior.order
        return self.prior.vanishes_on(inside)


def _out_of_range() -> RangeError:
    return RangeError("An entry of the regularizer lies outside the range of doubles.")


def _singular() -> InputError:
    return InputError(
        "Invalid kernel for a regularizer: it is singular, so Theorem 1's K^-1 does not exist. "
        "Fitting, and the kronecker form, need no inverse."
    )


def gauge_freedom_draws(gauge: SiteGauge, count: int, rng: np.random.Generator) -> Floats:
    """(count, weights): the part of Theorem 1's prior that leaves the function unchanged.

    Z is a Kronecker sum of rank-one terms, so per-site bases that start with b diagonalise it.
    """
    rotations, eigenvalues = [], np.zeros(1)
    for site in range(gauge.space.length):
        b = gauge.constraint(site)
        rotations.append(np.linalg.qr(b[:, None], mode="complete")[0])
        eigenvalues = (eigenvalues[:, None] + (b @ b) * (np.arange(len(b)) == 0)).ravel()
    sd, rotate = 1 / np.sqrt(np.where(eigenvalues > 0, eigenvalues, math.inf)), Kronecker(rotations)
    raw = np.array([rotate(sd * rng.standard_normal(len(sd))) for _ in range(count)])
    return raw - gauge.project(raw.reshape(count, *(gauge.space.sizes + 1))).reshape(count, -1)
