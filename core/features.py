"""Features: a letter at each of some positions. They label the weights."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
        fitting = int((counts * each <= memory_budget()).sum()) - 1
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
        total = math.prod((space.sizes + 1).tolist())
        require_memory(
            4 * space.length * total,
            f"Listing all {count_text(total)} weights",
            "Ask for single entries, or for a low order.",
        )
        return cls(space, Space([list(map(str, range(a + 1))) for a in space.sizes]).all_codes())

    @classmethod
    def parse(cls, space: Space, features: Iterable[Feature]) -> Features:
        """Features from their labels, in the order given."""
        features = [features] if isinstance(features, str | Mapping) else list(features)
        labels = label_array(features)
        if any(" " in name for a in {*space.alphabets, map(str, space.positions)} for name in a):
            names = "|".join(re.escape(str(position)) for position in space.positions)
            between = re.compile(rf"\s+(?=(?:{names}|-?\d+)=)")
            split = pa.array([between.split(label) for label in labels.to_pylist()])
        else:
            split = pc.utf8_split_whitespace(labels)
        # Each distinct part, such as 3=A, is read once.
        parts = split.flatten().dictionary_encode()
        picks, owners = parts.indices.to_numpy(), pc.list_parent_indices(split).to_numpy()
        meanings = np.zeros((len(parts.dictionary), 2), np.int16)
        for number, part in enumerate(parts.dictionary.to_pylist()):
            position, equals, letter = part.partition("=")
            if equals and position and letter:
                meanings[number] = (site := space.site(position)), space.code(site, letter) + 1
                continue
            for at in np.flatnonzero(picks == number):
                if labels[owners[at]].as_py().lower() != CONSTANT:
                    raise _unreadable(features[owners[at]])
        sites, letters = meanings[picks].T
        words = np.zeros((len(features), space.length), np.int16)
        words[owners, sites] = letters
        parsed, named = cls(space, words), np.bincount(owners, letters > 0, len(words))
        for at in np.flatnonzero(parsed.orders != named)[:1]:
            twice = space.positions[np.bincount(sites[owners == at]).argmax()]
            raise InputError(f"The feature {features[at]!r} names position {twice} twice.")
        return parsed

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def orders(self) -> Ints:
        return np.bincount(self.places[0], minlength=len(self))

    @cached_property
    def places(self) -> tuple[Ints, Ints]:
        """The feature and the site of each letter that is named, feature by feature."""
        return np.divmod(np.flatnonzero(self.words != 0), self.space.length)

    @cached_property
    def labels(self) -> list[str]:
        space, (owners, sites) = self.space, self.places
        names = [
            f"{position}={letter}"
            for position, alphabet in zip(space.positions, space.alphabets, strict=True)
            for letter in alphabet
        ]
        picks = (np.cumsum(space.sizes) - space.sizes - 1)[sites] + self.words[owners, sites]
        parts = pa.array(names, pa.large_string()).take(picks)
        lists = pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(self.orders)], parts)
        joined = pc.binary_join(lists, pa.scalar(" ", pa.large_string()))
        return pc.if_else(self.orders == 0, CONSTANT, joined).to_numpy(False).tolist()

    def rows(self, gauge: SiteGauge) -> Rows:
        """The rows that give these features' coefficients."""
        return Rows(gauge.tables, self.words)


def label_array(features: Sequence[Feature]) -> pa.Array:
    """The features as trimmed text."""
    if not set(map(type, features)) <= {str}:
        features = list(map(_label, features))
    # A CSV file has an apostrophe before a label that starts with a minus sign.
    return pc.utf8_ltrim(pc.utf8_trim_whitespace(pa.array(features, pa.large_string())), "'")


def _label(feature: Feature) -> str:
    if isinstance(feature, Mapping):
        return " ".join(f"{position}={letter}" for position, letter in feature.items()) or CONSTANT
    if not isinstance(feature, str):
        raise _unreadable(feature)
    return str(feature)


def _unreadable(feature: object) -> InputError:
    return InputError(f"Cannot read the feature {feature!r}. Write constant, 3=A or 1=N 3=A.")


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
