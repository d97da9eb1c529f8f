"""What every kernel offers, and sums of kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.kernels.loops import STRIP
from gaugewise.core.limits import count_text, require_memory, thread_count
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space
from gaugewise.core.threads import slices, thread_map

_WORTH_THREADS = 200_000


class Kernel(ABC):
    """The prior covariance K of a function on a space: an immutable value. `a + b` is a sum."""

    space: Space

    @property
    @abstractmethod
    def terms(self) -> Sequence[Term]:
        """The kernels that this one is the sum of."""

    @abstractmethod
    def cross(self, left: Rows, right: Rows) -> Floats:
        """The prior covariance between two sets of rows, M K N' (Theorem 7b)."""

    @abstractmethod
    def diagonal(self, rows: Rows) -> Floats:
        """The prior variance of each row."""

    @abstractmethod
    def vanishes_on(self, rows: Rows) -> Mask:
        """Which rows have a variance of exactly zero, as opposed to one that underflows."""

    @abstractmethod
    def site_norms(self, rows: Rows) -> Floats:
        """A size for each of the rows' vectors. Dividing by it keeps long products in range."""

    @abstractmethod
    def gradient(self, codes: Codes, weights: Floats, gram: Floats) -> list[Floats]:
        """The gradient of sum(weights * K(codes, codes)) in this kernel's learnable arrays.

        `weights` is symmetric, and `gram` is K(codes, codes), which the caller has at hand.
        """

    @abstractmethod
    def covariance_by_distance(self) -> Floats:
        """K averaged over all pairs of sequences at each Hamming distance, from 0 up."""

    @abstractmethod
    def variance_by_order(self) -> Floats:
        """The expected mean square of each order's part of f, from 0 up, for uniform letters."""

    def gram(self, codes: Codes) -> Floats:
        """K between all pairs of these sequences."""
        rows = Rows.sequences(self.space, codes)
        return self.cross(rows, rows)

    def dense(self) -> Floats:
        """K on the whole space, for small spaces."""
        size = self.space.n_sequences
        require_memory(
            8 * size**2,
            f"The kernel matrix of all {count_text(size)} sequences",
            "Use `gram` on the sequences that you need.",
        )
        return self.gram(self.space.all_codes())

    def __add__(self, other: Kernel) -> SumKernel:
        return SumKernel((*self.terms, *other.terms))


class Term(Kernel):
    """A kernel that one Kronecker-product basis makes diagonal."""

    @property
    def terms(self) -> Sequence[Term]:
        return (self,)

    @abstractmethod
    def site_basis(self, site: int, letters: Ints) -> Floats:
        """This site's factor of that basis on these letters: square, one vector a column."""


@dataclass(frozen=True, eq=False)
class SumKernel(Kernel):
    """The covariance of a sum of independent functions."""

    parts: tuple[Term, ...]

    def __post_init__(self) -> None:
        if len({part.space for part in self.parts}) != 1:
            raise InputError("Only kernels on the same space can be added.")
        object.__setattr__(self, "space", self.parts[0].space)

    @property
    def terms(self) -> Sequence[Term]:
        return self.parts

    def cross(self, left: Rows, right: Rows) -> Floats:
        total = self.parts[0].cross(left, right)
        for part in self.parts[1:]:
            total += part.cross(left, right)
        return total

    def diagonal(self, rows: Rows) -> Floats:
        return np.sum([part.diagonal(rows) for part in self.parts], axis=0)

    def vanishes_on(self, rows: Rows) -> Mask:
        return np.all([part.vanishes_on(rows) for part in self.parts], axis=0)

    def covariance_by_distance(self) -> Floats:
        return np.sum([part.covariance_by_distance() for part in self.parts], axis=0)

    def variance_by_order(self) -> Floats:
        return np.sum([part.variance_by_order() for part in self.parts], axis=0)

    def site_norms(self, rows: Rows) -> Floats:
        return np.array([part.site_norms(rows) for part in self.parts], float).max(axis=0)

    def gradient(self, codes: Codes, weights: Floats, gram: Floats) -> list[Floats]:
        return [g for part in self.parts for g in part.gradient(codes, weights, part.gram(codes))]


def site_tables(left: Rows, matrices: Floats, right: Rows) -> Floats:
    """m' A_p n for each site and each pair of the rows' vectors."""
    return left.tables @ matrices @ right.tables.transpose(0, 2, 1)


def exact_site_tables(left: Rows, matrices: Floats, right: Rows) -> Floats:
    """The same, with exact zeros for the vectors that the matrices annihilate."""
    first, second = (site_variances(rows, matrices) > 0 for rows in (left, right))
    return site_tables(left, matrices, right) * first[:, :, None] * second[:, None, :]


def site_variances(rows: Rows, matrices: Floats) -> Floats:
    """m' A_p m for each site and vector, with rounding noise set to exactly zero."""
    variances = (rows.tables @ matrices * rows.tables).sum(axis=2)
    sizes = np.abs(rows.tables)
    noise = 8 * np.finfo(float).eps * (sizes @ np.abs(matrices) * sizes).sum(axis=2)
    return np.where(variances > noise, variances, 0.0)


