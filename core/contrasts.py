"""Questions about a function that are one factorised row: effects, epistasis and region means."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge, Pi
from gaugewise.core.library import Library
from gaugewise.core.rows import Region, Rows

type Mutation = str | tuple[str, int | str, str]
"""`A24G`, or (from, position, to) for categories."""
type Background = str | Region | None
"""A sequence, a region to average over, or None for the wild type."""


@dataclass(frozen=True)
class Questions:
    """Builds the rows for a library, in its numbering."""

    library: Library
    pi: Pi = "uniform"

    def region_means(self, regions: Iterable[Region]) -> Rows:
        """The mean of the function over each region, with letters weighted by pi."""
        return self._rows([self._average(region) for region in regions])

    def interactions(self, mutants: Iterable[Iterable[Mutation]], background: Background) -> Rows:
        """For one mutation its effect, and for several their epistasis, in the background."""
        space, base = self.library.space, self._background(background)
        stack = []
        for mutations in mutants:
            factors, sites = base.copy(), []
            for mutation in split_mutations(mutations):
                before, position, after = _parse(mutation)
                sites.append(site := space.site(position))
                old = space.code(site, before)
                if (background is None or isinstance(background, str)) and base[site, old] != 1:
                    actual = space.alphabets[site][base[site].argmax()]
                    raise InputError(
                        f"{mutation} starts from {before}, but the background has {actual} there."
                    )
                factors[site] = 0
                factors[site, space.code(site, after)] += 1
                factors[site, old] -= 1
            if not sites or len(set(sites)) < len(sites):
                raise InputError(f"{mutations!r} must name some positions, each once.")
            stack.append(factors)
        return self._rows(stack)

    def _background(self, background: Background) -> Floats:
        if background is None or isinstance(background, str):
            return Gauge.wild_type(background).on(self.library).pi
        return self._average(background)

    def _average(self, region: Region) -> Floats:
        space = self.library.space
        factors = Gauge.hierarchical(self.pi).on(self.library).pi.copy()
        for position, letters in region.items():
            site = space.site(position)
            if isinstance(letters, str) and letters in space.alphabets[site]:
                letters = [letters]
            allowed = np.isin(np.arange(space.width), [space.code(site, c) for c in letters])
            if not allowed.any():
                raise InputError(f"The region allows no letter at position {position}.")
            uniform = self.pi == "uniform" or allowed.sum() == 1
            factors[site] = allowed if uniform else allowed * factors[site]
            if not factors[site].any():
                raise InputError(f"pi is 0 for all the region's letters at position {position}.")
        return factors / factors.sum(axis=1, keepdims=True)

    def _rows(self, stack: list[Floats]) -> Rows:
        if not stack:
            raise InputError("Nothing was asked for.")
        return Rows.from_factors(self.library.space, np.array(stack))


def split_mutations(mutations: Iterable[Mutation]) -> list[Mutation]:
    if isinstance(mutations, str):
        return [part for part in re.split(r"[\s:;,/+]+", mutations) if part]
    return list(mutations)


def _parse(mutation: Mutation) -> tuple[str, int | str, str]:
    if not isinstance(mutation, str):
        return mutation
    if match := re.fullmatch(r"(\S)(-?\d+)(\S)", mutation):
        return match[1], match[2], match[3]
    raise InputError(f"Cannot read the mutation {mutation!r}. Write it like A24G.")
