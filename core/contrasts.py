"""Questions about a function that are one factorised row: effects, epistasis and region means."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge
from gaugewise.core.library import Library
from gaugewise.core.pi import Pi
from gaugewise.core.rows import Region, Rows

type Mutation = str | tuple[str, int | str, str]
"""`A24G`, or (from, position, to) for categories."""
type Background = str | Region | None
"""A sequence, a region to average over, or None for the wild type."""

_SHORT = re.compile(r"(\S)(-?\d+)(\S)$")


@dataclass(frozen=True)
class Questions:
    """Builds the rows for a library, in its numbering."""

    library: Library
    pi: Pi = "uniform"

    def region_means(self, regions: Iterable[Region]) -> Rows:
        """The mean of the function over each region, with letters weighted by pi."""
        _require_some(factors := [self._average(region) for region in regions])
        return Rows.from_factors(self.library.space, factors)

    def interactions(self, mutants: Iterable[Iterable[Mutation]], background: Background) -> Rows:
        """For one mutation its effect, and for several their epistasis, in the background."""
        space, base = self.library.space, self._background(background)
        # Vector 0 of each site is the background's, and the others are changes of letter.
        changes: list[dict[tuple[int, int], int]] = [{} for _ in range(space.length)]
        index = np.zeros((len(asked := list(mutants)), space.length), np.int16)
        for picks, mutations in zip(index, asked, strict=True):
            sites = []
            for mutation in split_mutations(mutations):
                before, position, after = _parse(mutation)
                sites.append(site := space.site(position))
                old = space.code(site, before)
                if (background is None or isinstance(background, str)) and base[site, old] != 1:
                    actual = space.alphabets[site][base[site].argmax()]
                    raise InputError(
                        f"{mutation} starts from {before}, but the background has {actual} there."
                    )
                change = (old, space.code(site, after))
                picks[site] = changes[site].setdefault(change, len(changes[site]) + 1)
            if not sites or len(set(sites)) < len(sites):
                raise InputError(f"{mutations!r} must name some positions, each once.")
        _require_some(asked)
        tables = np.zeros((space.length, 1 + max(map(len, changes)), space.width))
        tables[:, 0] = base
        for table, own in zip(tables, changes, strict=True):
            for (old, new), vector in own.items():
                table[vector, new] += 1
                table[vector, old] -= 1
        return Rows(tables, index)

    def _background(self, background: Background) -> Floats:
        if background is None or isinstance(background, str):
            return Gauge.wild_type(background).on(self.library).pi
        return self._average(background)

    def _average(self, region: Region) -> Floats:
        if not isinstance(region, Mapping):
            raise InputError(f'A region gives letters by position, as {{3: "DE"}}, not {region!r}.')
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


def _require_some(asked: list) -> None:
    if not asked:
        raise InputError("Nothing was asked for.")


def split_mutations(mutations: Iterable[Mutation]) -> list[Mutation]:
    if isinstance(mutations, str):
        return [part for part in re.split(r"[\s:;,/+]+", mutations) if part]
    parts = list(mutations)
    is_one = isinstance(mutations, tuple) and len(parts) == 3
    if is_one and not all(isinstance(part, tuple) or _SHORT.match(str(part)) for part in parts):
        return [mutations]  # type: ignore[list-item]
    return parts


def _parse(mutation: Mutation) -> tuple[str, int | str, str]:
    if not isinstance(mutation, str):
        return mutation
    if match := _SHORT.match(mutation):
        return match[1], match[2], match[3]
    raise InputError(f"Cannot read the mutation {mutation!r}. Write it like A24G.")
