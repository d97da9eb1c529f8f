"""The prior over a pair's couplings, and what an alignment says about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError


def log_sum_exp(x: Floats) -> Floats:
    """Over the last axis. SciPy's would add its import to the time of every prediction."""
    return np.logaddexp.reduce(x, axis=-1)


def log_softmax(x: Floats) -> Floats:
    return x - log_sum_exp(x)[..., None]


@dataclass(frozen=True, eq=False)
class ContactWeights:
    """Mixture weights that depend on the contact state; `gamma` is (2, components)."""

    gamma: Floats

    def log_weights(self, states: NDArray[Any]) -> Floats:
        return log_softmax(self.gamma)[np.asarray(states, int)]


@dataclass(frozen=True, eq=False)
class DistanceWeights:
    """Weights that depend on distance: component k overtakes k - 1 below rho_k, at rate alpha_k."""

    alpha: Floats
    rho: Floats

    def log_weights(self, states: NDArray[Any]) -> Floats:
        steps = self.alpha * (self.rho - np.asarray(states, float)[:, None])
        return log_softmax(np.pad(steps, ((0, 0), (1, 0))).cumsum(axis=1))


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussians over a flattened block of couplings. The arrays are (components, letters^2)."""

    means: Floats
    precisions: Floats
    weights: ContactWeights | DistanceWeights

    def __post_init__(self) -> None:
        n_weights = self.weights.log_weights(np.arange(2)).shape[1]
        if self.means.ndim != 2 or self.precisions.shape != (n_weights, self.means.shape[1]):
            raise InputError("A mixture needs a mean, precisions and a weight for each component.")
        finite = np.isfinite(self.means).all() and np.isfinite(self.precisions).all()
        if len(self.means) != n_weights or not finite or not (self.precisions > 0).all():
            raise InputError("Each component needs a finite mean and positive precisions.")


@dataclass(frozen=True, eq=False)
class PairStatistics:
    """The Laplace likelihood of some pairs: a Gaussian about `modes`, divided by the penalty.

    Its Hessian block is depth * (diag(marginals) - marginals marginals') + penalty * I.
    """

    depths: Floats
    """N_ij, the weight of the rows with no gap in either column."""
    marginals: NDArray[np.floating]
    """q', (pairs, letters^2)."""
    modes: NDArray[np.floating]
    """w*, (pairs, letters^2)."""
    penalties: Floats
    """lambda_w, for each pair."""

    def __len__(self) -> int:
        return len(self.depths)

    def __getitem__(self, pairs: Any) -> PairStatistics:
        return PairStatistics(*(array[pairs] for array in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[PairStatistics]) -> PairStatistics:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
