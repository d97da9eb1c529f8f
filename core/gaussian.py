"""Normal vectors whose covariance is singular, as that of gauge-fixed weights always is."""

import numpy as np
from scipy.linalg import lapack

from gaugewise.core.arrays import Floats, Ints

_NEGLIGIBLE = 1e-9
"""A row whose variance falls to this share of itself, given the others, is determined by them."""


def covariance_root(covariance: Floats) -> tuple[Floats, Ints]:
    """R with R R' = covariance and as many columns as its rank, and the pivots.

    R[pivots] is lower triangular. Rounding noise is left out, so that draws stay in the gauge.
    """
    sd = np.sqrt(np.maximum(np.diagonal(covariance), 0))
    inverse = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    if not sd.any():
        return np.zeros((len(sd), 0)), np.zeros(0, np.int64)
    correlation = covariance * inverse[:, None]
    correlation *= inverse
    factor, order, rank, _ = lapack.dpstrf(correlation.T, _NEGLIGIBLE, lower=1, overwrite_a=1)
    root = np.empty((len(sd), rank))
    root[order - 1] = np.tril(factor[:, :rank])
    root *= sd[:, None]
    return root, order[:rank].astype(np.int64) - 1


def centred_draws(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(rows, count) draws with mean zero."""
    root, _ = covariance_root(covariance)
    return root @ rng.standard_normal((root.shape[1], count))
