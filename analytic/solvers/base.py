"""What a solver does: apply Q = (K + noise)^-1 for distinct sequences and a zero prior mean."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.gaussian import centred_draws
from gaugewise.core.kernels import Kernel
from gaugewise.core.posterior import require_joint
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices

BLOCK = 2**24
"""Numbers in one working array."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's answer for some columns of values. It is linear in them."""

    dual: Floats
    """Q times the values."""
    latent: Floats
    """The posterior mean of the solver's own variables, if it has any."""

    def combine(self, matrix: Floats) -> Solution:
        """The solution for `values @ matrix`."""
        return Solution(self.dual @ matrix, self.latent @ matrix)


@dataclass(frozen=True, eq=False)
class Derivatives:
    """What the evidence's gradient needs from a solver."""

    kernel: list[Floats]
    """The gradient of tr((V V' - Q) K) / 2 in the kernel's arrays, for the duals V."""
    precision: Floats
    """The diagonal of Q."""


class Solver(ABC):
    """The posterior of g ~ GP(0, kernel), observed at `codes` with noise variances `noise`."""

    name: ClassVar[str]
    accuracy: ClassVar[str]
    log_determinant: float | None = None
    """Of K + noise, when the solver knows it exactly."""

    def __init__(self, kernel: Kernel, codes: Codes, noise: Floats) -> None:
        self.kernel, self.codes, self.noise = kernel, codes, noise
        self.training = Rows.sequences(kernel.space, codes)

    @abstractmethod
    def solve(self, values: Floats) -> Solution:
        """Condition on each column of `values`."""

    @abstractmethod
    def variance(self, rows: Rows) -> tuple[Floats, Floats]:
        """The rows' posterior variances, and their Monte Carlo standard errors (0 if exact)."""

    @abstractmethod
    def covariance(self, rows: Rows) -> Floats:
        """The rows' joint posterior covariance."""

    def mean(self, rows: Rows, solution: Solution) -> Floats:
        """(rows, columns): the rows' posterior means."""
        means = np.empty((len(rows), solution.dual.shape[1]))
        for part in slices(len(rows), BLOCK // len(self.codes)):
            means[part] = self.kernel.cross(rows[part], self.training) @ solution.dual
        return means

    def rough_variance(self, rows: Rows) -> Floats:
        """The same variances to within a third or so, where exact ones are dear."""
        return self.variance(rows)[0]

    def centred_draws(self, rows: Rows, count: int, rng: np.random.Generator) -> Floats:
        """(rows, count): joint posterior draws, less their mean."""
        require_joint(len(rows))
        return centred_draws(self.covariance(rows), count, rng)

    def precision_diagonal(self) -> Floats | None:
        """The diagonal of Q, which gives leave-one-out residuals, if it is cheap and exact."""
        return None

    def derivatives(self, solution: Solution) -> Derivatives:
        raise NotImplementedError(f"The {self.name} solver has no evidence gradient.")


def letters_seen(codes: Codes, width: int) -> Mask:
    seen = np.zeros((codes.shape[1], width), bool)
    for site, column in enumerate(codes.T):
        seen[site, column] = True
    return seen


def no_latent(dual: Floats) -> Solution:
    return Solution(dual, np.zeros((0, dual.shape[1])))
