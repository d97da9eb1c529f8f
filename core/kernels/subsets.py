"""Kernels with one variance for each of some sets of sites."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.kernels import loops
from gaugewise.core.kernels.base import (
    checked_variances,
    mean_by_distance,
    mean_by_order,
    over_columns,
    site_tables,
    site_variances,
)
from gaugewise.core.kernels.interactions import InteractionKernel, identity_contrasts, loop_index
from gaugewise.core.measurements import distinct_rows
from gaugewise.core.rows import Rows
from gaugewise.core.space import Position, Space
from gaugewise.core.threads import slices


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
    def order(self) -> int:
        return max(map(len, self.sites))

    @property
    def sets(self) -> list[list[Position]]:
        return [[self.space.positions[site] for site in sites] for sites in self.sites]

    def covariance_by_distance(self) -> Floats:
        return self._over_sets(mean_by_distance)

    def variance_by_order(self) -> Floats:
        return self._over_sets(mean_by_order)

    def _over_sets(self, summarise: Callable[[Space, Floats, Floats, Floats], Floats]) -> Floats:
        total, ones = np.zeros(1), np.ones_like(self.contrasts)
        for sites, variance in zip(self.sites, self.variances, strict=True):
            inside = np.isin(np.arange(self.space.length), sites)[:, None, None]
            factors = np.where(inside, self.contrasts, ones)
            total = total + summarise(self.space, factors, factors, np.array([variance]))
        return total

    def cross(self, left: Rows, right: Rows) -> Floats:
        if (reached := self._reaches(left)).all():
            return super().cross(left, right)
        matrix = np.zeros((len(left), len(right)))
        if reached.any():
            matrix[reached] = super().cross(left[reached], right)
        return matrix

    def diagonal(self, rows: Rows) -> Floats:
        variances, reached = np.zeros(len(rows)), self._reaches(rows)
        variances[reached] = super().diagonal(rows[reached])
        return variances

    def _reaches(self, rows: Rows) -> Mask:
        """Whether some set holds all the sites at which a row is a contrast. Others are zero."""
        if rows.is_sequences or not len(rows):
            return np.ones(len(rows), bool)
        needs = (rows.sums == 0)[np.arange(self.space.length), rows.index]
        first, which = distinct_rows(np.packbits(needs, axis=1).astype(np.int16))
        holds = np.zeros((self.space.length + 1, len(self.sites)), np.float32)
        holds[self._members, np.arange(len(self.sites))[:, None]] = 1
        reached = [
            (needs[first[part]] @ (1 - holds[:-1]) == 0).any(axis=1)
            for part in slices(len(first), 2**22 // len(self.sites))
        ]
        return np.concatenate(reached)[which]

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
        rows = (self.variances.copy(), loop_index(left), loop_index(right))
        sums = over_columns(
            lambda a, b: loops.subsets(*tables, *rests, *rows, a, b, matrix, contract),
            *matrix.shape,
        )
        return np.sum(sums, axis=0)

    def __repr__(self) -> str:
        return f"SubsetKernel({len(self.sites)} sets of sites, on {self.space!r})"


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
