"""Potts couplings by contrastive divergence."""

from collections.abc import Iterator
from itertools import islice

import numba
import numpy as np

from gaugewise.analytic.contacts.objective import PenalisedLoss
from gaugewise.analytic.contacts.onehot import Singles, pair_index
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.contacts.alignment import Alignment, Letters
from gaugewise.core.errors import ConvergenceError
from gaugewise.core.threads import slices, thread_map

BATCH = 256
BATCH_SHARE = 0.2
"""A deep alignment draws this share of its effective depth, or noise would swamp its gradient."""
MOMENTUM = 0.9
WARM_UP = 40
FIRST_ROUND = 80
MAX_STEPS = 3000
TOLERANCE = 0.4
"""The relative distance allowed between two averages of the couplings. Their mean errs by half."""


def contrastive_divergence(
    alignment: Alignment, penalty: float, seed: int = 0
) -> tuple[Singles, Singles]:
    """The fields and couplings, averaged over a run that doubles until its two halves agree."""
    loss = PenalisedLoss(alignment, penalty)
    points = islice(_descend(loss, np.random.default_rng(seed)), WARM_UP, None)

    def average(count: int) -> Singles:
        total = np.zeros(loss.size, np.float32)
        for point in islice(points, count):
            total += point
        return np.divide(total, count, out=total)

    mean, steps, disagreement = average(FIRST_ROUND), FIRST_ROUND, np.inf
    while 2 * steps <= MAX_STEPS:
        change = average(steps) - mean
        mean, steps = mean + change / 2, 2 * steps
        moved, size = (float(np.linalg.norm(loss.split(x)[1])) for x in (change, mean))
        if (disagreement := moved / (size or 1)) < TOLERANCE:
            fields, couplings = loss.parameters(mean)
            # Only the penalty sees a block's mean, so it is slow to settle at its optimum, 0.
            return fields, couplings - couplings.mean(axis=(1, 2), keepdims=True)
    raise ConvergenceError(
        f"Contrastive divergence did not settle: the halves of a run of {steps:,} steps differ by "
        f"{disagreement:.0%}. Use pseudo-likelihood."
    )


def _descend(loss: PenalisedLoss, rng: np.random.Generator) -> Iterator[Singles]:
    """Stochastic gradient steps with momentum, each from one Gibbs sweep of a batch.

    The gradient contrasts the batch with its own sweep, so most of the batch's noise cancels.
    """
    alignment, depth = loss.alignment, loss.alignment.effective_depth
    batch = max(BATCH, int(BATCH_SHARE * depth))
    x, rates = loss.start(), loss.inverse_curvature()
    rates /= _stiffness(loss, rng)
    gradient, velocity = np.empty_like(x), np.zeros_like(x)
    while True:
        rows = rng.choice(alignment.n_sequences, batch, p=alignment.weights / depth)
        data = np.ascontiguousarray(alignment.codes[rows].T)
        sample, (fields, couplings) = data.copy(), loss.parameters(x)
        gibbs_sweep(fields, couplings, sample, rng)
        _contrast(data, sample, 2 * depth / batch, *loss.split(gradient))
        loss.add_penalties(fields, couplings, gradient)
        _step(x, velocity, gradient, rates, MOMENTUM)
        yield x


def _stiffness(loss: PenalisedLoss, rng: np.random.Generator) -> float:
    """Roughly the preconditioned Hessian's top eigenvalue, which bounds a stable step.

    Related sequences vary at many sites together, so it follows the letters' correlation matrix.
    """
    alignment, means = loss.alignment, loss.means
    shares = alignment.weights / alignment.effective_depth
    scale = (means * (1 - means) + 4 * loss.penalty / alignment.effective_depth) ** -0.5
    cells = alignment.codes + (alignment.n_letters + 1) * np.arange(alignment.length)
    vector, top = rng.normal(size=means.shape), 1.0
    for _ in range(15):
        table = np.pad(vector * scale, ((0, 0), (0, 1)))
        scores = table.ravel()[cells].sum(axis=1)
        scores = np.repeat(shares * (scores - shares @ scores), alignment.length)
        vector = scale * np.bincount(cells.ravel(), scores, table.size).reshape(table.shape)[:, :-1]
        top = float(np.linalg.norm(vector))
        vector /= top or 1
    return max(top, 8.0)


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
def _contrast(
    data: Letters, sample: Letters, weight: float, by_fields: Singles, by_couplings: Singles
) -> None:
    """Fill in the sample's counts of letters and of pairs, less the data's, times `weight`."""
    length, q = by_fields.shape
    counts = np.zeros((q + 1, q + 1), np.int32)
    by_fields[:] = 0
    for i in range(length):
        for row in range(data.shape[1]):
            if data[i, row] < q:
                by_fields[i, sample[i, row]] += weight
                by_fields[i, data[i, row]] -= weight
        for j in range(i + 1, length):
            counts[:] = 0
            for row in range(data.shape[1]):
                counts[np.uint8(sample[i, row]), np.uint8(sample[j, row])] += 1
                counts[np.uint8(data[i, row]), np.uint8(data[j, row])] -= 1
            block = by_couplings[pair_index(i, j, length)]
            for a in range(q):
                for b in range(q):
                    block[a, b] = np.float32(weight) * np.float32(counts[a, b])


@numba.njit(nogil=True, cache=True, fastmath=True)
def _step(
    x: Singles, velocity: Singles, gradient: Singles, rates: Singles, momentum: float
) -> None:
    for k in range(len(x)):
        velocity[k] = np.float32(momentum) * velocity[k] - rates[k] * gradient[k]
        x[k] += velocity[k]
