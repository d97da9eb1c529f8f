"""Dividing a table: into folds that keep repeats together, and into blocks of similar sequences."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from gaugewise.core.arrays import Codes, Ints
from gaugewise.core.measurements import Measurements
from gaugewise.core.recognition import consensus

MOST_HELD_OUT = 20_000


def shuffled_ranks(data: Measurements, seed: int) -> Ints:
    """A random rank for each row's sequence, which does not depend on the order of the rows."""
    return np.random.default_rng(seed).permutation(len(data.distinct))[data.group]


def similar_blocks(codes: Codes, width: int, size: int) -> Ints:
    """A block for each sequence: blocks are equal, at most `size` large, and hold close relatives.

    The sequences are cut in two along their first principal component, again and again.
    """
    block = np.zeros(len(codes), np.int64)
    if len(codes) <= size:
        return block
    rows, sites = np.nonzero(codes != consensus(codes))
    one_hot = scipy.sparse.csr_array(
        (np.ones(len(rows), np.float32), (rows, sites * width + codes[rows, sites])),
        shape=(len(codes), codes.shape[1] * width),
    )
    rng = np.random.default_rng(0)
    pending = [(np.arange(len(codes)), 0, -(-len(codes) // size))]
    while pending:
        members, first, count = pending.pop()
        if count == 1:
            block[members] = first
            continue
        matrix, scores = one_hot[members], rng.standard_normal(len(members), np.float32)
        for _ in range(12):
            scores = matrix @ (matrix.T @ (scores - scores.mean()))
            scores /= np.abs(scores).max() or 1
        members = members[np.argsort(scores, kind="stable")]
        half = count // 2
        cut = len(members) * half // count
        pending += [(members[:cut], first, half), (members[cut:], first + half, count - half)]
    return block
