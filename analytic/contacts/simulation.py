"""Alignments sampled from a known Potts model, for trials and tests."""

import numpy as np

from gaugewise.analytic.contacts.divergence import gibbs_sweep
from gaugewise.core.arrays import Floats
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.structures import CONTACT_DISTANCE, Structure
from gaugewise.core.space import Space


def sample_potts(
    space: Space, fields: Floats, couplings: Floats, n_sequences: int, seed: int = 0
) -> Alignment:
    """Independent rows, each the end of its own chain of 40 Gibbs sweeps."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(space.width, size=(space.length, n_sequences), dtype=np.uint8)
    for _ in range(40):
        gibbs_sweep(fields.astype(np.float32), couplings.astype(np.float32), columns, rng)
    return Alignment(space, columns.T)


def simulate_family(
    length: int = 50, n_sequences: int = 1000, alphabet: str = "protein", seed: int = 0
) -> tuple[Alignment, Structure]:
    """A compact random chain, and sequences in which only its contacts are coupled."""
    rng = np.random.default_rng(seed)
    space = Space.of(alphabet, length)
    structure = Structure("A", _compact_chain(length, rng), 1.0)
    contacts = structure.distances < CONTACT_DISTANCE
    couplings = np.zeros((len(contacts), space.width, space.width))
    couplings[contacts] = rng.normal(0, 0.3, couplings[contacts].shape)
    fields = rng.normal(0, 1, (length, space.width))
    return sample_potts(space, fields, couplings, n_sequences, seed), structure


def _compact_chain(length: int, rng: np.random.Generator) -> Floats:
    """Each step prefers to go straight on, to stay near the centre and to avoid the chain."""
    points = np.zeros((length, 3))
    heading = np.zeros(3)
    for k in range(1, length):
        steps = rng.normal(size=(100, 3))
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        trials = points[k - 1] + 4.5 * steps
        nearest = np.linalg.norm(trials[:, None] - points[: max(k - 1, 1)], axis=2).min(axis=1)
        outside = np.maximum(np.linalg.norm(trials, axis=1) - 3.2 * length ** (1 / 3), 0)
        best = np.argmin(3 * np.maximum(6 - nearest, 0) + outside - steps @ heading)
        points[k], heading = trials[best], steps[best]
    return points
