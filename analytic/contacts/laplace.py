"""The mixture likelihood of each pair in O(letters^2), and the posterior over its couplings."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from gaugewise.core.arrays import Floats
from gaugewise.core.contacts.mixture import Mixture, PairStatistics, log_softmax, log_sum_exp
from gaugewise.core.errors import InputError
from gaugewise.core.threads import slices, thread_map

PAIRS_PER_TASK = 2048


def pair_statistics(
    counts: NDArray[Any], couplings: NDArray[Any], penalty: float
) -> tuple[PairStatistics, Floats]:
    """The Laplace likelihood about fitted couplings, and the mass clipped from each pair's q'.

    q' = q - penalty w / N is a distribution only at an exact optimum, so it is repaired: the
    block is centred, and negative entries are clipped.
    """
    counts, modes = counts.reshape(len(counts), -1), couplings.reshape(len(counts), -1)
    depths = counts.sum(axis=1, dtype=float)
    seen = depths > 0
    modes = (modes - modes.mean(axis=1, keepdims=True)) * seen[:, None]
    marginals = counts - float(penalty) * modes
    clipped = -np.minimum(marginals, 0).sum(axis=1) / np.where(seen, depths, 1)
    np.maximum(marginals, 0, out=marginals)
    marginals[~seen] = 1
    marginals /= marginals.sum(axis=1, keepdims=True)
    return PairStatistics(depths, marginals, modes, np.full(len(depths), float(penalty))), clipped


def component_evidence(pairs: PairStatistics, mixture: Mixture) -> Floats:
    """E, (pairs, components): each component's log likelihood, up to one constant per pair."""
    return _sweep(pairs, mixture, np.empty((len(pairs), 0)))[0]


def log_bayes_factors(pairs: PairStatistics, mixture: Mixture) -> Floats:
    """Log of the likelihood of a contact over that of none."""
    by_state = state_log_likelihoods(pairs, mixture, np.arange(2))
    return by_state[:, 1] - by_state[:, 0]


def state_log_likelihoods(pairs: PairStatistics, mixture: Mixture, states: NDArray[Any]) -> Floats:
    """(pairs, states): the log likelihood of each contact state or distance."""
    evidence = component_evidence(pairs, mixture)
    return np.stack([log_sum_exp(evidence + g) for g in mixture.weights.log_weights(states)], 1)


def likelihood_gradients(
    pairs: PairStatistics, mixture: Mixture, log_weights: Floats
) -> tuple[float, Floats, Floats, Floats]:
    """The log likelihood, responsibilities, and gradients by the means and the log precisions."""
    evidence, (by_means, by_log_precisions) = _sweep(pairs, mixture, log_weights)
    joint = evidence + log_weights
    return float(log_sum_exp(joint).sum()), np.exp(log_softmax(joint)), by_means, by_log_precisions


