"""The posterior over the distance between two residues."""

import numpy as np

from gaugewise.analytic.contacts.laplace import state_log_likelihoods
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.contacts.mixture import Mixture, PairStatistics, log_softmax
from gaugewise.core.contacts.structures import CONTACT_DISTANCE

EDGES = np.arange(3.0, 61.0)
"""Bins of one angstrom. The first and the last also hold whatever lies beyond them."""
CENTRES = (EDGES[:-1] + EDGES[1:]) / 2
SEPARATION_CLASSES = np.array([2, 3, 4, 5, 6, 8, 12, 18, 24, 48, 96])


def count_distances(separations: Ints, distances: Floats) -> Floats:
    counts = np.zeros((len(SEPARATION_CLASSES) + 1, len(CENTRES)))
    known = np.isfinite(distances)
    classes = np.digitize(separations[known], SEPARATION_CLASSES)
    np.add.at(counts, (classes, np.digitize(distances[known], EDGES[1:-1])), 1)
    return counts


def distance_posterior(
    pairs: PairStatistics, mixture: Mixture, counts: Floats, separations: Ints, prior: Floats
) -> Floats:
    """(pairs, bins). The prior is the histogram at each separation, with `prior` below 8 A."""
    close = CENTRES < CONTACT_DISTANCE
    shapes = counts + 1e-3
    for side in (close, ~close):
        shapes[:, side] /= shapes[:, side].sum(axis=1, keepdims=True)
    shares = np.where(close, prior[:, None], 1 - prior[:, None]) + 1e-300
    log_prior = np.log(shapes)[np.digitize(separations, SEPARATION_CLASSES)] + np.log(shares)
    return np.exp(log_softmax(log_prior + state_log_likelihoods(pairs, mixture, CENTRES)))


def distance_quantile(posterior: Floats, level: float) -> Floats:
    cumulative = posterior.cumsum(axis=1)
    at = np.arange(len(posterior)), (cumulative < level).sum(axis=1)
    return EDGES[at[1] + 1] - (cumulative[at] - level) / posterior[at]
