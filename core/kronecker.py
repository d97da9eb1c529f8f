"""Kronecker products, applied without forming them."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from gaugewise.core.arrays import Floats


class Kronecker:
    """A Kronecker product of matrices, applied to a flat vector one factor at a time."""

    def __init__(self, factors: Sequence[Floats], dtype: type = np.float64) -> None:
        self.factors: list[Floats] = [
            np.ascontiguousarray(f.T, dtype) for f in merge_factors(factors)
        ]

    def __call__(self, vector: Floats) -> Floats:
        # Each product moves the first axis to the end, so that it is one plain GEMM.
        for transposed in self.factors:
            vector = vector.reshape(len(transposed), -1).T @ transposed
        return vector.ravel()


def merge_factors(factors: Sequence[Floats], largest: int = 20) -> list[Floats]:
    """Multiply neighbouring factors out while they stay small, since tiny GEMMs run slowly."""
    merged: list[np.ndarray] = [np.ones((1, 1))]
    for factor in factors:
        if merged[-1].size == 1 or factor.size == 1 or merged[-1].size * factor.size <= largest**2:
            merged[-1] = np.kron(merged[-1], factor)
        else:
            merged.append(factor)
    return merged


def outer_product(vectors: Sequence[Floats]) -> Floats:
    """The Kronecker product of vectors."""
    scalar = math.prod(float(vector[0]) for vector in vectors if len(vector) == 1)
    return reduce(np.kron, [vector for vector in vectors if len(vector) > 1], np.array([scalar]))