@dataclass(frozen=True, eq=False)
class CouplingPosterior:
    """One pair's posterior: a mixture whose covariances are a diagonal plus one outer product."""

    responsibilities: Floats
    means: Floats
    diagonals: Floats
    factors: Floats

    def moments(self, rows: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each linear function in `rows`."""
        means, variances = self._components(rows)
        mean = self.responsibilities @ means
        return mean, np.sqrt(self.responsibilities @ (variances + (means - mean) ** 2))

    def quantile(self, rows: Floats, level: float) -> Floats:
        from scipy.special import ndtr

        means, variances = self._components(rows)
        sds = np.sqrt(variances)
        low, high = (means - 10 * sds).min(axis=0), (means + 10 * sds).max(axis=0)
        for _ in range(60):
            middle = (low + high) / 2
            below = self.responsibilities @ ndtr((middle - means) / (sds + 1e-150)) < level
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return middle

    def _components(self, rows: Floats) -> tuple[Floats, Floats]:
        return self.means @ rows.T, self.diagonals @ rows.T**2 + (self.factors @ rows.T) ** 2


def coupling_posterior(
    pairs: PairStatistics, pair: int, mixture: Mixture, prior: float
) -> CouplingPosterior:
    """The posterior of one pair's couplings. A `prior` of 0 or 1 conditions on the state."""
    one = pairs[[pair]]
    depth, marginals, mode, penalty = (array[0] for array in vars(one).values())
    weights = np.array([1 - prior, prior]) @ np.exp(mixture.weights.log_weights(np.arange(2)))
    responsibilities = np.exp(log_softmax(np.log(weights) + component_evidence(one, mixture)[0]))
    shifts, diagonals, factors = (np.empty_like(mixture.means) for _ in range(3))
    for k, (mean, precision) in enumerate(zip(mixture.means, mixture.precisions, strict=True)):
        _, den = _component(
            depth, marginals, mode, penalty, mean, precision, shifts[k], diagonals[k]
        )
        factors[k] = np.sqrt(depth / den) * marginals * diagonals[k]
    return CouplingPosterior(responsibilities, mixture.means + shifts, diagonals, factors)


def _sweep(pairs: PairStatistics, mixture: Mixture, log_weights: Floats) -> tuple[Floats, Floats]:
    if pairs.modes.shape[1] != mixture.means.shape[1]:
        raise InputError("The mixture was trained on another alphabet than the alignment's.")
    evidence = np.empty((len(pairs), len(mixture.means)))

    def run(part: slice) -> Floats:
        data = vars(pairs[part]).values()
        return _pairs(*data, mixture.means, mixture.precisions, log_weights[part], evidence[part])

    return evidence, np.sum(thread_map(run, slices(len(pairs), PAIRS_PER_TASK)), axis=0)


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _component(
    depth: float,
    q: NDArray[Any],
    w: NDArray[Any],
    penalty: float,
    mean: Floats,
    t: Floats,
    shift: Floats,
    inverse: Floats,
) -> tuple[float, float]:
    """Returns E and the Woodbury denominator; fills the mean's shift and 1 / (depth q' + t)."""
    size = len(q)
    q_w = q_mean = 0.0
    for d in range(size):
        q_w += q[d] * np.float64(w[d])
        q_mean += q[d] * mean[d]
    energy = den = projected = 0.0
    for d in range(size):
        count = depth * q[d]
        slope = count * (w[d] - q_w) + penalty * w[d]
        curved = count * (mean[d] - q_mean)
        inverse[d] = 1 / (count + t[d])
        residual = slope - curved
        shift[d] = residual * inverse[d]
        den += q[d] * inverse[d] * t[d]  # Equal to 1 - depth q'.u, without the cancellation.
        projected += q[d] * shift[d]
        energy += mean[d] * (slope - 0.5 * curved) + 0.5 * residual * shift[d]
    for d in range(size):
        shift[d] += depth * projected / den * q[d] * inverse[d]
    # Logarithms would take most of the time, so take one for each product of 25 terms.
    log_ratio = np.log(den)
    for start in range(0, size, 25):
        product = 1.0
        for d in range(np.uint64(start), np.uint64(min(start + 25, size))):
            product *= t[d] * inverse[d]
        log_ratio -= np.log(product)
    return energy + 0.5 * (depth * projected**2 / den - log_ratio), den


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _pairs(
    depths: Floats,
    marginals: NDArray[Any],
    modes: NDArray[Any],
    penalties: Floats,
    means: Floats,
    t: Floats,
    log_weights: Floats,
    evidence: Floats,
) -> Floats:
    """Fills `evidence`, and returns the two gradients if `log_weights` has columns."""
    n_components, size = means.shape
    gradients = np.zeros((2, n_components, size))
    shift, inverse, den = np.empty_like(means), np.empty_like(means), np.empty(n_components)
    for p in range(len(depths)):
        depth, q = depths[p], marginals[p]
        for k in range(n_components):
            evidence[p, k], den[k] = _component(
                depth, q, modes[p], penalties[p], means[k], t[k], shift[k], inverse[k]
            )
        for k in range(log_weights.shape[1]):
            total = 0.0
            for m in range(n_components):
                gain = evidence[p, m] + log_weights[p, m] - evidence[p, k] - log_weights[p, k]
                total += np.exp(min(gain, 300.0))
            share, over_den = 1 / total, 1 / den[k]
            for d in range(size):
                u, pull = q[d] * inverse[k, d], t[k, d] * shift[k, d]
                gradients[0, k, d] += share * pull
                spread = depth * u * (1 - t[k, d] * u * over_den) - pull * shift[k, d]
                gradients[1, k, d] += 0.5 * share * spread
    return gradients
