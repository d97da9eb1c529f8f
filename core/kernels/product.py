"""Product kernels: a covariance between letters at each site, multiplied (Definition 10)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.kernels import loops
from gaugewise.core.kernels.base import (
    Term,
    checked_site_matrices,
    checked_variances,
    mean_by_distance,
    mean_by_order,
    over_columns,
    site_tables,
    site_variances,
)
from gaugewise.core.kernels.low_order_rows import LowOrderRows
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space

_MERGED_VECTORS = 25


@dataclass(frozen=True, eq=False, init=False, repr=False)
class ProductKernel(Term):
    """K(x, y) = variance * prod_p factors[p, x_p, y_p], for any covariance matrices."""

    space: Space
    factors: Floats
    variance: float

    def __init__(
        self, space: Space, factors: Sequence[ArrayLike] | Floats, variance: float = 1.0
    ) -> None:
        object.__setattr__(self, "space", space)
        object.__setattr__(self, "factors", checked_site_matrices(space, factors))
        if np.ndim(variance):
            raise InputError(f"Invalid kernel: variance must be one number, not {variance!s}.")
        object.__setattr__(self, "variance", float(checked_variances("variance", variance)))

    @classmethod
    def geometric(cls, space: Space, beta: float, variance: float = 1.0) -> ProductKernel:
        """variance * beta ** (Hamming distance), for 0 < beta < 1 (Definition 12)."""
        if not 0 < beta < 1:
            raise InputError(f"Invalid kernel: beta must lie between 0 and 1, not at {beta}.")
        return cls.connectedness(space, beta, variance)

    @classmethod
    def connectedness(cls, space: Space, z: ArrayLike, variance: float = 1.0) -> ProductKernel:
        """A mutation at site p multiplies the correlation by z[p] (Definition 13)."""
        decay = _spread("z", z, (space.length,))
        return cls(space, unit_diagonal(decay[:, None, None], space.width, np), variance)

    @classmethod
    def jenga(
        cls, space: Space, z: Any, variance: float = 1.0, sign: ArrayLike = 1
    ) -> ProductKernel:
        """Changing c to d at p multiplies it by sign[p] z[p][c] z[p][d] (Definition 14)."""
        if isinstance(z, list | tuple) and all(np.ndim(site) == 1 for site in z):
            if [len(site) for site in z] != space.sizes.tolist():
                raise InputError("Invalid kernel: z needs one number for each letter of each site.")
            z = [np.pad(site, (0, space.width - len(site))) for site in z]
        decay = _spread("z", z, space.mask.shape)
        signs = _spread("sign", sign, (space.length,))
        if not (np.abs(signs) == 1).all():
            raise InputError(f"Invalid kernel: each sign must be 1 or -1, not {sign!s}.")
        outer = signs[:, None, None] * decay[:, :, None] * decay[:, None, :]
        return cls(space, unit_diagonal(outer, space.width, np), variance)

    def cross(self, left: Rows, right: Rows) -> Floats:
        tables = site_tables(left, self.factors, right)
        tables[0] *= self.variance
        return lookup_product(tables, left.index, right.index)

    def diagonal(self, rows: Rows) -> Floats:
        return self.variance * rows.product(site_variances(rows, self.factors))

    def vanishes_on(self, rows: Rows) -> Mask:
        return (rows.total(site_variances(rows, self.factors) == 0) > 0) | (self.variance == 0)

    def site_norms(self, rows: Rows) -> Floats:
        return np.sqrt(site_variances(rows, self.factors))

    def gradient(self, codes: Codes, weights: Floats, gram: Floats) -> list[Floats]:
        # Each entry of K is linear in one entry of each factor, so dividing by that entry
        # differentiates it. An exact zero would give 0 / 0, so it is nudged.
        letters = self.space.mask[:, :, None] & self.space.mask[:, None, :]
        factors = np.where(self.factors == 0, 1e-30, self.factors)
        if (self.factors[letters] == 0).any():
            gram = self.variance * lookup_product(factors, codes, codes)
        sums = loops.letter_pair_sums(codes, self.space.width, weights, gram)
        return [np.array(sums[0].sum() / self.variance), sums / factors]

    def covariance_by_distance(self) -> Floats:
        return mean_by_distance(self.space, self.factors, self.factors, np.array([self.variance]))

    def variance_by_order(self) -> Floats:
        return mean_by_order(self.space, self.factors, self.factors, np.array([self.variance]))

    def site_basis(self, site: int, letters: Ints) -> Floats:
        return np.linalg.eigh(self.factors[site][np.ix_(letters, letters)])[1][:, ::-1]

    def __repr__(self) -> str:
        return f"ProductKernel(variance {self.variance:.3g}, on {self.space!r})"


def unit_diagonal(off_diagonal: Any, width: int, xp: Any) -> Any:
    """Site matrices with ones on the diagonal, in the array library `xp`."""
    return off_diagonal * (1 - np.eye(width)) + xp.eye(width)


def lookup_product(tables: Floats, left: Codes, right: Codes) -> Floats:
    """The matrix of prod_p tables[p, left[i, p], right[j, p]]."""
    if len(tables) > 8 and len(left) and len(right):
        # Sites at which nothing varies, as outside a mutated region, are one common factor.
        fixed = (left == left[0]).all(axis=0) & (right == right[0]).all(axis=0)
        fixed[0] = False
        common = tables[fixed, left[0, fixed], right[0, fixed]].prod()
        tables, left, right = tables[~fixed], left[:, ~fixed], right[:, ~fixed]
        tables[0] *= common
    if len(tables) > 24 and (low := LowOrderRows.of(left)) and 12 * low.steps < len(tables):
        return low.graded(tables, tables, np.ones(1), right)
    # Small alphabets are read several sites at a time, as one larger letter.
    while len(tables) > 4 and 1 < max(tables.shape[1:]) ** 2 <= _MERGED_VECTORS:
        _, n_left, n_right = tables.shape
        if len(tables) % 2:
            tables = np.concatenate([tables, np.ones((1, n_left, n_right))])
            left, right = (np.pad(index, ((0, 0), (0, 1))) for index in (left, right))
        pairs = tables[::2, :, None, :, None] * tables[1::2, None, :, None, :]
        tables = pairs.reshape(-1, n_left**2, n_right**2)
        left = left[:, ::2] * n_left + left[:, 1::2]
        right = right[:, ::2] * n_right + right[:, 1::2]
    arrays = [np.require(a, requirements=["C", "W"]) for a in (tables, left, right)]
    out = np.empty((len(left), len(right)))
    over_columns(lambda a, b: loops.product(*arrays, a, b, out), *out.shape)
    return out


def _spread(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        return np.broadcast_to(np.asarray(values, float), shape)
    except ValueError:
        raise InputError(
            f"Invalid kernel: {name} must be a number or have shape {shape}."
        ) from None
