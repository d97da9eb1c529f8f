"""The matrix from some coefficients to some rows, a block of rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.expansion import BLOCK
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices


class DenseDesign:
    """Built in blocks of rows, and kept if one block holds it all."""

    def __init__(self, loadings: Callable[[Rows], Floats], rows: Rows, size: int) -> None:
        self._loadings, self._rows = loadings, rows
        self._parts = slices(len(rows), BLOCK // size)
        self._kept = loadings(rows) if len(self._parts) == 1 else None

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        for part in self._parts:
            yield part, self._loadings(self._rows[part]) if self._kept is None else self._kept

    def normal_matrix(self, weights: Floats) -> Floats:
        scaled = (block * np.sqrt(weights[part, None]) for part, block in self._blocks())
        return sum((block.T @ block for block in scaled), np.zeros(()))

    def normal_diagonal(self, weights: Floats) -> Floats:
        return sum((weights[part] @ block**2 for part, block in self._blocks()), np.zeros(()))

    def times(self, z: Floats) -> Floats:
        return np.concatenate([block @ z for _, block in self._blocks()])

    def transposed_times(self, values: Floats) -> Floats:
        return sum((block.T @ values[part] for part, block in self._blocks()), np.zeros(()))

    def variances(self, covariance: Floats) -> Floats:
        return np.concatenate([np.einsum("ij,ij->i", b @ covariance, b) for _, b in self._blocks()])
