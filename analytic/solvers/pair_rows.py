"""Factorised rows in the terms of the near-reference expansion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gaugewise.analytic.solvers import pair_loops
from gaugewise.analytic.solvers.mutants import Mutants
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.limits import require_memory
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices

_CHUNK = 2**21


@dataclass(frozen=True, eq=False)
class Terms:
    """Some rows' loadings on the shared terms, and on blocks as a sparse matrix over slots."""

    shared: Floats
    starts: Ints
    slots: Ints
    rests: Floats


class RowReader:
    """Reads factorised rows against the expansion.

    A *slot* is a block with one of the rows' vectors at each of its two sites. What a block says
    about a slot is worked out once, for all the rows that share it.
    """

    def __init__(
        self, mutants: Mutants, rho: Floats, rest: Floats, variance: float, rows: Rows
    ) -> None:
        self._mutants, self._variance = mutants, variance
        along = np.einsum("pkc,pc->pk", rows.tables, rho)
        size = np.einsum("pkc,pc->pk", np.abs(rows.tables), np.abs(rho))
        along[np.abs(along) < 4e-16 * size] = 0
        unmutated = np.ones(len(along), bool)
        unmutated[mutants.sites] = False
        self._common = rows.product(np.where(unmutated[:, None], along, 1.0))
        # Number each site's vectors afresh, leaving out those that no row uses.
        used = rows.used[mutants.sites]
        kept = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
        renumbered = (np.cumsum(used, axis=1) - 1).astype(np.int16)
        everywhere = np.arange(len(mutants.sites))
        self._index = np.ascontiguousarray(renumbered[everywhere, rows.index[:, mutants.sites]])
        self._along = along[mutants.sites[:, None], kept]
        self._tables = rows.tables[mutants.sites[:, None], kept]
        self._tables[everywhere, :, mutants.reference[mutants.sites]] = 0
        self._against = self._tables @ rest[mutants.sites]
        self._vectors = kept.shape[1]
        require_memory(
            9 * len(mutants.groups) * self._vectors**2,
            f"Reading {len(rows):,} coefficients jointly",
            "Ask for fewer at a time.",
        )
        marks = np.zeros((len(mutants.groups), self._vectors**2), bool)
        self._active = self._tables.any(axis=2)
        counts = pair_loops.mark_slots(
            self._index, self._along, self._active, mutants.block_of, marks
        )
        self._keys = np.flatnonzero(marks)
        self._block_of_slot = self._keys // self._vectors**2
        self._slot_of = (np.cumsum(marks) - 1).reshape(marks.shape)
        self._bounds = np.r_[0, np.cumsum(marks.sum(axis=1))]
        self._counts, self.n_slots = counts, len(self._keys)
        self.chunks = slices(len(rows), _CHUNK // max(mutants.n_shared, int(counts.max(initial=1))))

    def blocks(self) -> list[tuple[int, slice]]:
        """The blocks that the rows touch, with their slots."""
        touched = np.flatnonzero(np.diff(self._bounds)).tolist()
        return [(block, slice(self._bounds[block], self._bounds[block + 1])) for block in touched]

    def block_covariance(self, block: int, slots: slice) -> Floats:
        """(slots, the block's rows): the prior covariance through the block's own term."""
        mutants = self._mutants
        group = mutants.groups[block]
        first, second = np.divmod(self._keys[slots] % self._vectors**2, self._vectors)
        a, b = mutants.letters[:, group.rows]
        left = self._variance * self._against[group.first][:, a]
        return left[first] * self._against[group.second][:, b][second]

    def terms(self, chunk: slice) -> Terms:
        starts = np.r_[0, np.cumsum(self._counts[chunk])]
        shared, slots, rests = pair_loops.expand_rows(
            self._index[chunk],
            self._common[chunk],
            self._along,
            self._active,
            self._tables,
            self._mutants.block_of,
            self._slot_of,
            starts,
        )
        return Terms(shared, starts, slots, rests)

    def net_loadings(self, terms: Terms, gains: Floats) -> Floats:
        """The loadings on the shared terms that remain once the blocks have seen the data."""
        net, pairs = terms.shared.copy(), self._mutants.pairs
        entries = (terms.starts, terms.slots, terms.rests)
        pair_loops.subtract_gains(net, *entries, gains, self._block_of_slot, pairs)
        return net
