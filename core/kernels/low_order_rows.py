"""Kernel matrices for rows that pick vector 0 at all but a few sites, as low-order weights do.

Sorted, such rows share their starts with their neighbours and their ends with the row of zeros. So
an entry costs a step or two of the recursion over sites, whatever the length.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Ints
from gaugewise.core.kernels import loops
from gaugewise.core.kernels.base import over_columns

_SHORTEST = 12
_FEWEST = 16


@dataclass(frozen=True, eq=False)
class LowOrderRows:
    index: Codes
    order: Ints
    shared: Ints
    """For each row in sorted order, how many first sites it shares with the one before."""
    last: Ints
    """Likewise, its last site that does not pick vector 0."""

    @classmethod
    def of(cls, index: Codes) -> LowOrderRows | None:
        """None if the plain loops would be as quick."""
        count, length = index.shape
        sample = index[:: max(1, count // 64)]
        if length < _SHORTEST or count < _FEWEST or np.count_nonzero(sample) > sample.size / 4:
            return None
        index = np.require(index, np.int16, ["C", "W"])
        order = np.argsort(index.view(f"V{2 * length}").ravel(), kind="stable")
        return cls(index, order, *loops.shared_and_last(index, order))

    @property
    def steps(self) -> float:
        """The mean number of sites that a row has to work through."""
        return float(np.maximum(self.last - self.shared, 0).mean()) + 1

    def graded(self, plain: Floats, contrast: Floats, variances: Floats, right: Codes) -> Floats:
        """The matrix that `loops.graded` gives."""
        out = np.empty((len(self.index), len(right)))
        tables = [np.require(a, float, ["C", "W"]) for a in (plain, contrast, variances)]
        rows = (
            self.index,
            self.order,
            self.shared,
            self.last,
            np.require(right, np.int16, ["C", "W"]),
        )
        over_columns(lambda a, b: loops.graded_sorted(*tables, *rows, a, b, out), *out.shape)
        return out
