"""Kernels with one variance for each order of interaction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.errors import InputError, RangeError
from gaugewise.core.features import count_by_order, words_up_to
from gaugewise.core.kernels import loops
from gaugewise.core.kernels.base import (
    checked_site_matrices,
    checked_variances,
    exact_site_tables,
    mean_by_distance,
    mean_by_order,
    over_columns,
    site_variances,
)
from gaugewise.core.kernels.interactions import InteractionKernel, identity_contrasts, loop_index
from gaugewise.core.kernels.low_order_rows import LowOrderRows
from gaugewise.core.kernels.product import lookup_product
from gaugewise.core.measurements import distinct_rows
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space

_HIGH_ORDER = 8
"""Above this order, the recursion over sites costs enough to be worth rearranging rows."""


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
                f"Invalid kernel: give one variance an order, from 0 to at most {space.length}."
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
    def from_covariances(cls, space: Space, covariances: Sequence[float] | Floats) -> GradedKernel:
        """The same, from the covariance at each Hamming distance, from 0 up to the length."""
        given, length, size = np.asarray(covariances, float), space.length, space.width
        if np.ptp(space.sizes) or given.shape != (length + 1,) or not np.isfinite(given).all():
            raise InputError(
                f"Invalid kernel: this needs one alphabet size, and {length + 1} finite "
                "covariances, one for each distance."
            )
        variances = []
        for order in range(length + 1):
            # The sum alternates, so it is taken exactly and compared with what rounding could do.
            share = Fraction(math.comb(length, order) * (size - 1) ** order, size**length)
            polynomials = krawtchouk(order, length, size)
            terms = [share * Fraction(c) * w for c, w in zip(given, polynomials, strict=True)]
            if sum(terms) * 10**14 < -sum(map(abs, terms)):
                raise InputError(f"Invalid kernel: order {order} would have a negative variance.")
            variances.append(max(float(sum(terms)), 0.0))
        if abs(sum(variances) - given[0]) > 1e-9 * given[0]:
            raise InputError(
                "Invalid kernel: at this length, rounding the covariances leaves the orders' "
                "variances undetermined. Give those, to `variance_components`."
            )
        return cls.variance_components(space, variances)

    @classmethod
    def from_weight_variances(
        cls, space: Space, variances: Sequence[float] | Floats
    ) -> GradedKernel:
        """The prior of independent one-hot weights with a variance by order (Theorem 6)."""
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

    def cross(self, left: Rows, right: Rows) -> Floats:
        if left.is_sequences and right.is_sequences:
            return super().cross(left, right)
        if self.order > _HIGH_ORDER and len(left) and len(right):
            whole, sequences = _whole_sequences(self.space, left)
            if whole.all():
                return np.ascontiguousarray(self.cross(right, sequences).T)
            if whole.any():
                matrix = np.empty((len(left), len(right)))
                matrix[whole] = self.cross(sequences, right)
                matrix[~whole] = self.cross(left[~whole], right)
                return matrix
        if (quick := self._low_order(*self._tables(left, right), left, right.index)) is not None:
            return quick
        return super().cross(left, right)

    def diagonal(self, rows: Rows) -> Floats:
        tables = (rows.sums[:, :, None] ** 2, site_variances(rows, self.contrasts)[:, :, None])
        column = self._low_order(*tables, rows, np.zeros((1, self.space.length), np.int16))
        return super().diagonal(rows) if column is None else column[:, 0]

    def variance_by_order(self) -> Floats:
        ones = np.ones_like(self.contrasts)
        return mean_by_order(self.space, ones, self.contrasts, self.variances)

    def covariance_by_distance(self) -> Floats:
        ones = np.ones_like(self.contrasts)
        return mean_by_distance(self.space, ones, self.contrasts, self.variances)

    def components(self, rows: Rows) -> Floats:
        contrast = site_variances(rows, self.contrasts)
        return loops.graded_terms(rows.sums**2, contrast, loop_index(rows), len(self.variances) - 1)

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
            distance = loops.distances(loop_index(left), loop_index(right))
            if contract:
                totals = np.bincount(distance.ravel(), matrix.ravel(), self.space.length + 1)
                return totals @ self._by_distance
            np.take(self._by_distance @ variances, distance, out=matrix, mode="clip")
            return variances
        tables = self._tables(left, right)
        rows = (loop_index(left), loop_index(right))
        sums = over_columns(
            lambda a, b: loops.graded(*tables, variances, *rows, a, b, matrix, contract),
            *matrix.shape,
        )
        return np.sum(sums, axis=0)

    def _tables(self, left: Rows, right: Rows) -> tuple[Floats, Floats]:
        plain = left.sums[:, :, None] * right.sums[:, None, :]
        return plain, exact_site_tables(left, self.contrasts, right)

    def _low_order(
        self, plain: Floats, contrast: Floats, left: Rows, right: Codes
    ) -> Floats | None:
        """The matrix of these tables, if the rows are like low-order weights."""
        if (low := LowOrderRows.of(left.index)) is None:
            return None
        reach = contrast[:, 0].any(axis=1).sum() + np.count_nonzero(left.index, axis=1).max()
        variances = self.variances[: reach + 1]
        if len(variances) <= _HIGH_ORDER or left.sums[:, 1:].any(where=left.used[:, 1:]):
            return low.graded(plain, contrast, variances, right)
        # A contrast takes part in every term, so it factors out and leaves one row a set of sites.
        inside = (left.index > 0).astype(np.int16)
        first, which = distinct_rows(inside)
        if (sets := LowOrderRows.of(inside[first])) is None:
            return low.graded(plain, contrast, variances, right)
        zeros = np.zeros_like(plain[:, 0])
        tables = (np.stack([plain[:, 0], zeros], 1), np.stack([contrast[:, 0], zeros + 1], 1))
        letters = np.concatenate([zeros[:, None] + 1, contrast[:, 1:]], axis=1)
        matrix = lookup_product(letters, left.index, right)
        matrix *= sets.graded(*tables, variances, right)[which]
        return matrix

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


def krawtchouk(distance: int, length: int, size: int) -> list[int]:
    """The Krawtchouk polynomials of orders 0 to `length` at one distance (Definition 8)."""
    values = [0, 1]
    for k in range(length):
        slope = (size - 1) * (length - k) + k - size * distance
        values.append((slope * values[-1] - (size - 1) * (length - k + 1) * values[-2]) // (k + 1))
    return values[1:]


def variance_component_contrasts(space: Space) -> Floats:
    return (space.sizes[:, None, None] * np.eye(space.width) - 1) / _contrast_scale(space)


def _contrast_scale(space: Space) -> float:
    return max(float(space.sizes.mean()) - 1, 1e-3)


def _times_binomial(
    space: Space, values: Sequence[float] | Floats, log_scale: float, power: int = 1
) -> Floats:
    """values[k] * (C(length, k) * scale ** k) ** power, in logarithms, against overflow."""
    checked = np.atleast_1d(checked_variances("variances", values))
    logs = [math.log(math.comb(space.length, k) or 1) + k * log_scale for k in range(len(checked))]
    with np.errstate(divide="ignore"):
        sizes = np.log(checked) + power * np.array(logs)
    for order in np.flatnonzero((checked > 0) & (np.abs(sizes) > 708))[:1]:
        raise RangeError(
            f"The component of order {order} would be about 1e{sizes[order] / np.log(10):.0f}, "
            "outside the range of doubles. Work with each order's total variance instead."
        )
    return np.exp(sizes)


def _whole_sequences(space: Space, rows: Rows) -> tuple[Mask, Rows]:
    """Which rows are the function's value at one sequence, and those rows as plain sequences."""
    letter = (np.count_nonzero(rows.tables, axis=2) == 1) & (rows.tables.sum(axis=2) == 1)
    whole = np.ones(len(rows), bool)
    for site in range(space.length):
        whole[whole] = letter[site, rows.index[whole, site]]
        if not whole.any():
            break
    codes = rows.tables.argmax(axis=2)[np.arange(space.length), rows.index[whole]]
    return whole, Rows.sequences(space, codes.astype(np.int16))
