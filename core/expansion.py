"""A function as a weighted sum of factorised columns, and factorised rows read off the weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.kernels.product import lookup_product
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space
from gaugewise.core.threads import slices

BLOCK = 2**23
"""Numbers in one working array."""


@dataclass(frozen=True, eq=False)
class Expansion:
    """f = F z, where z[j] multiplies sd[j] * prod_p vectors[p, x_p, words[j, p]]."""

    letters: Mask
    """The letters on which this holds."""
    vectors: Floats
    """(length, width, vectors): each site's vectors as columns, padded with zeros."""
    words: Codes | None
    """None for the full grid of as many vectors as letters, with the first site slowest."""

    @staticmethod
    def one_hot(space: Space, words: Codes) -> Expansion:
        """The function whose weights on these features are z."""
        letters = np.eye(space.width) * space.mask[:, :, None]
        return Expansion(space.mask, np.concatenate([space.mask[:, :, None], letters], 2), words)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of letters covered at each site."""
        return tuple(self.letters.sum(axis=1).tolist())

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.words is None else len(self.words)

    @cached_property
    def sd(self) -> Floats:
        return np.ones(self.size)

    def loadings(self, rows: Rows) -> Floats:
        """(rows, coefficients): the matrix M F."""
        loadings = lookup_product(rows.tables @ self.vectors, rows.index, self.all_words)
        loadings *= self.sd
        return loadings

    def apply(self, rows: Rows, z: Floats, gain: Floats | None = None) -> Floats:
        """`loadings(rows) * gain @ z` for z of shape (coefficients, columns), matrix-free."""
        return RowMap(self, rows)(z, gain)

    def residual_variance(self, rows: Rows) -> Floats:
        """The prior variance that z leaves unexplained, which is zero on the covered letters."""
        return np.zeros(len(rows))

    def residual_covariance(self, rows: Rows) -> Floats:
        """The same, as a matrix."""
        return np.zeros((len(rows), len(rows)))

    @cached_property
    def _varied(self) -> list[int]:
        return [site for site, size in enumerate(self.shape) if size > 1]

    @cached_property
    def all_words(self) -> Codes:
        return self._grid_words(self.shape) if self.words is None else self.words

    def _grid_words(self, shape: Sequence[int]) -> Codes:
        words = np.zeros((math.prod(shape), len(shape)), np.int16)
        if self._varied:
            grid = np.indices([shape[site] for site in self._varied], np.int16)
            words[:, self._varied] = grid.reshape(len(self._varied), -1).T
        return words


class RowMap:
    """The map from an expansion's z to some rows, prepared once for many z."""

    def __init__(self, basis: Expansion, rows: Rows) -> None:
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
            parents, last = np.divmod(starts, len(used))
            self._steps.append((tables[site, used, : basis.shape[site]], parents, last))
            self._widest = max(self._widest, len(starts) * remaining // 2)
            remaining //= basis.shape[site]

    def __call__(self, z: Floats, gain: Floats | None = None) -> Floats:
        sd = self._basis.sd if gain is None else gain * self._basis.sd
        out = np.empty((len(self._rows), z.shape[1]))
        if len(self._on_grid):
            for part in slices(z.shape[1], BLOCK // self._widest):
                out[self._on_grid, part] = self._contract(
                    np.multiply(sd[:, None], z[:, part], order="C")
                )
        for part in slices(len(self._others), BLOCK // self._basis.size):
            which = self._others[part]
            loadings = self._basis.loadings(self._rows[which])
            out[which] = (loadings if gain is None else loadings * gain) @ z
        return out

    def _contract(self, coefficients: Floats) -> Floats:
        block = coefficients[None]
        for table, parents, picks in self._steps:
            block = block.reshape(len(block), table.shape[1], -1)
            if len(block) * len(table) <= table.shape[1] * len(picks):
                block = (table @ block)[parents, picks]
            else:
                block = table[picks, None, :] @ block[parents]
        return self._scale[:, None] * block.reshape(len(block), -1)[self._ends]
