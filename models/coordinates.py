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
from gaugewise.core.design import DenseDesign
from gaugewise.core.kronecker import Kronecker
from gaugewise.core.rows import Rows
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
    latent: Floats
    """At each row, less the prior's mean."""
    pull: Floats
    """The slope of each row's log likelihood at that latent, or 0 if that is not known."""
    mean: float
    """The latent's mean, less the prior's."""
    scale: float
    curve_pulls: Floats
    """(rows, parameters): how `pull` changes with each of the curve's parameters."""
    curve_moves: Tensor | None
    """How far those parameters are from where they start."""
    precision: Tensor = 1.0
    """The factor on `information` as the noise moves from where it starts."""
    standardised: bool = False
    """Whether the model discards the latent's shift and scale, so that the data fix neither."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """Roughly where a basis's coefficients lie after seeing the data, along independent axes.

    Lengths are in prior sds.
    """

    start: Floats
    share: Floats
    """How much of the prior variance the data leave along each axis."""
    axes: Floats | None = None
    """As columns, or None if they are the coefficients themselves."""
    drift: Floats | None = None
    """(axes, parameters): how `start` moves with the curve's parameters."""

    @classmethod
    def of(cls, basis: Basis, hints: Hints, prior_sd: Floats) -> Geometry:
        if basis.words is None:
            cells = basis.cells(hints.codes)
            information = basis.grid_information(np.bincount(cells, hints.information, basis.size))
            back = Kronecker([vectors.T for vectors in basis.site_vectors])
            # At the mode, a standard normal coefficient equals the likelihood's pull on it.
            start = basis.sd * back(np.bincount(cells, hints.pull, basis.size)) / prior_sd
            return cls(start, 1 / (1 + prior_sd**2 * information))

        rows = Rows.sequences(basis.kernel.space, hints.codes)
        design = DenseDesign(lambda some: basis.loadings(some) * prior_sd, rows, basis.size)
        if basis.size > DENSE_LIMIT:
            start = design.transposed_times(hints.pull) / prior_sd**2
            return cls(start, 1 / (1 + design.normal_diagonal(hints.information)))

        information = design.normal_matrix(hints.information)
        scale_and_shift = np.c_[hints.latent, np.ones(len(rows))]
        freedoms = scale_and_shift * hints.information[:, None]
        pulls = design.transposed_times(np.c_[hints.pull, freedoms, hints.curve_pulls])
        start = scipy.linalg.solve(
            information + np.eye(basis.size), pulls[:, 0] + pulls[:, 1], assume_a="pos"
        )
        if hints.standardised:
            absorbed = pulls[:, 1:3] @ np.linalg.pinv(freedoms.T @ scale_and_shift)
            information -= absorbed @ pulls[:, 1:3].T
            pulls[:, 3:] -= absorbed @ (scale_and_shift.T @ hints.curve_pulls)
        eigenvalues, axes = scipy.linalg.eigh(information)
        share = 1 / (1 + np.maximum(eigenvalues, 0))
        return cls(axes.T @ start, share, axes, share[:, None] * (axes.T @ pulls[:, 3:]))
