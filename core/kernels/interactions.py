"""Kernels that give each set of sites an independent interaction with a variance of its own."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np
import scipy.linalg

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.kernels.base import (
    Term,
    site_variances,
)
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space


class InteractionKernel(Term):
    """A sum over sets of sites of contrasts[p] on the set and all-ones matrices elsewhere.

    It is linear in `variances`, whose entries each cover one or more of the sets.
    """

    contrasts: Floats
    variances: Floats

    @property
    @abstractmethod
    def order(self) -> int:
        """The most sites in one interaction."""

    @abstractmethod
    def components(self, rows: Rows) -> Floats:
        """(rows, variances): the prior variance of each row for a unit of each variance."""

    @abstractmethod
    def count_words(self, sizes: Ints) -> int:
        """How many words `words` gives for so many letters a site, without listing them."""

    @abstractmethod
    def words(self, letters: Mask) -> Codes:
        """The features of these letters whose sites all take part in one interaction."""

    @abstractmethod
    def _sweep(self, left: Rows, right: Rows, matrix: Floats, contract: bool) -> Floats:
        """Add M K N' to `matrix`, or return the inner product of each component with it."""

    def cross(self, left: Rows, right: Rows) -> Floats:
        matrix = np.zeros((len(left), len(right)))
        self._sweep(left, right, matrix, False)
        return matrix

    def diagonal(self, rows: Rows) -> Floats:
        step = max(1, 2**22 // len(self.variances))
        parts = [self.components(rows[i : i + step]) for i in range(0, len(rows) or 1, step)]
        return np.concatenate([part @ self.variances for part in parts])

    def site_norms(self, rows: Rows) -> Floats:
        return np.maximum(np.abs(rows.sums), np.sqrt(site_variances(rows, self.contrasts)))

    def gradient(self, codes: Codes, weights: Floats, gram: Floats) -> list[Floats]:
        rows = Rows.sequences(self.space, codes)
        return [self._sweep(rows, rows, weights, True)]

    def site_basis(self, site: int, letters: Ints) -> Floats:
        """The constant vector, then vectors in which the site's contrast matrix is diagonal."""
        contrast = self.contrasts[site][np.ix_(letters, letters)]
        differences = scipy.linalg.helmert(len(letters)).T
        eigenvalues, rotation = np.linalg.eigh(differences.T @ contrast @ differences)
        vectors = differences @ rotation
        kept = eigenvalues > 1e-12 * np.abs(contrast).max()
        vectors[:, kept] = contrast @ vectors[:, kept] / eigenvalues[kept]
        return np.column_stack([np.ones(len(letters)), vectors])


def identity_contrasts(space: Space) -> Floats:
    return np.eye(space.width) * space.mask[:, :, None]


def loop_index(rows: Rows) -> Codes:
    """The rows' picks, in the one layout that the loops are compiled for."""
    return np.require(rows.index, np.int16, ["C", "W"])
