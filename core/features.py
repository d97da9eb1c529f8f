"""Features: a letter at each of some positions. They label the weights."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaugewise.core.arrays import Codes, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import SiteGauge
from gaugewise.core.limits import count_text, memory_budget, require_memory
from gaugewise.core.rows import Rows
from gaugewise.core.space import Position, Space

CONSTANT = "constant"
_BYTES_PER_FEATURE = 400  # Its label, its statistics and its line of output.

type Feature = str | Mapping[Position, str]
"""`constant`, `3=A` or `1=N 3=A`, or the same as a dictionary."""


@dataclass(frozen=True, eq=False)
class Features:
    """Features as words: 0 where a site is free, and c + 1 where it has letter c."""

    space: Space
    words: Codes

    @classmethod
    def up_to(cls, space: Space, letters: Mask, max_order: int | None) -> Features:
        """All features of these letters up to an order (None: all), by order and then by sites."""
        if max_order is not None and max_order < 0:
            raise InputError(f"The highest order must be 0 or more, not {max_order}.")
        order = space.length if max_order is None else min(max_order, space.length)
        each = _BYTES_PER_FEATURE + 4 * space.length
        counts = np.cumsum(np.array(count_by_order(letters.sum(axis=1), order), object))
        fitting = sum(count * each <= memory_budget() for count in counts) - 1
        require_memory(
            counts[-1] * each,
            f"Listing all {count_text(counts[-1])} coefficients of order {order} or less",
            f"Ask for order {fitting} or less ({count_text(counts[max(fitting, 0)])} "
            "coefficients), or name the features that you need.",
        )
        return cls(space, words_up_to(letters, order))

    @classmethod
    def kronecker_order(cls, space: Space) -> Features:
        """Every feature of a small space, as in a tensor of weights: the first site is slowest."""
        return cls(space, Space([list(map(str, range(a + 1))) for a in space.sizes]).all_codes())

    @classmethod
    def parse(cls, space: Space, features: Iterable[Feature]) -> Features:
        """Features from their labels, in the order given."""
        features = [features] if isinstance(features, str) else list(features)
        # A CSV file has an apostrophe before a label that starts with a minus sign.
        features = [f.removeprefix("'") if isinstance(f, str) else f for f in features]
        names = "|".join(re.escape(str(position)) for position in space.positions)
        between = re.compile(rf"\s+(?=(?:{names}|-?\d+)=)")
        words = np.zeros((len(features), space.length), np.int16)
        for word, feature in zip(words, features, strict=True):
            if not isinstance(feature, str):
                pairs = list(feature.items())
            elif feature.strip().lower() == CONSTANT:
                pairs = []
            else:
                parts = [part.partition("=") for part in between.split(feature.strip())]
                if not all(equals for _, equals, _ in parts):
                    raise InputError(
                        f"Cannot read the feature {feature!r}. Write constant, 3=A or 1=N 3=A."
                    )
                pairs = [(position, letter) for position, _, letter in parts]
            for position, letter in pairs:
                site = space.site(position)
                if word[site]:
                    raise InputError(f"The feature {feature!r} names position {position} twice.")
                word[site] = space.code(site, letter) + 1
        return cls(space, words)

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def orders(self) -> Ints:
        return np.count_nonzero(self.words, axis=1)

    @cached_property
    def labels(self) -> list[str]:
        labels = np.full(len(self), "", object)
        for position, alphabet, picks in zip(
            self.space.positions, self.space.alphabets, self.words.T, strict=True
        ):
            named = np.flatnonzero(picks)
            parts = np.array([f" {position}={letter}" for letter in alphabet], object)
            labels[named] += parts[picks[named] - 1]
        return [label[1:] or CONSTANT for label in labels]

    def rows(self, gauge: SiteGauge) -> Rows:
        """The rows that give these features' coefficients."""
        return Rows(gauge.tables, self.words)


def count_by_order(sizes: Ints, max_order: int) -> list[int]:
    """The number of features of each order, given the number of letters at each site."""
    counts = np.array([1] + [0] * max_order, object)
    for size in sizes.tolist():
        counts[1:] = counts[1:] + size * counts[:-1]
    return counts.tolist()


def words_up_to(letters: Mask, max_order: int) -> Codes:
    """The words of order `max_order` or less over a (length, width) mask of letters."""
    length = len(letters)
    item_site, item_letter = np.nonzero(letters)
    next_item = np.searchsorted(item_site, item_site, side="right")
    blocks = [np.zeros((1, length), np.int16)]
    items, first = np.zeros((1, 0), np.int64), np.zeros(1, np.int64)
    for _ in range(max_order):
        # Extend each feature by every letter of every later site.
        extensions = len(item_site) - first
        parent = np.repeat(np.arange(len(items)), extensions)
        added = np.arange(len(parent)) - (np.cumsum(extensions) - extensions - first)[parent]
        items = np.column_stack([items[parent], added])
        items = items[np.lexsort(item_site[items].T[::-1])]
        first = next_item[items[:, -1]]
        block = np.zeros((len(items), length), np.int16)
        np.put_along_axis(block, item_site[items], item_letter[items] + 1, axis=1)
        blocks.append(block)
    return np.concatenate(blocks)