def mean_by_distance(space: Space, plain: Floats, contrast: Floats, variances: Floats) -> Floats:
    """The mean at each distance of a graded kernel with these two matrices at each site."""
    letters = space.mask[:, :, None] & space.mask[:, None, :]
    masks = (letters & np.eye(space.width, dtype=bool), letters & ~np.eye(space.width, dtype=bool))
    distances, orders = int((space.sizes > 1).sum()) + 1, np.arange(len(variances))
    # Weighted means, not sums, over the choices of differing sites and of interacting sites.
    means, log_pairs = np.zeros((distances, len(orders))), np.full(distances, -np.inf)
    means[0, 0], log_pairs[0] = 1.0, 0.0
    for site, size in enumerate(space.sizes.tolist()):
        lower, joins = np.c_[np.zeros(distances), means[:, :-1]], orders / (site + 1)
        same, differ = (
            (1 - joins) * plain[site][mask[site]].mean() * means
            + joins * contrast[site][mask[site]].mean() * lower
            if mask[site].any()
            else 0 * means
            for mask in masks
        )
        with np.errstate(divide="ignore"):
            stepped = np.r_[-np.inf, log_pairs[:-1] + np.log(size - 1)]
        total = np.logaddexp(log_pairs, stepped)
        share = np.exp(stepped - np.where(np.isfinite(total), total, 0))[:, None]
        means, log_pairs = (1 - share) * same + share * np.roll(differ, 1, axis=0), total
    return means @ variances


def mean_by_order(space: Space, plain: Floats, contrast: Floats, variances: Floats) -> Floats:
    """The variance of each order for the same kernel. Every term is positive, so none cancels."""
    parts, orders = np.zeros((space.length + 1, len(variances))), np.arange(len(variances))
    parts[0, 0] = 1.0
    for site, size in enumerate(space.sizes.tolist()):
        joins, lower = orders / (site + 1), np.c_[np.zeros(len(parts)), parts[:, :-1]]
        sources = ((plain, (1 - joins) * parts), (contrast, joins * lower))
        parts = np.zeros_like(parts)
        for matrices, source in sources:
            matrix = matrices[site, :size, :size]
            shares = np.array([matrix.mean(), matrix.trace() / size - matrix.mean()])
            constant, varying = np.where(shares > 1e-14 * np.abs(matrix).max(), shares, 0)
            parts += constant * source + varying * np.roll(source, 1, axis=0)
    return parts @ variances


def over_columns[R](loop: Callable[[int, int], R], n_rows: int, n_columns: int) -> list[R]:
    """Run `loop(start, stop)` over a matrix's columns, in threads if it is large."""
    parts = thread_count() if n_rows * n_columns > _WORTH_THREADS else 1
    size = STRIP * -(-n_columns // (STRIP * parts))
    return thread_map(lambda part: loop(part.start, part.stop), slices(n_columns, size))


def checked_variances(name: str, values: ArrayLike) -> Floats:
    try:
        variances = np.array(values, float)
    except (TypeError, ValueError):
        raise InputError(f"Invalid kernel: {name} must be numbers, not {values!r}.") from None
    if not (np.isfinite(variances).all() and variances.size and variances.min() >= 0):
        raise InputError(f"Invalid kernel: {name} must be finite and not negative, not {values!s}.")
    variances.flags.writeable = False
    return variances


def checked_site_matrices(space: Space, matrices: Sequence[ArrayLike] | Floats) -> Floats:
    """One covariance matrix a site, stacked and padded with zeros, or an error naming the site."""
    if len(matrices) != space.length:
        raise InputError(f"Invalid kernel: {len(matrices)} matrices for {space.length} sites.")
    stacked = np.zeros((space.length, space.width, space.width))
    for site, (given, size) in enumerate(zip(matrices, space.sizes.tolist(), strict=True)):
        matrix = np.asarray(given, float)
        if matrix.shape not in ((size, size), stacked.shape[1:]) or not np.isfinite(matrix).all():
            raise InputError(
                f"Invalid kernel: position {space.positions[site]} needs a {size} by {size} "
                f"matrix of finite numbers, and has one of shape {matrix.shape}."
            )
        stacked[site, :size, :size] = matrix[:size, :size]
    slack = 1e-10 * np.abs(stacked).max(axis=(1, 2))
    skew = np.abs(stacked - stacked.transpose(0, 2, 1)).max(axis=(1, 2))
    lowest = np.linalg.eigvalsh(stacked)[:, 0]
    for site in np.flatnonzero((skew > slack) | (lowest < -slack))[:1]:
        fault = "not symmetric"
        if skew[site] <= slack[site]:
            fault = f"not positive definite (it has the eigenvalue {lowest[site]:.3g})"
        raise InputError(
            f"Invalid kernel: the matrix at position {space.positions[site]} is {fault}."
        )
    stacked = (stacked + stacked.transpose(0, 2, 1)) / 2
    stacked.flags.writeable = False
    return stacked
