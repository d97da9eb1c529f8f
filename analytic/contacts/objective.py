"""What both Potts fits share: their unknowns, their penalties and their preconditioner."""

import numba
import numpy as np

from gaugewise.analytic.contacts.onehot import Singles
from gaugewise.core.contacts.alignment import Alignment

FIELD_PENALTY = 10.0


class PenalisedLoss:
    """A loss in which each pair counts twice, plus 10 |v - v*|^2 + penalty |w|^2.

    The unknowns are the couplings and the fields at the mean sequence, v + sum_j w_ij f_j. In
    these the two barely interact, so that a diagonal preconditioner works.
    """

    def __init__(self, alignment: Alignment, penalty: float) -> None:
        self.alignment, self.penalty = alignment, penalty
        self.means = (alignment.counts[:, :-1] / alignment.effective_depth).astype(np.float32)
        self.target = alignment.independent_fields.astype(np.float32)
        q, n_pairs = alignment.n_letters, len(alignment.pairs[0])
        self.size = self.target.size + n_pairs * q * q
        self._second_half = np.zeros((n_pairs, q, q), np.float32)

    def split(self, x: Singles) -> tuple[Singles, Singles]:
        """Views of the per-site and the per-pair part of a vector."""
        sites, pairs = np.split(x, [self.target.size])
        return sites.reshape(self.target.shape), pairs.reshape(self._second_half.shape)

    def parameters(self, x: Singles) -> tuple[Singles, Singles]:
        """The fields and couplings that `x` stands for."""
        centred, couplings = self.split(x)
        return centred - _mean_field(couplings, self.means), couplings

    def start(self) -> Singles:
        x = np.zeros(self.size, np.float32)
        self.split(x)[0][:] = self.target
        return x

    def inverse_curvature(self) -> Singles:
        """One over the Hessian's diagonal, as it would be for independent columns."""
        out = np.empty(self.size, np.float32)
        sites, pairs = self.split(out)
        spread = self.means * (1 - self.means)
        depth = np.float32(self.alignment.effective_depth)
        i, j = self.alignment.pairs
        sites[:] = depth * spread + 2 * FIELD_PENALTY
        np.multiply(2 * depth * spread[i, :, None], spread[j, None, :], out=pairs)
        pairs += 2 * self.penalty
        return np.reciprocal(out, out=out)

    def add_penalties(self, fields: Singles, couplings: Singles, gradient: Singles) -> float:
        """Turn the loss's gradient by fields and couplings into the whole one by the unknowns.

        Returns the penalties' value.
        """
        by_fields, by_couplings = self.split(gradient)
        drift = fields - self.target
        by_fields += 2 * FIELD_PENALTY * drift
        square = _finish_gradient(
            by_couplings, self._second_half, couplings, by_fields, self.means, self.penalty
        )
        return FIELD_PENALTY * float((drift.astype(float) ** 2).sum()) + self.penalty * square


@numba.njit(nogil=True, cache=True, fastmath=True)
def _mean_field(couplings: Singles, means: Singles) -> Singles:
    length, q = means.shape
    field = np.zeros_like(means)
    pair = 0
    for i in range(length):
        for j in range(i + 1, length):
            for a in range(q):
                total, mean = np.float32(0), means[i, a]
                for b in range(q):
                    total += couplings[pair, a, b] * means[j, b]
                    field[j, b] += couplings[pair, a, b] * mean
                field[i, a] += total
            pair += 1
    return field


@numba.njit(nogil=True, cache=True, fastmath=True)
def _finish_gradient(
    gradient: Singles,
    second_half: Singles,
    couplings: Singles,
    by_fields: Singles,
    means: Singles,
    penalty: float,
) -> float:
    """Add each pair's other conditional, the penalty and the fields' share. Returns |w|^2."""
    length, q = means.shape
    square, pair, slope = 0.0, 0, np.float32(2 * penalty)
    for i in range(length):
        for j in range(i + 1, length):
            in_block = np.float32(0)
            for a in range(q):
                by_field, mean = by_fields[i, a], means[i, a]
                for b in range(q):
                    w = couplings[pair, a, b]
                    through_fields = by_field * means[j, b] + mean * by_fields[j, b]
                    gradient[pair, a, b] += second_half[pair, a, b] + slope * w - through_fields
                    in_block += w * w
            square += float(in_block)
            pair += 1
    return square
