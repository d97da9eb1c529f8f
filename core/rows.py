"""Factorised rows: linear summaries of a function that are a product over sites (eq 6).

A prediction, a gauge-fixed weight, a Fourier coefficient and a mutation's effect are all such rows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.errors import InputError, LimitError
from gaugewise.core.space import Position, Space

type Region = Mapping[Position, str | Sequence[str]]
"""The letters allowed at some positions."""

_IN_CACHE = 4096
_ROUNDING = 16 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i maps f to the sum over x of f(x) * prod_p tables[p, index[i, p], x_p].

    Rows share a few vectors at each site, so `tables` is (length, vectors, width) and `index`
    (rows, length) picks one for each row and site.
    """

    tables: Floats
    index: Codes

    @classmethod
    def sequences(cls, space: Space, codes: Codes) -> Rows:
        """The function's value at each sequence."""
        return cls(np.eye(space.width) * space.mask[:, :, None], codes)

    @classmethod
    def from_factors(cls, space: Space, factors: ArrayLike) -> Rows:
        """Rows from their factors m[row, site, letter], padded with zeros to the space's width."""
        factors = np.asarray(factors, float)
        if factors.shape[1:] != space.mask.shape or not np.isfinite(factors).all():
            raise InputError(
                f"Factors must be finite, with shape (rows, {space.length}, {space.width}); "
                f"these have shape {factors.shape}."
            )
        found = [
            np.unique(factors[:, site] * space.mask[site], axis=0, return_inverse=True)
            for site in range(space.length)
        ]
        count = max(len(vectors) for vectors, _ in found)
        if count > np.iinfo(np.int16).max:
            raise LimitError(f"A site has {count:,} distinct factors; the limit is 32,767.")
        tables = np.zeros((space.length, count, space.width))
        for site, (vectors, _) in enumerate(found):
            tables[site, : len(vectors)] = vectors
        return cls(tables, np.column_stack([index for _, index in found]).astype(np.int16))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: slice | Ints | Mask) -> Rows:
        return Rows(self.tables, self.index[which])

    def joined(self, other: Rows) -> Rows:
        """These rows, followed by `other`."""
        tables = np.concatenate([self.tables, other.tables], axis=1)
        return Rows(tables, np.concatenate([self.index, other.index + self.tables.shape[1]]))

    @cached_property
    def used(self) -> Mask:
        """(length, vectors): which vectors some row picks."""
        used = np.zeros(self.tables.shape[:2], bool)
        for site, picks in enumerate(self.index.T):
            used[site, picks] = True
        return used

    @cached_property
    def is_sequences(self) -> bool:
        """Whether `index` holds plain letter codes."""
        _, vectors, width = self.tables.shape
        return vectors == width and bool((self.tables == np.eye(width))[self.used].all())

    @cached_property
    def sums(self) -> Floats:
        """Each vector's sum over letters. A contrast's is exactly zero, not rounding noise."""
        sums = self.tables.sum(axis=2)
        return np.where(np.abs(sums) > _ROUNDING * np.abs(self.tables).sum(axis=2), sums, 0.0)

    def gather(self, values: Floats) -> Floats:
        """(rows, length): the entry of the (length, vectors) array `values` that each row picks."""
        return values[np.arange(len(values)), self.index]

    def total(self, values: Floats | Mask) -> Floats:
        """For each row, the sum over sites of the `values` that it picks."""
        total = np.zeros(len(self))
        sites = np.flatnonzero(values.any(axis=1))
        for start in range(0, len(self), _IN_CACHE):
            block, index = total[start : start + _IN_CACHE], self.index[start : start + _IN_CACHE]
            for site in sites:
                block += values[site][index[:, site]]
        return total

    def log_product(self, values: Floats) -> tuple[Floats, Floats]:
        """For each row, the sign and the log size of the product of the `values` that it picks."""
        with np.errstate(divide="ignore"):
            log_size = self.total(np.log(np.abs(values)))
        return (1 - 2 * (self.total(values < 0) % 2)) * (log_size > -np.inf), log_size

    def product(self, values: Floats) -> Floats:
        sign, log_size = self.log_product(values)
        return sign * np.exp(log_size)

    def outside(self, letters: Mask) -> Mask:
        """Which rows involve a letter that is not among `letters`."""
        return self.total((self.tables * ~letters[:, None, :]).any(axis=2) & self.used) > 0

    def dense(self, space: Space) -> Floats:
        """The (rows, sequences) matrix, for small spaces."""
        codes = space.all_codes()
        matrix = np.ones((len(self), len(codes)))
        for site, table in enumerate(self.tables):
            matrix *= table[self.index[:, site]][:, codes[:, site]]
        return matrix
