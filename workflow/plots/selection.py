"""The weights that figures show, worked out once and in time that stays bounded for large fits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from gaugewise.core.arrays import Codes, Floats, Ints
from gaugewise.core.errors import InputError
from gaugewise.core.features import Features
from gaugewise.core.gauges import Gauge
from gaugewise.core.posterior import Posterior
from gaugewise.core.rows import Rows
from gaugewise.core.space import Position, has_conditions
from gaugewise.plots.style import shortened

MOST_PAIRED_SITES = 60
_PAIR_WORK = 4e9
"""Pair weights times sequences times sites: a few seconds of a dense solver's time."""
_PAIR_MEANS = (30_000, 200_000)
_PAIR_SDS = 1500


@dataclass(frozen=True, eq=False)
class PairWeights:
    """The means of pairwise weights: all of them, or a sample that `note` describes."""

    sites: Ints
    words: Codes
    pair: Ints
    """For each word, the index of its pair among the combinations of `sites`."""
    means: Floats
    note: str


class Selection:
    """A fit's weights in one gauge. Figures take it in place of a fit, to share the work."""

    def __init__(
        self,
        fit: Posterior,
        gauge: Gauge | str | None = None,
        condition: str | None = None,
        positions: Iterable[Position] | None = None,
    ) -> None:
        if not isinstance(fit, Posterior):
            raise InputError(f"This figure takes a fit, not a {type(fit).__name__}.")
        self.fit, self.space, self.condition = fit, fit.space, condition
        self.gauge = fit.features(gauge, 0)[0]
        self._tables, self.listed = self.gauge.tables.copy(), self.gauge.listed.copy()
        if condition is not None:
            if not has_conditions(self.space):
                raise InputError("This fit has no conditions to choose from.")
            code = self.space.code(self.space.length - 1, condition)
            self._tables[-1, 0], self.listed[-1] = np.arange(self.space.width) == code, False
        self.shown = np.arange(self.space.length)
        if positions is not None:
            self.shown = np.unique([self.space.site(position) for position in positions])
            self.listed[~np.isin(np.arange(self.space.length), self.shown)] = False
        if not self.listed.any():
            raise InputError("There are no weights to show: none of these positions varies.")

    @classmethod
    def of(
        cls,
        fit: Posterior | Selection,
        gauge: Gauge | str | None,
        condition: str | None,
        positions: Iterable[Position] | None,
    ) -> Selection:
        return fit if isinstance(fit, Selection) else cls(fit, gauge, condition, positions)

    @property
    def note(self) -> str:
        """The gauge, and any reason not to take the intervals at face value."""
        parts = [shortened(part, 36) for part in self.gauge.description.split(", ")]
        within = "" if self.condition is None else f" Condition: {self.condition}."
        return f"Gauge: {', '.join(parts)}.{within} {caveat(self.fit)}".strip()

    def rows(self, words: Codes) -> Rows:
        return Rows(self._tables, words)

    def table(self, words: Codes) -> pd.DataFrame:
        features, table = Features(self.space, words), self.fit.summary(self.rows(words))
        return table.assign(feature=features.labels, order=features.orders)

    @cached_property
    def single_words(self) -> Codes:
        return Features.up_to(self.space, self.listed, 1).words[1:]

    @cached_property
    def singles(self) -> pd.DataFrame:
        """The weights of order 1, by site and then by letter."""
        return self.table(self.single_words)

    def by_site(self, column: str) -> Floats:
        """A column of `singles` as (length, width), with NaN where there is no weight."""
        values = np.full(self.listed.shape, np.nan)
        values[self.listed] = self.singles[column]
        return values

    def pair_words(self, first: int, second: int, which: Ints | None = None) -> Codes:
        """The words of two sites, with the first's letter varying slowest; or some of them."""
        a, b = np.flatnonzero(self.listed[first]), np.flatnonzero(self.listed[second])
        which = np.arange(len(a) * len(b)) if which is None else which
        words = np.zeros((len(which), self.space.length), np.int16)
        words[:, first], words[:, second] = a[which // len(b)] + 1, b[which % len(b)] + 1
        return words

    @cached_property
    def pairs(self) -> PairWeights | None:
        """None if the model has no pairwise weights."""
        sites, notes = np.flatnonzero(self.listed.any(axis=1)), []
        sites = sites[(self.fit.data.library.listed | self.listed)[sites].sum(axis=1) > 1]
        if len(sites) < 2:
            return None
        if len(sites) > MOST_PAIRED_SITES:
            size = np.nanmean(self.by_site("mean")[sites] ** 2, axis=1)
            if has_conditions(self.space):
                size[sites == self.space.length - 1] = np.inf
            notes.append(f"the {MOST_PAIRED_SITES} strongest of {len(sites):,} sites")
            sites = np.sort(sites[np.argsort(-size)[:MOST_PAIRED_SITES]])
        pairs, letters = list(combinations(sites.tolist(), 2)), self.listed.sum(axis=1)
        counts = np.array([letters[a] * letters[b] for a, b in pairs])
        budget = np.clip(_PAIR_WORK / self.fit.data.distinct.size, *_PAIR_MEANS)
        if counts.sum() > budget:
            notes.append(f"up to {int(budget // len(pairs)):,} random letter pairs for each")
        each = counts if counts.sum() <= budget else np.minimum(counts, int(budget // len(pairs)))
        rng = np.random.default_rng(0)
        words = np.concatenate(
            [
                self.pair_words(a, b, rng.choice(count, n, replace=False))
                for (a, b), count, n in zip(pairs, counts, each, strict=True)
            ]
        )
        if self.fit.prior.kernel.vanishes_on(self.rows(words)).all():
            return None
        note = f"To save time, pairs of sites are limited to {', and '.join(notes)}." * bool(notes)
        pair = np.repeat(np.arange(len(pairs)), each)
        return PairWeights(sites, words, pair, self.fit.means(self.rows(words)), note)

    def pair_sizes(self) -> tuple[Floats, Floats]:
        """For each pair of sites, the root mean square of its weights' means, and of their sds."""
        pairs = self.pairs
        assert pairs is not None
        # Words are in random order within a pair, so its first few are a fair sample.
        place = np.arange(len(pairs.pair)) - np.searchsorted(pairs.pair, pairs.pair)
        few = place < max(2, _PAIR_SDS // (pairs.pair[-1] + 1))
        sds = self.fit.summary(self.rows(pairs.words[few]))["sd"].to_numpy()
        return _rms(pairs.pair, pairs.means), _rms(pairs.pair[few], sds)

    def strongest(self, order: int, top: int) -> pd.DataFrame:
        """The weights of order 1 or 2 that are largest, and how many `sequences` have each."""
        if order == 1:
            best = largest(self.singles["mean"].to_numpy(), top)
            words, table = self.single_words[best], self.singles.iloc[best]
        elif self.pairs is None:
            words, table = self.single_words[:0], self.singles.iloc[:0]
        else:
            table = self.table(words := self.pairs.words[largest(self.pairs.means, top)])
        codes = self.fit.data.distinct
        counts = [(codes[:, word > 0] == word[word > 0] - 1).all(axis=1).sum() for word in words]
        return table.assign(sequences=np.array(counts, int))


def largest(values: Floats, top: int) -> Ints:
    if top < 1:
        raise InputError(f"The number of weights to show must be at least 1, not {top}.")
    return np.argsort(-np.abs(values), kind="stable")[:top]


def caveat(fit: Posterior) -> str:
    if getattr(fit, "problems", ()):
        return "THE CHAINS HAVE NOT CONVERGED."
    return "Approximate (Laplace) posterior." if hasattr(fit, "working") else ""


def some_rows(count: int, most: int) -> Ints:
    """All of `count` rows, or the same random `most` of them every time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _rms(groups: Ints, values: Floats) -> Floats:
    return np.sqrt(np.bincount(groups, values**2) / np.bincount(groups))
