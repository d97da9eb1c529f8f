"""Potts couplings by maximum pseudo-likelihood, with gaps as missing data."""

import numba
import numpy as np

from gaugewise.analytic.contacts import lbfgs
from gaugewise.analytic.contacts.objective import PenalisedLoss
from gaugewise.analytic.contacts.onehot import OneHot, Singles
from gaugewise.core.contacts.alignment import Alignment, Letters
from gaugewise.core.threads import thread_map

TOLERANCE = 3e-3
MAX_EVALUATIONS = 1000


class PseudoLikelihood(PenalisedLoss):
    """The loss is minus the weighted log pseudo-likelihood."""

    def __init__(self, alignment: Alignment, penalty: float) -> None:
        super().__init__(alignment, penalty)
        self.one_hot = OneHot(alignment.codes, alignment.n_letters)
        self.weights = alignment.weights.astype(np.float32)

    def __call__(self, x: Singles, gradient: Singles) -> float:
        fields, couplings = self.parameters(x)
        by_fields, by_couplings = self.split(gradient)
        codes, q = self.alignment.codes, self.alignment.n_letters

        def tile_loss(tile: slice) -> float:
            logits = self.one_hot.logits(fields, couplings, tile)
            with np.errstate(over="ignore"):  # An infinite loss only shortens the step.
                np.exp(logits, out=logits)
            likelihoods = _to_residuals(logits, codes, self.weights, tile.start, tile.stop, q)
            by_fields[tile] = self.one_hot.add_pairs(logits, tile, by_couplings, self._second_half)
            with np.errstate(divide="ignore", invalid="ignore"):
                return -float((np.log(likelihoods) * self.weights).sum(dtype=np.float64))

        loss = sum(thread_map(tile_loss, self.one_hot.tiles))
        return loss + self.add_penalties(fields, couplings, gradient)


def maximise_pseudolikelihood(
    alignment: Alignment, penalty: float, tolerance: float = TOLERANCE
) -> tuple[Singles, Singles]:
    """The fields and the couplings at the optimum."""
    objective = PseudoLikelihood(alignment, penalty)
    x = objective.start()
    lbfgs.minimise(objective, x, objective.inverse_curvature(), tolerance, MAX_EVALUATIONS)
    return objective.parameters(x)


@numba.njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _to_residuals(
    odds: Singles, codes: Letters, weights: Singles, start: int, stop: int, q: int
) -> Singles:
    """Turn odds into weight * (predicted - observed). Returns each observed letter's chance."""
    likelihoods = np.ones((stop - start, len(odds)), np.float32)
    for row in range(len(odds)):
        for site in range(stop - start):
            lane, letter = np.uint64(site * q), np.uint64(codes[row, start + site])
            total = np.float32(0)
            for a in range(np.uint64(q)):
                total += odds[row, lane + a]
            factor = np.float32(0)
            if letter < q:
                likelihoods[site, row] = odds[row, lane + letter] / total
                factor = weights[row] / total
            for a in range(np.uint64(q)):
                odds[row, lane + a] *= factor
            if letter < q:
                odds[row, lane + letter] -= weights[row]
    return likelihoods
