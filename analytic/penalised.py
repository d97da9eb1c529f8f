"""Penalised least squares, in weight space (Definition 3) and in function space (Lemma 5)."""

from __future__ import annotations

import numpy as np
import pandas as pd
import scipy.linalg

from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.analytic.solvers.conjugate_gradients import conjugate_gradients
from gaugewise.core.arrays import Floats
from gaugewise.core.design import DenseDesign
from gaugewise.core.errors import InputError
from gaugewise.core.expansion import Expansion
from gaugewise.core.kernels import Kernel
from gaugewise.core.kronecker import Kronecker
from gaugewise.core.measurements import Measurements
from gaugewise.core.prior import Prior
from gaugewise.core.regularizers import Regularizer
from gaugewise.core.regularizers.linear_gauge import site_one_hot, weight_count
from gaugewise.core.rows import Rows
from gaugewise.core.space import Sequences

_DIRECT_LIMIT = 5000


def penalised_weights(data: Measurements, regularizer: Regularizer, beta: float) -> pd.Series:
    """The w that minimises |y - Phi w|^2 + beta w' Lambda w. Reported variances are not used."""
    _check(beta)
    if regularizer.space != data.space:
        raise InputError("The regularizer and the data are on different spaces.")
    counts, sums = np.bincount(data.group).astype(float), np.bincount(data.group, data.y)
    if _DIRECT_LIMIT < regularizer.size == weight_count(data.space):
        weights = _matrix_free(data, regularizer, beta, counts, sums)
    else:
        expansion = Expansion.one_hot(data.space, regularizer.features.words)
        rows, normal = Rows.sequences(data.space, data.distinct), beta * regularizer.dense()
        design = DenseDesign(expansion.loadings, rows, regularizer.size)
        normal += design.normal_matrix(counts)
        right = design.transposed_times(sums)
        weights = scipy.linalg.solve(normal, right, assume_a="pos")
    return pd.Series(weights, regularizer.features.labels, name="weight").rename_axis("feature")


def penalised_function(
    data: Measurements, kernel: Kernel, beta: float, sequences: Sequences | None = None
) -> pd.Series:
    """The f that minimises |y - f|^2 + beta f' K^-1 f, at these sequences or at all of them."""
    _check(beta)
    space = data.space
    codes = space.all_codes() if sequences is None else space.encode(sequences)
    values = GaussianProcess(data, Prior(kernel, beta, 0.0)).means(Rows.sequences(space, codes))
    return pd.Series(values, space.decode(codes), name="f").rename_axis("sequence")


def _matrix_free(
    data: Measurements, regularizer: Regularizer, beta: float, counts: Floats, sums: Floats
) -> Floats:
    regularizer.features  # noqa: B018  Refuses a space that is too large to list.
    one_hots = [site_one_hot(size) for size in data.space.sizes]
    there, back = Kronecker(one_hots), Kronecker([matrix.T for matrix in one_hots])
    cells = np.ravel_multi_index(tuple(data.distinct.T), data.space.sizes.tolist())
    counts, sums = (np.bincount(cells, v, data.space.n_sequences) for v in (counts, sums))
    tolerance = 1e-11 * np.linalg.norm(right := back(sums)) + 1e-300
    return conjugate_gradients(
        lambda w: back(counts * there(w)) + beta * regularizer.times(w),
        lambda residual: residual,
        right,
        lambda residual: np.sqrt(residual @ residual) / tolerance,
        max_steps=50_000,
    )


def _check(beta: float) -> None:
    if not 0 < beta < np.inf:
        raise InputError(f"beta must be finite and positive, not {beta}.")
