"""Diagonal regularizers and the priors that they induce (Theorems 5, 6 and 8, Corollary 1)."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import InputError, RangeError
from gaugewise.core.features import Features, count_by_order
from gaugewise.core.gauges import Gauge
from gaugewise.core.kernels import GradedKernel, Kernel, ProductKernel, SubsetKernel, loops
from gaugewise.core.regularizers.base import Regularizer
from gaugewise.core.regularizers.linear_gauge import LinearGauge
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space


class DiagonalRegularizer(Regularizer):
    @abstractmethod
    def diagonal(self, words: Codes) -> Floats:
        """Each feature's penalty, which is infinite if the model leaves it out."""

    def block(self, left: Codes, right: Codes) -> Floats:
        same = loops.distances(np.ascontiguousarray(left), np.ascontiguousarray(right)) == 0
        return np.where(same, self.diagonal(left)[:, None], 0.0)

    def times(self, weights: Floats) -> Floats:
        return self._whole_diagonal * weights

    def sparse(self) -> scipy.sparse.csr_array:
        return scipy.sparse.diags_array(self._whole_diagonal, format="csr")

    @cached_property
    def _whole_diagonal(self) -> Floats:
        return self.diagonal(self.features.words)


@dataclass(frozen=True, eq=False)
class LambdaPiPenalty(DiagonalRegularizer):
    space: Space
    gauge: Gauge

    def __post_init__(self) -> None:
        if not (0 < self.gauge.lam < math.inf and self._pi[self.space.mask].all()):
            raise InputError(
                "A diagonal regularizer needs a finite lambda above 0, and pi above 0 for every "
                "letter. Otherwise some weights go unpenalised, and the prior is improper."
            )

    @cached_property
    def _pi(self) -> Floats:
        return self.gauge.on(self.space).pi

    def diagonal(self, words: Codes) -> Floats:
        penalties = np.c_[np.ones(self.space.length), self.gauge.lam * self._pi]
        return _in_range(Rows(np.zeros(0), words).log_product(penalties)[1], "A penalty")

    @cached_property
    def kernel(self) -> Kernel:
        inverse = 1 / (self.gauge.lam * np.where(self.space.mask, self._pi, 1))
        return _scaled_product(self.space, 1 + np.eye(self.space.width) * inverse[:, :, None])

    def selected_gauge(self) -> Gauge:
        return self.gauge


@dataclass(frozen=True, eq=False)
class OrderPenalty(DiagonalRegularizer):
    space: Space
    penalties: Floats

    def __post_init__(self) -> None:
        valid = self.penalties.ndim == 1 and 0 < len(self.penalties) <= self.space.length + 1
        if not (valid and (self.penalties > 0).all() and np.isfinite(self.penalties).all()):
            raise InputError(
                "Give one finite, positive penalty for each order from 0 to at most "
                f"{self.space.length}."
            )

    @property
    def size(self) -> int:
        return sum(count_by_order(self.space.sizes, len(self.penalties) - 1))

    @cached_property
    def features(self) -> Features:
        if len(self.penalties) > self.space.length:
            return Features.kronecker_order(self.space)
        return Features.up_to(self.space, self.space.mask, len(self.penalties) - 1)

    def diagonal(self, words: Codes) -> Floats:
        orders = np.minimum(np.count_nonzero(words, axis=1), len(self.penalties))
        return np.r_[self.penalties, math.inf][orders]

    @cached_property
    def kernel(self) -> Kernel:
        return GradedKernel.from_weight_variances(self.space, 1 / self.penalties)

    def selected_gauge(self) -> Gauge | LinearGauge:
        ratios, sizes = self.penalties[1:] / self.penalties[:-1], self.space.sizes
        if (
            len(ratios) == self.space.length
            and not np.ptp(sizes)
            and np.allclose(ratios, ratios[0], 1e-12, 0)
        ):
            return Gauge.lambda_pi(sizes[0] * ratios[0])
        return super().selected_gauge()


@dataclass(frozen=True, eq=False)
class SubsetPenalty(DiagonalRegularizer):
    prior: SubsetKernel

    def __post_init__(self) -> None:
        object.__setattr__(self, "space", self.prior.space)

    @property
    def size(self) -> int:
        return len(self.features)

    @cached_property
    def features(self) -> Features:
        words = self.prior.words(self.space.mask)
        return Features(self.space, words[np.isfinite(self.diagonal(words))])

    def diagonal(self, words: Codes) -> Floats:
        variance = np.zeros(len(words))
        for sites, share in zip(self.prior.sites, self.prior.variances, strict=True):
            inside = np.isin(np.arange(self.space.length), sites)
            variance += share * ((words > 0) == inside).all(axis=1)
        return np.divide(1, variance, out=np.full(len(words), math.inf), where=variance > 0)

    @property
    def kernel(self) -> Kernel:
        return self.prior


