"""The coordinates that the sampler moves in. They change its efficiency, never the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy.linalg
from pymc.logprob.transforms import Transform

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.basis import Basis
from gaugewise.core.expansion import BLOCK
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices
from gaugewise.models.linear import Tensor, given

DENSE_LIMIT = 1500
"""Up to this many weights of a low-order prior are decorrelated by a full matrix."""


def scaled_normal(
    name: str,
    centre: Tensor,
    sd: Tensor,
    start: Floats | float,
    step: Floats | float,
    dims: tuple[str, ...] = (),
) -> Tensor:
    """A normal, sampled as u in start + step * u, so that u lies near 0 with sd near 1."""
    origin, unit = given(start), given(step)
    u = pm.Normal(
        f"{name}_scaled", (centre - origin) / unit, sd / unit, dims=dims, shape=np.shape(start)
    )
    return origin + unit * u


class Metric(Transform):
    """A dense mass matrix for one vector, whose own density is evaluated unchanged.

    One-hot weights overlap so much that a learned diagonal or low-rank one takes many minutes.
    """

    name = "metric"
    ndim_supp = 1

    def __init__(self, precision: Floats) -> None:
        self._root = scipy.linalg.cholesky(precision)
        self._inverse = scipy.linalg.solve_triangular(self._root, np.eye(len(precision)))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.dot(value, self._root.T)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.dot(value, self._inverse.T)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros(value.shape[:-1]) - np.log(np.diagonal(self._root)).sum()


@dataclass(frozen=True, eq=False)
class Hints:
    """What is roughly known about the latent before sampling."""

    codes: Codes
    information: Floats
    """Each row's, about the latent there."""
    latent: Floats | None
    """At each row, less the mean."""
    scale: float
    standardised: bool = False
    """Whether the model discards the latent's shift and scale, so that the data fix neither."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """Roughly where a basis's coefficients lie after seeing the data, and how widely."""

    start: Floats
    step: Floats
    """A vector of sds, or an upper triangular root of the covariance."""
    prior_share: Floats
    """How much of each coefficient's prior variance the data leave."""

    @classmethod
    def of(cls, basis: Basis, hints: Hints, constant_sd: float = 0.0) -> Geometry:
        """`constant_sd` is added, in quadrature, to the prior sd of the first coefficient."""
        prior, start, pulls = np.ones(basis.size), np.zeros(basis.size), np.zeros((basis.size, 2))
        latent = np.zeros(len(hints.codes)) if hints.latent is None else hints.latent
        freedoms = np.c_[latent, np.ones(len(latent))] * np.sqrt(hints.information[:, None])
        prior[0] = 1 / (1 + constant_sd**2)
        is_dense = basis.words is not None and basis.size <= DENSE_LIMIT
        precision = np.diag(prior) if is_dense else prior.copy()
        if basis.words is None:
            weights = np.bincount(basis.cells(hints.codes), hints.information, basis.size)
            precision += basis.grid_information(weights)
        else:
            rows, roots = (
                Rows.sequences(basis.kernel.space, hints.codes),
                np.sqrt(hints.information),
            )
            for part in slices(len(rows), BLOCK // basis.size):
                scaled = basis.loadings(rows[part]) * roots[part, None]
                precision += scaled.T @ scaled if is_dense else np.square(scaled).sum(axis=0)
                pulls += scaled.T @ freedoms[part]
        if is_dense:
            start = scipy.linalg.solve(precision, pulls[:, 0], assume_a="pos")
            if hints.standardised:
                precision -= pulls @ np.linalg.pinv(freedoms.T @ freedoms) @ pulls.T
            step = scipy.linalg.solve_triangular(
                scipy.linalg.cholesky(precision), np.eye(basis.size)
            )
            variance = np.square(step).sum(axis=1)
        else:
            step, variance = precision**-0.5, 1 / precision
        share = variance.copy()
        share[0] *= not constant_sd
        return cls(start, step, share)
