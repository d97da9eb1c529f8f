"""What every regularizer offers, and one given as a matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import InputError
from gaugewise.core.features import Feature, Features
from gaugewise.core.gauges import Gauge, SiteGauge
from gaugewise.core.kernels import Kernel, loops
from gaugewise.core.limits import count_text, require_memory
from gaugewise.core.pi import Pi
from gaugewise.core.regularizers.linear_gauge import (
    LinearGauge,
    one_hot_matrix,
    require_dense,
    weight_count,
)
from gaugewise.core.space import Position, Space

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

    from gaugewise.core.regularizers.from_prior import PriorRegularizer


class Regularizer(ABC):
    """The matrix Lambda of a penalty w' Lambda w, over `features`. Use the named constructors."""

    space: Space

    @staticmethod
    def for_prior(kernel: Kernel, gauge: Gauge | str | SiteGauge | LinearGauge) -> PriorRegularizer:
        """Phi' K^-1 Phi + B'B, which induces this prior and selects this gauge (Theorem 1).

        For a low-order prior, in a hierarchical gauge, it covers only that prior's features.
        """
        from gaugewise.core.regularizers.from_prior import PriorRegularizer

        gauge = Gauge.named(gauge) if isinstance(gauge, str) else gauge
        return PriorRegularizer(
            kernel, gauge.on(kernel.space) if isinstance(gauge, Gauge) else gauge
        )

    @staticmethod
    def lambda_pi(space: Space, lam: float, pi: Pi = "uniform") -> Regularizer:
        """The diagonal lam ** order * prod(pi), which selects the lambda-pi gauge (Theorem 5)."""
        from gaugewise.core.regularizers.diagonal import LambdaPiPenalty

        return LambdaPiPenalty(space, Gauge.lambda_pi(lam, pi))

    @staticmethod
    def by_order(space: Space, penalties: Sequence[float] | Floats) -> Regularizer:
        """The diagonal penalties[order] (Theorem 6). Higher orders are left out of the model."""
        from gaugewise.core.regularizers.diagonal import OrderPenalty

        return OrderPenalty(space, np.asarray(penalties, float))

    @staticmethod
    def ridge(space: Space) -> Regularizer:
        """The identity."""
        return Regularizer.by_order(space, np.ones(space.length + 1))

    @staticmethod
    def gnk(
        space: Space,
        neighbourhoods: Sequence[Sequence[Position]],
        variances: ArrayLike | None = None,
    ) -> Regularizer:
        """The diagonal penalty of the generalised NK model, on its neighbourhoods' weights."""
        from gaugewise.core.kernels import SubsetKernel
        from gaugewise.core.regularizers.diagonal import SubsetPenalty

        return SubsetPenalty(SubsetKernel.gnk(space, neighbourhoods, variances))

    @staticmethod
    def from_matrix(space: Space, matrix: ArrayLike) -> Regularizer:
        """Any positive-definite matrix, or diagonal, in the order of `Features.kronecker_order`."""
        require_dense(weight_count(space))
        values = np.asarray(matrix, float)
        return _MatrixRegularizer(space, np.diag(values) if values.ndim == 1 else values)

    @cached_property
    def features(self) -> Features:
        """The weights that the matrix's rows and columns stand for."""
        return Features.kronecker_order(self.space)

    @abstractmethod
    def block(self, left: Codes, right: Codes) -> Floats:
        """The entries between two lists of words."""

    def entries(self, left: Iterable[Feature], right: Iterable[Feature]) -> Floats:
        """The entries between features such as `constant` and `1=A 3=C`, at any length."""
        return self.block(*(Features.parse(self.space, side).words for side in (left, right)))

    def entry(self, left: Feature, right: Feature) -> float:
        return float(self.entries([left], [right])[0, 0])

    def times(self, weights: Floats) -> Floats:
        """Lambda times a vector of weights."""
        return self.dense() @ weights

    def sparse(self) -> scipy.sparse.csr_array:
        """Lambda as a sparse matrix."""
        return scipy.sparse.csr_array(self.dense())

    def operator(self) -> LinearOperator:
        """Lambda as a SciPy operator, which forms no dense matrix where structure allows."""
        from scipy.sparse.linalg import LinearOperator

        self._require_vectors()

        def apply(weights: Floats) -> Floats:
            return self.times(np.ravel(weights).astype(float))

        return LinearOperator((self.size, self.size), apply, apply, dtype=float)

    @property
    def size(self) -> int:
        return weight_count(self.space)

    def dense(self) -> Floats:
        require_dense(self.size)
        return self.block(self.features.words, self.features.words)

    @property
    def kernel(self) -> Kernel | None:
        """The prior that it induces, if that is one of the package's kernels."""
        return None

    def induced_covariance(self) -> Floats:
        """K = Phi Lambda^-1 Phi' (Lemma 4), as a dense matrix."""
        if self.kernel is not None:
            return self.kernel.dense()
        return one_hot_matrix(self.space) @ self._weights_of_function()

    def correlation_decay(self) -> Floats:
        """The induced prior's mean correlation between sequences at each Hamming distance."""
        if self.kernel is not None:
            covariance = self.kernel.covariance_by_distance()
        else:
            codes = self.space.all_codes()
            distance = loops.distances(codes, codes).ravel()
            totals = np.bincount(distance, self.induced_covariance().ravel())
            covariance = totals / np.bincount(distance)
        return covariance / covariance[0]

    def selected_gauge(self) -> Gauge | LinearGauge:
        """The gauge that penalised weights lie in: a `Gauge` if it is of the lambda-pi family."""
        gauge = LinearGauge.from_span(self.space, self._weights_of_function())
        return gauge.as_lambda_pi() or gauge

    def _require_vectors(self) -> None:
        listed = 2 * self.space.length * (self.size < weight_count(self.space))
        require_memory(
            self.size * (64 + listed),
            f"A regularizer over all {count_text(self.size)} weights",
            "Ask for single entries of a product or variance-component prior.",
        )

    def _weights_of_function(self) -> Floats:
        """Lambda^-1 Phi', whose columns span the selected gauge."""
        if self.size < weight_count(self.space):
            raise InputError(
                "This regularizer leaves some weights out, so it reaches only some functions and "
                "selects no gauge of the whole space."
            )
        return scipy.linalg.solve(self.dense(), one_hot_matrix(self.space).T, assume_a="pos")


@dataclass(frozen=True, eq=False)
class _MatrixRegularizer(Regularizer):
    space: Space
    matrix: Floats

    def __post_init__(self) -> None:
        if self.matrix.shape != (self.size, self.size) or not np.isfinite(self.matrix).all():
            raise InputError(
                f"A regularizer of this space is a {self.size} by {self.size} matrix of finite "
                f"numbers, not one of shape {self.matrix.shape}."
            )
        if not np.allclose(self.matrix, self.matrix.T, atol=1e-10 * np.abs(self.matrix).max()):
            raise InputError("The regularizer is not symmetric.")
        if scipy.linalg.lapack.dpotrf(self.matrix)[1]:
            raise InputError("The regularizer is not positive definite, so its prior is improper.")

    def block(self, left: Codes, right: Codes) -> Floats:
        return self.matrix[np.ix_(flat_index(self.space, left), flat_index(self.space, right))]

    def times(self, weights: Floats) -> Floats:
        return self.matrix @ weights


def flat_index(space: Space, words: Codes) -> np.ndarray:
    """Where words stand in `Features.kronecker_order`."""
    return np.ravel_multi_index(tuple(words.T), (space.sizes + 1).tolist())
