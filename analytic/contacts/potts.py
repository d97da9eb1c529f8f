"""A fitted Potts model, and the classical scores of its couplings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaugewise.analytic.contacts import lbfgs
from gaugewise.analytic.contacts.divergence import contrastive_divergence
from gaugewise.analytic.contacts.onehot import Singles, pair_counts
from gaugewise.analytic.contacts.pseudolikelihood import maximise_pseudolikelihood
from gaugewise.core.arrays import Floats
from gaugewise.core.contacts import METHODS, check_method
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge
from gaugewise.core.limits import require_memory
from gaugewise.core.threads import slices

PENALTY_PER_SITE = 0.2


@dataclass(frozen=True, eq=False)
class Potts:
    """Fields (length, letters) and couplings (pairs, letters, letters) at the penalised optimum."""

    alignment: Alignment
    fields: Singles
    couplings: Singles
    penalty: float
    """lambda_w: the precision of the Gaussian penalty, on the scale of the full likelihood."""

    @cached_property
    def counts(self) -> Singles:
        return pair_counts(self.alignment)

    @cached_property
    def frobenius(self) -> Floats:
        """The norm of each pair's couplings in the zero-sum gauge."""
        centre = Gauge.zero_sum().on(self.alignment.space).tables[0, 1:].astype(np.float32)
        runs = slices(len(self.couplings), 4096)
        norms = [np.linalg.norm(centre @ self.couplings[r] @ centre.T, axis=(1, 2)) for r in runs]
        return np.concatenate(norms).astype(float)

    @cached_property
    def apc(self) -> Floats:
        return average_product_correction(self.alignment, self.frobenius)

    @property
    def entropy_corrected(self) -> Floats:
        """The Frobenius norm, less its least-squares fit by the columns' entropies."""
        i, j = self.alignment.pairs
        entropies = self.alignment.entropies
        expected = np.sqrt(entropies[i] * entropies[j])
        return self.frobenius - expected * (self.frobenius @ expected) / (expected @ expected)


def average_product_correction(alignment: Alignment, scores: Floats) -> Floats:
    i, j = alignment.pairs
    means = alignment.square(scores).sum(axis=1) / (alignment.length - 1)
    return scores - means[i] * means[j] / (scores.mean() or 1)


def fit_potts(
    alignment: Alignment, method: str = METHODS[0], penalty: float | None = None, seed: int = 0
) -> Potts:
    """Fit couplings under a penalty of precision `penalty`, by default 0.2 (length - 1)."""
    check_method(method)
    if penalty is None:
        penalty = PENALTY_PER_SITE * (alignment.length - 1)
    if not 0 < penalty < np.inf:
        raise InputError(f"The penalty must be a positive number, not {penalty}.")
    require_memory(
        memory_needed(alignment),
        f"An alignment of {alignment.n_sequences:,} sequences and length {alignment.length:,}",
        "Cut it into domains: memory grows with the square of the length.",
    )
    if (alignment.codes == alignment.codes[0]).all():
        raise InputError(
            "The alignment holds a single distinct sequence. Contacts are inferred from how "
            "homologues vary: search for some, with HHblits or jackhmmer for example."
        )
    if method == METHODS[0]:
        # Each pair enters two conditionals, so penalty |w|^2 here is (penalty / 2) |w|^2 there.
        fields, couplings = maximise_pseudolikelihood(alignment, penalty)
    else:
        fields, couplings = contrastive_divergence(alignment, penalty, seed)
    return Potts(alignment, fields, couplings, penalty)


def memory_needed(alignment: Alignment) -> int:
    """Bytes at the peak: the optimiser's vectors, half a gradient and the one-hot indices."""
    n_couplings = alignment.length * (alignment.length - 1) // 2 * alignment.n_letters**2
    return 4 * n_couplings * (lbfgs.N_VECTORS + 1) + 30 * alignment.codes.size
