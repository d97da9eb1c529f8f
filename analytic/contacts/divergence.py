"""Potts couplings by contrastive divergence, with the fields held at the column profiles."""

import numba
import numpy as np

from gaugewise.analytic.contacts.onehot import Singles, pair_index
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.contacts.alignment import Alignment, Letters
from gaugewise.core.errors import ConvergenceError
from gaugewise.core.threads import slices, thread_map

BATCH = 256
BATCH_SHARE = 0.2
"""A deep alignment draws this share of its effective depth, or noise would swamp its gradient."""
STEPS = 300
MAX_DISAGREEMENT = 0.5
"""The relative distance allowed between the averages over the last two quarters of the run."""


def contrastive_divergence(
    alignment: Alignment, penalty: float, seed: int = 0, steps: int = STEPS
) -> tuple[Singles, Singles]:
    """Stochastic gradient ascent with one Gibbs sweep a step, averaged over the last half.

    The gradient contrasts a batch with its own sweep, so the noise of the batch cancels. The
    step is the same for all the letters of a pair, which keeps each block's sum at zero.
    """
    rng = np.random.default_rng(seed)
    q, length, depth = alignment.n_letters, alignment.length, alignment.effective_depth
    fields = alignment.independent_fields.astype(np.float32)
    i, j = alignment.pairs
    # One over a bound on the curvature, in which all the pairs of a site pull on its letters.
    spread = (alignment.frequencies * (1 - alignment.frequencies)).max(axis=1)
    pull = depth * np.sqrt(length) * np.sqrt(spread[i] * spread[j])
    rates = 1 / (pull + 10 * penalty)
    couplings = np.zeros((len(i), q, q), np.float32)
    quarters = np.zeros((2, *couplings.shape), np.float32)
    batch = max(BATCH, int(BATCH_SHARE * depth))
    for step in range(steps):
        rows = rng.choice(alignment.n_sequences, batch, p=alignment.weights / depth)
        data = np.ascontiguousarray(alignment.codes[rows].T)
        sample = data.copy()
        gibbs_sweep(fields, couplings, sample, rng)
        _ascend(couplings, data, sample, rates, depth / batch, penalty)
        if step >= steps // 2:
            quarters[4 * step // steps - 2] += couplings
    total = quarters.sum(axis=0)
    disagreement = 2 * np.linalg.norm(quarters[0] - quarters[1]) / (np.linalg.norm(total) or 1)
    if not disagreement < MAX_DISAGREEMENT:
        raise ConvergenceError(
            f"Contrastive divergence did not settle in {steps} steps: its last two quarters "
            f"differ by {disagreement:.0%}. Use pseudo-likelihood."
        )
    return fields, total / np.float32(steps - steps // 2)


def gibbs_sweep(
    fields: Singles, couplings: Singles, columns: Letters, rng: np.random.Generator
) -> None:
    """Redraw every residue of `columns`, (length, rows), in a random order. Gaps stay gaps."""
    order, uniforms = rng.permutation(len(columns)), rng.random(columns.shape)
    thread_map(
        lambda rows: _sweep(fields, couplings, columns, order, uniforms, rows.start, rows.stop),
        slices(columns.shape[1], BATCH // 2),
    )


@numba.njit(nogil=True, cache=True, fastmath=True)
def _sweep(
    fields: Singles,
    couplings: Singles,
    columns: Letters,
    order: Ints,
    uniforms: Floats,
    start: int,
    stop: int,
) -> None:
    length, q = fields.shape
    # Letters are padded to whole vectors, and the row of the gap stays zero.
    width = -(-q // 32) * 32
    table = np.zeros((q + 1, width), np.float32)
    logits = np.zeros((stop - start, width), np.float32)
    for i in order:
        for row in range(stop - start):
            for a in range(q):
                logits[row, a] = fields[i, a]
        for j in range(length):
            if j == i:
                continue
            pair = pair_index(min(i, j), max(i, j), length)
            for b in range(q):
                for a in range(q):
                    table[b, a] = couplings[pair, a, b] if i < j else couplings[pair, b, a]
            for row in range(stop - start):
                b = columns[j, start + row]
                for a in range(width):
                    logits[row, a] += table[b, a]
        for row in range(stop - start):
            if columns[i, start + row] < q:
                columns[i, start + row] = _draw(logits[row, :q], uniforms[i, start + row])


@numba.njit(nogil=True, cache=True, fastmath=True)
def _draw(logits: Singles, uniform: float) -> int:
    top, total = logits.max(), np.float32(0)
    for a in range(len(logits)):
        total += np.exp(logits[a] - top)
        logits[a] = total
    letter = 0
    for a in range(len(logits) - 1):
        letter += logits[a] <= uniform * total
    return letter


@numba.njit(nogil=True, cache=True, fastmath=True)
def _ascend(
    couplings: Singles, data: Letters, sample: Letters, rates: Floats, weight: float, penalty: float
) -> None:
    length, q = len(data), couplings.shape[1]
    for i in range(length):
        for j in range(i + 1, length):
            pair = pair_index(i, j, length)
            block = couplings[pair].reshape(q * q)
            decay, gain = np.float32(1 - rates[pair] * penalty), np.float32(rates[pair] * weight)
            for d in range(q * q):
                block[d] *= decay
            for row in range(data.shape[1]):
                if data[i, row] < q and data[j, row] < q:
                    block[data[i, row] * q + data[j, row]] += gain
                    block[sample[i, row] * q + sample[j, row]] -= gain
