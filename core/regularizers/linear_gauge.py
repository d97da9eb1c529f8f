"""Any linear gauge of a small space, held as its dense projection (Definition 2)."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge, SiteGauge
from gaugewise.core.limits import count_text, require_memory
from gaugewise.core.space import Space


def weight_count(space: Space) -> int:
    return math.prod((space.sizes + 1).tolist())


def require_dense(count: int) -> None:
    require_memory(
        4 * 8 * count**2,
        f"A dense matrix over {count_text(count)} weights",
        "Ask for single entries or the operator, or use a prior of low order.",
    )


def site_one_hot(size: int) -> Floats:
    return np.c_[np.ones(size), np.eye(size)]


def one_hot_matrix(space: Space) -> Floats:
    """Phi, which takes weights to the function."""
    require_dense(weight_count(space))
    return _kron(map(site_one_hot, space.sizes))


@dataclass(frozen=True, eq=False)
class LinearGauge:
    """Weights are in the order of `Features.kronecker_order`."""

    space: Space
    projection: Floats

    @classmethod
    def from_span(cls, space: Space, columns: ArrayLike) -> LinearGauge:
        """The gauge that these weight vectors span."""
        phi = one_hot_matrix(space)
        span = scipy.linalg.orth(_checked(columns, len(phi.T), 0))
        if span.shape[1] != len(phi) or np.linalg.matrix_rank(phi @ span) < len(phi):
            raise InputError(
                f"This is not a gauge: a gauge gives each function exactly one set of weights, so "
                f"it has {len(phi)} dimensions and no gauge freedom. This has {span.shape[1]} "
                f"dimensions, and reaches {np.linalg.matrix_rank(phi @ span)} of the functions'."
            )
        return cls(space, span @ np.linalg.solve(phi @ span, phi))

    @classmethod
    def from_constraints(cls, space: Space, rows: ArrayLike) -> LinearGauge:
        """The gauge of weights w with rows @ w = 0."""
        require_dense(count := weight_count(space))
        return cls.from_span(space, scipy.linalg.null_space(_checked(rows, count, 1)))

    def fix(self, weights: ArrayLike) -> Floats:
        """The weights of the same function in this gauge. The last axis runs over features."""
        given = _checked(np.atleast_2d(weights), len(self.projection), 1)
        return (given @ self.projection.T).reshape(np.shape(weights))

    @classmethod
    def of(cls, gauge: SiteGauge) -> LinearGauge:
        """A lambda-pi gauge, written out (eq 2)."""
        require_dense(weight_count(gauge.space))
        return cls(gauge.space, _kron(map(gauge.projection, range(gauge.space.length))))

    def as_lambda_pi(self) -> Gauge | None:
        """The same gauge as a member of the lambda-pi family, if it is one."""
        space = self.space
        constant = self.projection[0].reshape((space.sizes + 1).tolist())
        if np.abs(constant).max() < 1e-11:
            candidate = Gauge.trivial()
        elif constant.flat[0] <= 0:
            return None
        else:
            # The constant's row is the product of (eta, eta pi) over the sites.
            eta = constant.flat[0] ** (1 / space.length)
            pi = [
                np.moveaxis(constant, p, 0).reshape(a + 1, -1)[1:, 0]
                for p, a in enumerate(space.sizes)
            ]
            pi = [np.maximum(site / constant.flat[0], 0) for site in pi]
            if eta > 1 + 1e-9 or not np.allclose([site.sum() for site in pi], 1):
                return None
            candidate = Gauge.lambda_pi(eta / (1 - eta) if eta < 1 - 1e-10 else math.inf, pi)
        same = np.allclose(
            LinearGauge.of(candidate.on(space)).projection, self.projection, atol=1e-7
        )
        return candidate if same else None


def _kron(factors: Iterable[Floats]) -> Floats:
    return reduce(lambda a, b: np.asarray(np.kron(a, b), float), factors)


def _checked(values: ArrayLike, count: int, axis: int) -> Floats:
    matrix = np.asarray(values, float)
    if matrix.ndim != 2 or matrix.shape[axis] != count or not np.isfinite(matrix).all():
        raise InputError(
            f"This needs a matrix of finite numbers with {count} {('rows', 'columns')[axis]}, one "
            f"for each weight, and got shape {matrix.shape}."
        )
    return matrix
