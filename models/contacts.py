"""Couplings under the mixture prior, with the Laplace or the exact Potts likelihood.

Contact states and components are summed out, so NUTS samples the couplings alone. The posterior
mean of `contact`, the probability of a contact given the couplings, is the contact probability.
With a protein's 400 couplings a pair, chains stay in the component that they start in, usually the
widest: use these models to check the closed form on small alphabets.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gaugewise.core.arrays import Floats
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.mixture import Mixture, PairStatistics
from gaugewise.core.errors import InputError
from gaugewise.core.limits import count_text, require_memory
from gaugewise.core.space import Space


def laplace_contacts(pairs: PairStatistics, mixture: Mixture, prior: float | Floats) -> pm.Model:
    """The model that the closed form integrates. `prior` is each pair's chance of a contact."""
    q = pairs.marginals.astype(float)
    with pm.Model() as model:
        couplings = _couplings(mixture, prior, len(pairs), q.shape[1])
        offsets = couplings - pairs.modes.astype(float)
        variance = (q * offsets**2).sum(axis=1) - (q * offsets).sum(axis=1) ** 2
        penalty = (offsets**2).sum(axis=1) - (couplings**2).sum(axis=1)
        pm.Potential("laplace", -(pairs.depths * variance + pairs.penalties * penalty).sum() / 2)
    return model


def potts_contacts(
    alignment: Alignment, mixture: Mixture, prior: float | Floats, fields: Floats | None = None
) -> pm.Model:
    """The exact likelihood, by listing every sequence: for a few columns and letters only.

    The fields are fixed, by default at the column profiles. Gaps are missing data: a row is
    normalised over the sequences with its own gaps.
    """
    q, length = alignment.n_letters, alignment.length
    i, j = alignment.pairs
    patterns, pattern_of = np.unique(alignment.codes == q, axis=0, return_inverse=True)
    require_memory(
        64 * len(i) * len(patterns) * q**length,
        f"The exact Potts likelihood over {count_text(q**length)} sequences",
        "Use the Laplace likelihood.",
    )
    fields = alignment.independent_fields if fields is None else fields
    with pm.Model() as model:
        blocks = _couplings(mixture, prior, len(i), q * q).reshape((len(i), q, q))
        padded = pt.zeros((len(i), q + 1, q + 1))[:, :q, :q].set(blocks).ravel()
        site_terms = np.pad(fields, ((0, 0), (0, 1)))

        def energies(codes: np.ndarray) -> pt.TensorVariable:
            cells = (np.arange(len(i)) * (q + 1) + codes[:, i]) * (q + 1) + codes[:, j]
            return site_terms[np.arange(length), codes].sum(axis=1) + padded[cells].sum(axis=1)

        rows, row_of = np.unique(alignment.codes, axis=0, return_inverse=True)
        total = energies(rows) @ np.bincount(row_of, alignment.weights)
        every = Space(alignment.space.alphabets).all_codes()
        for gaps, weight in zip(patterns, np.bincount(pattern_of, alignment.weights), strict=True):
            total -= weight * pt.logsumexp(energies(np.unique(np.where(gaps, q, every), axis=0)))
        pm.Potential("potts", total)
    return model


def _couplings(
    mixture: Mixture, prior: float | Floats, n_pairs: int, size: int
) -> pt.TensorVariable:
    priors = np.broadcast_to(prior, n_pairs)
    if not ((priors > 0) & (priors < 1)).all():
        raise InputError("Prior contact probabilities must lie strictly between 0 and 1.")
    if mixture.means.shape[1] != size:
        raise InputError(f"The mixture has {mixture.means.shape[1]} couplings a pair, not {size}.")
    pm.modelcontext(None).add_coords({"pair": range(n_pairs), "letters": range(size)})
    couplings = pm.Flat("couplings", dims=("pair", "letters"))
    components = pm.Normal.dist(mixture.means, tau=mixture.precisions)
    by_component = pm.logp(components, couplings[:, None, :]).sum(axis=2)
    by_state = pt.logsumexp(by_component[:, None, :] + mixture.weights.log_weights(np.arange(2)), 2)
    joint = by_state + np.log(np.column_stack([1 - priors, priors]))
    pm.Potential("mixture", pt.logsumexp(joint, axis=1).sum())
    pm.Deterministic("contact", pt.sigmoid(joint[:, 1] - joint[:, 0]), dims="pair")
    return couplings