def walsh_hadamard_prior(space: Space, rho: ArrayLike) -> ProductKernel:
    """The prior of a penalty prod(rho[p]) on the weight of each product of +-1 (Theorem 8)."""
    if (space.sizes != 2).any():
        raise InputError("The Walsh-Hadamard basis needs two letters at every site.")
    return _scaled_product(space, 1 + (2 * np.eye(2) - 1) / _site_penalties(space, rho))


def walsh_hadamard_penalties(z: ArrayLike) -> tuple[Floats, float]:
    """rho, and the factor on the whole penalty, that give a connectedness prior of variance 1."""
    decay = np.atleast_1d(np.asarray(z, float))
    if not (np.abs(decay) < 1).all():
        raise InputError(f"Each z must lie strictly between -1 and 1, not at {z!s}.")
    rho = (1 + decay) / (1 - decay)
    return rho, float(_in_range(np.log1p(1 / rho).sum(), "The factor"))


def wild_type_prior(space: Space, rho: ArrayLike, wild_type: str) -> ProductKernel:
    """The prior of a penalty prod(rho[p]) on the weight of each set of mutations (Theorem 8)."""
    mutant = 1 - Gauge.wild_type(wild_type).on(space).pi
    own = np.eye(space.width) * mutant[:, :, None] / _site_penalties(space, rho)
    return ProductKernel(space, 1 + own)


@dataclass(frozen=True, eq=False)
class DiagonalAnswer:
    exists: bool | None
    """None when rounding the kernel's variances to doubles could change the answer."""
    weight_variances: Floats
    """The prior variance that each order's weights would need. A penalty is its inverse."""
    explanation: str


def has_diagonal_regularizer(kernel: Kernel) -> DiagonalAnswer:
    """Whether some penalty by order induces this variance-component prior (Corollary 1)."""
    space = kernel.space
    if (
        not isinstance(kernel, GradedKernel)
        or not kernel.is_variance_components
        or np.ptp(space.sizes)
    ):
        raise InputError(
            "This needs a variance-component kernel with one alphabet size. Any kernel of Hamming "
            "distance alone is GradedKernel.variance_components(space, kernel.variance_by_order())."
        )
    length, size, top = space.length, space.width, kernel.order
    lambdas = [
        Fraction(v) / (math.comb(length, k) * (size - 1) ** k)
        for k, v in enumerate(kernel.variances)
    ]
    # The sum alternates, so it is taken exactly and compared with what rounding could do.
    variances, doubtful, negative = [], [], []
    for j in range(top + 1):
        terms = [size**j * math.comb(length - j, k - j) * lambdas[k] for k in range(j, top + 1)]
        variance = sum(terms[::2]) - sum(terms[1::2])
        variances.append(float(variance))
        if abs(variance) <= sum(terms) * Fraction(1, 10**13):
            doubtful.append(j)
        elif variance < 0:
            negative.append(j)
    if negative:
        why = f"No: weights of order {negative[0]} would need a negative variance."
    elif doubtful:
        why = f"Undecided: the variance of order {doubtful[0]} is zero to within rounding."
    else:
        why = f"Yes: penalise each weight of order 0 to {top} by the inverse of its variance."
    return DiagonalAnswer(
        False if negative else None if doubtful else True, np.array(variances), why
    )


def _site_penalties(space: Space, rho: ArrayLike) -> Floats:
    values = np.asarray(rho, float)
    if values.shape not in ((), (space.length,)) or not ((values > 0) & np.isfinite(values)).all():
        raise InputError(f"rho takes one positive number, or one for each site, not {rho!s}.")
    return np.broadcast_to(values, space.length)[:, None, None]


def _scaled_product(space: Space, factors: Floats) -> ProductKernel:
    sizes = (np.diagonal(factors, axis1=1, axis2=2) * space.mask).sum(axis=1) / space.sizes
    variance = _in_range(np.log(sizes).sum(), "The variance of the induced prior")
    return ProductKernel(space, factors / sizes[:, None, None], float(variance))


def _in_range(logs: Floats, what: str) -> Floats:
    if (worst := np.abs(logs).max(initial=0)) > 700:
        raise RangeError(
            f"{what} is about 10 to the power +-{worst / np.log(10):.0f}: not a double."
        )
    return np.exp(logs)
