"""A multiple sequence alignment on the columns of its query, with weights and column profiles."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.errors import InputError
from gaugewise.core.space import PROTEIN, Space
from gaugewise.core.threads import slices, thread_map

type Letters = NDArray[np.uint8]
"""Rows of codes in which the size of the alphabet stands for a gap."""

IDENTITY_PERCENT = 80
"""Rows that agree in this share of the columns split one unit of weight."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """Aligned sequences, the query first. `space.positions` numbers the query's residues."""

    space: Space
    codes: Letters

    def __post_init__(self) -> None:
        codes = np.asarray(self.codes)
        if codes.ndim != 2 or codes.shape[1] != self.length or not len(codes):
            raise InputError(f"An alignment needs rows of {self.length} codes, not {codes.shape}.")
        if len(set(self.space.alphabets)) > 1 or not 2 <= self.n_letters <= 80:
            raise InputError("An alignment needs one alphabet of 2 to 80 letters at every site.")
        if codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() > self.gap:
            raise InputError(f"An alignment's codes are integers from 0 to {self.gap}, the gap.")
        if not all(isinstance(position, int) for position in self.space.positions):
            raise InputError("An alignment's positions must be whole numbers.")
        object.__setattr__(self, "codes", np.ascontiguousarray(codes, np.uint8))

    @property
    def length(self) -> int:
        return self.space.length

    @property
    def n_sequences(self) -> int:
        return len(self.codes)

    @property
    def n_letters(self) -> int:
        return len(self.space.alphabets[0])

    @property
    def gap(self) -> int:
        return self.n_letters

    @property
    def is_protein(self) -> bool:
        return self.space.alphabets[0] == tuple(PROTEIN)

    @property
    def query(self) -> str:
        """The first row, with X where its letter is not known."""
        letters = (*self.space.alphabets[0], "X")
        return "".join(letters[code] for code in self.codes[0])

    @cached_property
    def positions(self) -> Ints:
        return np.array(self.space.positions)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The columns i < j of every pair, in the order that all per-pair arrays follow."""
        i, j = np.triu_indices(self.length, 1)
        return i, j

    @cached_property
    def separations(self) -> Ints:
        i, j = self.pairs
        return np.abs(self.positions[j] - self.positions[i])

    @cached_property
    def weights(self) -> Floats:
        """One over the number of rows, itself included, that each row resembles."""
        needed = -(-IDENTITY_PERCENT * self.length // 100)
        # Whole vectors compare fastest; the padding matches in every row.
        padding = -self.length % 64
        padded = np.pad(self.codes, ((0, 0), (0, padding)))
        counts = thread_map(
            lambda rows: _count_neighbours(padded, rows.start, rows.stop, needed + padding),
            slices(self.n_sequences, max(64, self.n_sequences // 64)),
        )
        return 1 / (1 + np.sum(counts, axis=0))

    @property
    def effective_depth(self) -> float:
        """N_eff, the sum of the weights."""
        return float(self.weights.sum())

    @cached_property
    def counts(self) -> Floats:
        """(length, letters + 1): the weight of each letter in each column, and last of the gap."""
        return np.array([np.bincount(c, self.weights, self.gap + 1) for c in self.codes.T])

    @property
    def gap_fractions(self) -> Floats:
        return self.counts[:, -1] / self.effective_depth

    @property
    def pseudocount_share(self) -> float:
        return 1 / (self.effective_depth + 1)

    @cached_property
    def frequencies(self) -> Floats:
        """Column profiles with pseudocounts. Gaps are missing data; an empty column is uniform."""
        letters = self.counts[:, :-1]
        totals = letters.sum(axis=1, keepdims=True)
        observed = np.full(letters.shape, 1 / self.n_letters)
        np.divide(letters, totals, out=observed, where=totals > 0)
        return observed + self.pseudocount_share * (1 / self.n_letters - observed)

    @property
    def entropies(self) -> Floats:
        return -(self.frequencies * np.log(self.frequencies)).sum(axis=1)

    @property
    def independent_fields(self) -> Floats:
        """v*: the fields that reproduce the column profiles when there are no couplings."""
        logs = np.log(self.frequencies)
        return logs - logs.mean(axis=1, keepdims=True)

    def square(self, values: NDArray[np.floating], diagonal: float = 0.0) -> NDArray[np.floating]:
        """One value per pair, as a symmetric matrix."""
        i, j = self.pairs
        matrix = np.full((self.length, self.length), diagonal, values.dtype)
        matrix[i, j] = matrix[j, i] = values
        return matrix

    @property
    def description(self) -> str:
        return (
            f"{self.n_sequences:,} sequences of length {self.length}, effective depth "
            f"{self.effective_depth:,.1f}"
        )

    def __repr__(self) -> str:
        return f"Alignment({self.n_sequences:,} sequences, length {self.length})"


@numba.njit(nogil=True, cache=True)
def _count_neighbours(codes: Letters, start: int, stop: int, needed: int) -> Ints:
    """Neighbour counts from comparing rows `start` to `stop` with the rows before each."""
    counts = np.zeros(len(codes), np.int64)
    allowed = codes.shape[1] - needed
    for other in range(stop):
        theirs = codes[other]
        for row in range(max(start, other + 1), stop):
            ours = codes[row]
            differences = 0
            for block in range(0, codes.shape[1], 64):
                in_block = np.uint8(0)
                for column in range(64):
                    at = np.uint64(block + column)
                    in_block = np.uint8(in_block + (ours[at] != theirs[at]))
                differences += int(in_block)
                if differences > allowed:
                    break
            if differences <= allowed:
                counts[row] += 1
                counts[other] += 1
    return counts
