"""A library of single and double mutants, grouped by the sites that they change."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Codes, Ints
from gaugewise.core.limits import thread_count
from gaugewise.core.recognition import consensus


@dataclass(frozen=True, eq=False)
class Group:
    """The rows that change one pair of sites, or those with one mutation or none."""

    rows: slice
    first: int
    second: int
    """Indices into `Mutants.sites`. Without a second mutation this is any other site."""
    is_block: bool
    shared: Ints
    """The shared terms that the rows load on: the constant, then each site's letters."""


@dataclass(frozen=True, eq=False)
class Mutants:
    reference: Codes
    sites: Ints
    """The sites that some row changes."""
    order: Ints
    """The rows, sorted into groups."""
    rank: Ints
    letters: Ints
    """(2, rows), in sorted order: each row's letters at its group's two sites."""
    groups: list[Group]
    pairs: Ints
    """(groups, 2): each group's two sites."""
    block_of: Ints
    """The group of each pair of sites, or -1."""
    width: int

    @classmethod
    def of(cls, codes: Codes, width: int) -> Mutants | None:
        """The grouping around the consensus, or None if some row has over two mutations."""
        sample = codes[:: max(1, len(codes) // 5000)]
        reference = consensus(sample).astype(np.int16)
        if (sample != reference).sum(axis=1).max() > 2:
            return None
        changed = codes != reference
        counts, sites = changed.sum(axis=1), np.flatnonzero(changed.any(axis=0))
        if counts.max() > 2 or len(sites) < 2:
            return None
        changed = changed[:, sites]
        first = changed.argmax(axis=1)
        last = len(sites) - 1 - changed[:, ::-1].argmax(axis=1)
        # A row with fewer mutations borrows a second site, where its letter is the reference's.
        second = np.where(counts == 2, last, (first + 1) % len(sites))
        keys = ((counts == 2) * len(sites) + first) * len(sites) + second
        order = np.argsort(keys, kind="stable")
        first, second = first[order], second[order]
        starts = np.r_[0, np.flatnonzero(np.diff(keys[order])) + 1, len(codes)].tolist()
        groups, block_of = [], np.full((len(sites), len(sites)), -1)
        letters = 1 + np.arange(width)
        for index, start in enumerate(starts[:-1]):
            p, q, is_block = int(first[start]), int(second[start]), counts[order[start]] == 2
            shared = np.concatenate([[0], p * width + letters, q * width + letters])
            groups.append(Group(slice(start, starts[index + 1]), p, q, bool(is_block), shared))
            if is_block:
                block_of[p, q] = index
        return cls(
            reference,
            sites,
            order,
            np.argsort(order),
            np.array([codes[order, sites[first]], codes[order, sites[second]]], np.int64),
            groups,
            np.array([(group.first, group.second) for group in groups]),
            block_of,
            width,
        )

    @property
    def n_shared(self) -> int:
        return 1 + len(self.sites) * self.width

    @property
    def offsets(self) -> range:
        """Where each site's letters start among the shared terms."""
        return range(1, self.n_shared, self.width)

    @property
    def bytes_needed(self) -> int:
        blocks = sum(size**2 for size in self._sizes)
        shared = (5 + thread_count()) * self.n_shared**2
        return 8 * (blocks + shared + len(self.order) * (2 * self.width + 8))

    @property
    def flops(self) -> float:
        """A rough cost of one evidence gradient, with Python's overhead for each group."""
        return 2.0 * sum(size**3 + 2e6 for size in self._sizes) + 3.0 * self.n_shared**3

    @property
    def _sizes(self) -> list[int]:
        return [group.rows.stop - group.rows.start for group in self.groups]
