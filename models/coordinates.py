"""The coordinates that the sampler moves in. They change its efficiency, never the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pymc as pm
import scipy.linalg

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.basis import Basis, grid_size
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
    """A normal variable, sampled as u in start + step * u, so that u starts near 0 with sd near 1."""
    origin, unit = given(f"{name}_start", start), given(f"{name}_step", step)
    u = pm.Normal(
        f"{name}_scaled", (centre - origin) / unit, sd / unit, dims=dims, shape=np.shape(start)
    )
    return origin + unit * u


@dataclass(frozen=True, eq=False)
class Geometry:
    """Roughly where a basis's coefficients lie after seeing the data, and how widely."""

    start: Floats
    step: Floats
    """A vector of sds, or an upper triangular root of the covariance."""

    @classmethod
    def of(cls, basis: Basis, codes: Codes, information: Floats, guess: Floats | None) -> Geometry:
        """From each sequence's information about the latent and, if known, the latent there."""
        if basis.words is None:
            cells = basis.cells(codes)
            weights = np.bincount(cells, information, grid_size(basis.letters))
            return cls(np.zeros(basis.size), (1 + basis.grid_information(weights)) ** -0.5)
        rows, is_dense = Rows.sequences(basis.kernel.space, codes), basis.size <= DENSE_LIMIT
        precision = np.eye(basis.size) if is_dense else np.ones(basis.size)
        pull = np.zeros(basis.size)
        for part in slices(len(codes), BLOCK // basis.size):
            scaled = basis.loadings(rows[part]) * np.sqrt(information[part, None])
            precision += scaled.T @ scaled if is_dense else np.square(scaled).sum(axis=0)
            if guess is not None:
                pull += (guess[part] * np.sqrt(information[part])) @ scaled
        if not is_dense:
            return cls(np.zeros(basis.size), precision**-0.5)
        root = scipy.linalg.solve_triangular(scipy.linalg.cholesky(precision), np.eye(basis.size))
        return cls(root @ (root.T @ pull), root)

    @property
    def prior_share(self) -> Floats:
        """How much of each coefficient's prior variance the data leave."""
        return self.step**2 if self.step.ndim == 1 else np.square(self.step).sum(axis=1)
