"""The matrix from a low-order prior's coefficients to the sequences, dense or sparse."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse

from gaugewise.analytic.solvers.base import BLOCK
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.basis import Basis
from gaugewise.core.design import DenseDesign
from gaugewise.core.expansion import Expansion
from gaugewise.core.gauges import Gauge
from gaugewise.core.kernels import InteractionKernel
from gaugewise.core.measurements import distinct_rows
from gaugewise.core.recognition import consensus
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices

_SPARSE = 0.02
_indicators: dict[int, tuple[Codes, scipy.sparse.csr_array]] = {}
"""By the id of the training codes: learning builds many solvers for the same ones."""


class SparseDesign:
    """Near a reference, a row is the sum of a few wild-type-gauge weights."""

    def __init__(self, indicators: scipy.sparse.csr_array, to_weights: Floats) -> None:
        self._indicators, self._to_weights = indicators, to_weights

    def normal_matrix(self, weights: Floats) -> Floats:
        counts = self._indicators.T @ (self._indicators * weights[:, None])
        return self._to_weights.T @ (counts @ self._to_weights)

    def times(self, z: Floats) -> Floats:
        return self._indicators @ (self._to_weights @ z)

    def transposed_times(self, values: Floats) -> Floats:
        return self._to_weights.T @ (self._indicators.T @ values)

    def variances(self, covariance: Floats) -> Floats:
        of_weights = self._to_weights @ covariance @ self._to_weights.T
        counts = np.diff(self._indicators.indptr)
        variances = np.empty(len(counts))
        for count in np.unique(counts):
            rows = np.flatnonzero(counts == count)
            for part in slices(len(rows), BLOCK // count**2):
                own = self._indicators[rows[part]].indices.reshape(-1, count)
                variances[rows[part]] = of_weights[own[:, :, None], own[:, None, :]].sum(
                    axis=(1, 2)
                )
        return variances


def design_for(
    bases: Sequence[Basis], loadings: Callable[[Rows], Floats], codes: Codes
) -> DenseDesign | SparseDesign:
    space, size = bases[0].kernel.space, sum(basis.size for basis in bases)
    rows, kernels = Rows.sequences(space, codes), [basis.kernel for basis in bases]
    low_order = [kernel for kernel in kernels if isinstance(kernel, InteractionKernel)]
    if len(low_order) < len(kernels) or len(codes) < size:
        return DenseDesign(loadings, rows, size)
    sample = rows[:: max(1, len(codes) // 200)]
    reference = consensus(sample.index)
    mutations = bases[0].letters & (np.arange(space.width) != reference[:, None])
    words = np.concatenate([kernel.words(mutations) for kernel in low_order])
    words = words[distinct_rows(words)[0]]
    one_hot = Expansion.one_hot(space, words)
    if id(codes) not in _indicators or not np.array_equal(_indicators[id(codes)][0], words):
        if one_hot.loadings(sample).mean() > _SPARSE:
            return DenseDesign(loadings, rows, size)
        parts = slices(len(codes), BLOCK // len(words))
        blocks = [scipy.sparse.csr_array(one_hot.loadings(rows[part]) > 0) for part in parts]
        _indicators[id(codes)] = (words, scipy.sparse.vstack(blocks, "csr", float))
        weakref.finalize(codes, _indicators.pop, id(codes), None)
    tables = (
        Gauge.hierarchical([np.eye(a)[r] for a, r in zip(space.sizes, reference, strict=True)])
        .on(space)
        .tables
    )
    return SparseDesign(_indicators[id(codes)][1], loadings(Rows(tables, words)))
