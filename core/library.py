"""What a gauge needs to know about a library: its letters, their frequencies and its wild type."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.space import GAP, STOP, Space


@dataclass(frozen=True, eq=False)
class Library:
    """The part of a space that an experiment covers. The arrays are (length, width)."""

    space: Space
    listed: Mask
    """The letters that get weights."""
    counts: Floats
    """How many distinct sequences have each letter."""
    wild_type: Codes | None = None

    @classmethod
    def complete(cls, space: Space) -> Library:
        """Every letter of the space, equally often."""
        return cls(space, space.mask, space.mask.astype(float))

    @cached_property
    def averaged(self) -> Mask:
        """The letters that gauges average over: those listed, less stops and deletions."""
        sense = self.listed.copy()
        for site, alphabet in enumerate(self.space.alphabets):
            # Among signs such as + and -, these two are letters like any other.
            for mark in {STOP, GAP} & set(alphabet) if len(alphabet) > 4 else ():
                sense[site, alphabet.index(mark)] &= sense[site].sum() == 1
        return sense

    @property
    def uniform(self) -> Floats:
        return self.averaged / self.averaged.sum(axis=1, keepdims=True)

    @property
    def frequencies(self) -> Floats:
        counts = self.counts * self.averaged
        totals = counts.sum(axis=1, keepdims=True)
        return np.divide(counts, totals, out=self.uniform, where=totals > 0)

    @property
    def is_balanced(self) -> bool:
        """Whether no letter is over three times as common, or as rare, as in a uniform library."""
        ratio = self.frequencies[self.averaged] / self.uniform[self.averaged]
        return bool(ratio.min() > 1 / 3 and ratio.max() < 3)
