"""Kernels that give each set of sites an independent interaction with a variance of its own."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, product

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.features import count_by_order, words_up_to
from gaugewise.core.kernels import loops
from gaugewise.core.kernels.base import (
    Term,
    checked_site_matrices,
    checked_variances,
    mean_by_distance,
    over_columns,
    site_tables,
    site_variances,
)
from gaugewise.core.rows import Rows
from gaugewise.core.space import Position, Space


class InteractionKernel(Term):
    """A sum over sets of sites of contrasts[p] on the set and all-ones matrices elsewhere.

    It is linear in `variances`, whose entries each cover one or more of the sets.
    """

    contrasts: Floats
    variances: Floats

    @abstractmethod
    def components(self, rows: Rows) -> Floats:
        """(rows, variances): the prior variance of each row for a unit of each variance."""

    @abstractmethod
    def count_words(self, sizes: Ints) -> int:
        """How many words `words` gives for so many letters a site, without listing them."""

    @abstractmethod
    def words(self, letters: Mask) -> Codes:
        """The features of these letters whose sites all take part in one interaction."""

    @abstractmethod
    def _sweep(self, left: Rows, right: Rows, matrix: Floats, contract: bool) -> Floats:
        """Add M K N' to `matrix`, or return the inner product of each component with it."""

    def cross(self, left: Rows, right: Rows) -> Floats:
        matrix = np.zeros((len(left), len(right)))
        self._sweep(left, right, matrix, False)
        return matrix

    def diagonal(self, rows: Rows) -> Floats:
        step = max(1, 2**22 // len(self.variances))
        parts = [self.components(rows[i : i + step]) for i in range(0, len(rows) or 1, step)]
        return np.concatenate([part @ self.variances for part in parts])

    def site_norms(self, rows: Rows) -> Floats:
        return np.maximum(np.abs(rows.sums), np.sqrt(site_variances(rows, self.contrasts)))

    def gradient(self, codes: Codes, weights: Floats, gram: Floats) -> list[Floats]:
        rows = Rows.sequences(self.space, codes)
        return [self._sweep(rows, rows, weights, True)]

    def site_basis(self, site: int, letters: Ints) -> Floats:
        """The constant vector, then vectors in which the site's contrast matrix is diagonal."""
        contrast = self.contrasts[site][np.ix_(letters, letters)]
        differences = scipy.linalg.helmert(len(letters)).T
        eigenvalues, rotation = np.linalg.eigh(differences.T @ contrast @ differences)
        vectors = differences @ rotation
        kept = eigenvalues > 1e-12 * np.abs(contrast).max()
        vectors[:, kept] = contrast @ vectors[:, kept] / eigenvalues[kept]
        return np.column_stack([np.ones(len(letters)), vectors])


@dataclass(frozen=True, eq=False, init=False, repr=False)
class GradedKernel(InteractionKernel):
    """variances[k] times the mean, over sets of k sites, of the product of their contrasts.

    Orders above len(variances) - 1 are absent, so two variances make an additive prior.
    """

    space: Space
    contrasts: Floats
    variances: Floats

    def __init__(
        self, space: Space, contrasts: Sequence[ArrayLike] | Floats, variances: ArrayLike
    ) -> None:
        checked = checked_variances("variances", variances)
        if checked.ndim != 1 or len(checked) > space.length + 1:
            raise InputError(
                f"Invalid kernel: give one variance for each order from 0 to at most {space.length}."
            )
        object.__setattr__(self, "space", space)
        object.__setattr__(self, "contrasts", checked_site_matrices(space, contrasts))
        object.__setattr__(self, "variances", checked)

    @classmethod
    def variance_components(cls, space: Space, variances: ArrayLike) -> GradedKernel:
        """variances[k] is the variance due to interactions of order k (Definition 9).

        With alphabets of unequal size, that holds up to how far they are from their mean size.
        """
        return cls(space, variance_component_contrasts(space), variances)

    @classmethod
    def from_lambdas(cls, space: Space, lambdas: Sequence[float] | Floats) -> GradedKernel:
        """The same, from the paper's lambda_k: K has eigenvalue lambda_k * n_sequences."""
        log_scale = math.log(_contrast_scale(space))
        return cls.variance_components(space, _times_binomial(space, lambdas, log_scale))

    @classmethod
    def from_weight_variances(
        cls, space: Space, variances: Sequence[float] | Floats
    ) -> GradedKernel:
        """The prior that independent one-hot weights, with a variance by order, induce (Theorem 6)."""
        return cls(space, identity_contrasts(space), _times_binomial(space, variances, 0.0))

    @property
    def order(self) -> int:
        """The highest order that has any variance."""
        return int(np.flatnonzero(self.variances).max(initial=0))

    @property
    def is_variance_components(self) -> bool:
        expected = GradedKernel.variance_components(self.space, [1.0]).contrasts
        return bool(np.allclose(self.contrasts, expected, 1e-12, 1e-14))

    @property
    def lambdas(self) -> Floats:
        """A variance-component kernel's lambda_k."""
        log_scale = math.log(_contrast_scale(self.space))
        return _times_binomial(self.space, self.variances, log_scale, power=-1)

    def covariance_by_distance(self) -> Floats:
        ones = np.ones_like(self.contrasts)
        return mean_by_distance(self.space, ones, self.contrasts, self.variances)

    def components(self, rows: Rows) -> Floats:
        contrast = site_variances(rows, self.contrasts)
        return loops.graded_terms(rows.sums**2, contrast, _index(rows), len(self.variances) - 1)

    def vanishes_on(self, rows: Rows) -> Mask:
        needs, shuns = rows.sums == 0, site_variances(rows, self.contrasts) == 0
        lowest, highest = rows.total(needs), self.space.length - rows.total(shuns)
        orders = np.flatnonzero(self.variances)
        reached = np.searchsorted(orders, highest, "right") > np.searchsorted(orders, lowest)
        return ~reached | (rows.total(needs & shuns) > 0)

    def count_words(self, sizes: Ints) -> int:
        return sum(count_by_order(sizes, self.order))

    def words(self, letters: Mask) -> Codes:
        return words_up_to(letters, self.order)

    def _sweep(self, left: Rows, right: Rows, matrix: Floats, contract: bool) -> Floats:
        variances = self.variances.copy()
        if self._by_distance is not None and left.is_sequences and right.is_sequences:
            distance = loops.distances(_index(left), _index(right))
            if contract:
                totals = np.bincount(distance.ravel(), matrix.ravel(), self.space.length + 1)
                return totals @ self._by_distance
            np.take(self._by_distance @ variances, distance, out=matrix, mode="clip")
            return variances
        plain = left.sums[:, :, None] * right.sums[:, None, :]
        tables = (plain, site_tables(left, self.contrasts, right))
        rows = (_index(left), _index(right))
        sums = over_columns(
            lambda a, b: loops.graded(*tables, variances, *rows, a, b, matrix, contract),
            *matrix.shape,
        )
        return np.sum(sums, axis=0)

    @cached_property
    def _by_distance(self) -> Floats | None:
        """(distances, orders): the components, if they depend on Hamming distance alone."""
        length, letters = self.space.length, self.space.mask
        same = np.diagonal(self.contrasts, axis1=1, axis2=2)[letters]
        pairs = letters[:, :, None] & letters[:, None, :] & ~np.eye(self.space.width, dtype=bool)
        differ = self.contrasts[pairs]
        if not differ.size or np.ptp(same) or np.ptp(differ):
            return None
        mismatches = np.tri(length + 1, length, -1, np.int16)
        contrast = np.tile([same[0], differ[0]], (length, 1))
        top = len(self.variances) - 1
        return loops.graded_terms(np.ones_like(contrast), contrast, mismatches, top)

    def __repr__(self) -> str:
        return f"GradedKernel(orders 0 to {self.order}, on {self.space!r})"


@dataclass(frozen=True, eq=False, init=False, repr=False)
class SubsetKernel(InteractionKernel):
    """K(x, y) = the sum of variances[t] over the sets of positions t on which x and y agree."""

    space: Space
    sites: tuple[tuple[int, ...], ...]
    variances: Floats
    contrasts: Floats

    def __init__(
        self, space: Space, sets: Iterable[Iterable[Position]], variances: ArrayLike
    ) -> None:
        sites = tuple(tuple(sorted({space.site(p) for p in positions})) for positions in sets)
        checked = checked_variances("variances", variances)
        if checked.shape != (len(sites),):
            raise InputError(f"Invalid kernel: {len(sites)} sets need as many variances.")
        object.__setattr__(self, "space", space)
        object.__setattr__(self, "sites", sites)
        object.__setattr__(self, "variances", checked)
        object.__setattr__(self, "contrasts", identity_contrasts(space))

    @classmethod
    def gnk(
        cls,
        space: Space,
        neighbourhoods: Sequence[Sequence[Position]],
        variances: ArrayLike | None = None,
    ) -> SubsetKernel:
        """The generalised NK prior. A neighbourhood's variance defaults to 1 / its size."""
        if variances is None:
            variances = [1 / max(1, len(set(positions))) for positions in neighbourhoods]
        return cls(space, neighbourhoods, variances)

    @classmethod
    def neighbour(cls, space: Space, variances: Sequence[float] | Floats) -> SubsetKernel:
        """Total variances of the constant, of single sites and of adjacent pairs."""
        if len(variances) != 3:
            raise InputError("Invalid kernel: a neighbour prior has three variances.")
        sets, shares = neighbour_sets(space)
        return cls(space, sets, shares @ np.asarray(variances, float))

    @property
    def sets(self) -> list[list[Position]]:
        return [[self.space.positions[site] for site in sites] for sites in self.sites]

    def covariance_by_distance(self) -> Floats:
        total, ones = 0.0, np.ones_like(self.contrasts)
        for sites, variance in zip(self.sites, self.variances, strict=True):
            inside = np.isin(np.arange(self.space.length), sites)[:, None, None]
            factors = np.where(inside, self.contrasts, ones)
            total = total + mean_by_distance(self.space, factors, factors, np.array([variance]))
        return np.asarray(total)

    def components(self, rows: Rows) -> Floats:
        inside = np.c_[rows.gather(site_variances(rows, self.contrasts)), np.ones(len(rows))]
        return inside[:, self._members].prod(axis=2) * self._rests(rows) ** 2

    def vanishes_on(self, rows: Rows) -> Mask:
        # With each vector scaled to a sum of one or zero, nothing can underflow.
        sums = np.sign(np.abs(rows.sums))
        pattern = np.zeros_like(rows.tables)
        pattern[:, :, 0] = np.where(sums > 0, 1, rows.tables.any(axis=2))
        pattern[:, :, -1] -= (1 - sums) * pattern[:, :, 0]
        return self.diagonal(Rows(pattern, rows.index)) == 0

    def count_words(self, sizes: Ints) -> int:
        largest = max(math.prod((sizes[list(sites)] + 1).tolist()) for sites in self.sites)
        if largest > 10**7:  # Too many for any solver, and too slow to count exactly.
            return largest
        return sum(math.prod(sizes[list(sites)].tolist()) for sites in self._subsets(sizes > 0))

    def words(self, letters: Mask) -> Codes:
        blocks = []
        for sites in self._subsets(letters.any(axis=1)):
            choices = list(product(*(np.flatnonzero(letters[site]) + 1 for site in sites)))
            block = np.zeros((len(choices), self.space.length), np.int16)
            block[:, list(sites)] = choices
            blocks.append(block)
        return np.concatenate(blocks)

    def _subsets(self, varied: Mask) -> list[tuple[int, ...]]:
        found = {
            subset
            for sites in self.sites
            for size in range(len(sites) + 1)
            for subset in combinations([site for site in sites if varied[site]], size)
        }
        return sorted(found, key=lambda subset: (len(subset), subset))

    @cached_property
    def _members(self) -> Ints:
        size = max(1, *map(len, self.sites))
        return np.array([[*sites, *[-1] * (size - len(sites))] for sites in self.sites])

    def _rests(self, rows: Rows) -> Floats:
        """(rows, sets): the product of the rows' sums over the sites outside each set."""
        sums = np.c_[rows.gather(rows.sums), np.ones(len(rows))]
        zero = sums == 0
        sums[zero] = 1.0
        rests = sums.prod(axis=1, keepdims=True) / sums[:, self._members].prod(axis=2)
        return rests * (zero[:, self._members].sum(axis=2) == zero.sum(axis=1, keepdims=True))

    def _sweep(self, left: Rows, right: Rows, matrix: Floats, contract: bool) -> Floats:
        tables = (site_tables(left, self.contrasts, right), self._members)
        rests = [np.ascontiguousarray(self._rests(rows)) for rows in (left, right)]
        rows = (self.variances.copy(), _index(left), _index(right))
        sums = over_columns(
            lambda a, b: loops.subsets(*tables, *rests, *rows, a, b, matrix, contract),
            *matrix.shape,
        )
        return np.sum(sums, axis=0)

    def __repr__(self) -> str:
        return f"SubsetKernel({len(self.sites)} sets of sites, on {self.space!r})"


def identity_contrasts(space: Space) -> Floats:
    return np.eye(space.width) * space.mask[:, :, None]


def variance_component_contrasts(space: Space) -> Floats:
    return (space.sizes[:, None, None] * np.eye(space.width) - 1) / _contrast_scale(space)


def neighbour_sets(space: Space) -> tuple[list[tuple[Position, ...]], Floats]:
    """The sets of a neighbour prior, and how its three total variances divide among them."""
    positions = space.positions
    pairs = [
        (left, right)
        for left, right in pairwise(positions)
        if isinstance(left, str) or right == left + 1
    ]
    sets: list[tuple[Position, ...]] = [(), *((position,) for position in positions), *pairs]
    of_order = np.eye(3)[[len(members) for members in sets]]
    return sets, of_order / np.maximum(of_order.sum(axis=0), 1)


def _contrast_scale(space: Space) -> float:
    return max(float(space.sizes.mean()) - 1, 1e-3)


def _times_binomial(
    space: Space, values: Sequence[float] | Floats, log_scale: float, power: int = 1
) -> Floats:
    """values[k] * (C(length, k) * scale ** k) ** power, in logarithms since the factors overflow."""
    checked = checked_variances("variances", values)
    logs = [math.log(math.comb(space.length, k) or 1) + k * log_scale for k in range(len(checked))]
    with np.errstate(divide="ignore", over="ignore"):
        return np.exp(np.log(checked) + power * np.array(logs))


def _index(rows: Rows) -> Codes:
    return np.require(rows.index, np.int16, "CW")
