"""Gauge fixing for labelled weights from elsewhere: point values, or one column a draw."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.errors import InputError, RangeError
from gaugewise.core.features import Feature, Features, label_array, words_up_to
from gaugewise.core.fixing import Block, distinct_sets, fix_low_order, gauge_on
from gaugewise.core.gauges import BASES, Gauge, SiteGauge
from gaugewise.core.limits import count_text, require_memory
from gaugewise.core.measurements import checked_numbers, distinct_rows
from gaugewise.core.space import DNA, PROTEIN, RNA, Position, Space, alphabet_letters

type ByOrder = dict[int, tuple[Ints, ...]]
"""For each order: which features have it, and their (features, order) sites and letters."""


def fix_gauge(
    weights: pd.Series | pd.DataFrame | Mapping[str, float],
    gauge: Gauge | str,
    *,
    alphabet: str | Sequence[str] | Space | None = None,
    features: Iterable[Feature] | None = None,
) -> pd.Series | pd.DataFrame:
    """The weights of the same function in another gauge. Features that are absent count as zero.

    `weights` is indexed by labels such as `constant` and `1=A 3=C`. A low-order model stays
    one unless lambda is finite; then the result has every order, or just `features`.
    """
    gauge = Gauge.named(gauge) if isinstance(gauge, str) else gauge
    table = weights if isinstance(weights, pd.DataFrame) else pd.Series(weights).to_frame()
    labels = list(map(str, table.index.tolist()))
    if not labels or not len(table.columns):
        raise InputError("The table of weights is empty.")
    values = np.array(
        [
            checked_numbers(f"The weight {name}", column, len(labels), lambda i: repr(labels[i]))
            for name, column in table.items()
        ]
    )
    space = (
        alphabet if isinstance(alphabet, Space) else _space_of(labels, alphabet, gauge.reference)
    )
    given = Features.parse(space, labels)
    by_order = _by_order(given)
    for own, sites, letters in by_order.values():
        first, which = distinct_rows(np.c_[sites, letters, np.zeros(len(own), np.int16)])
        for repeat in own[first[which] != np.arange(len(own))][:1]:
            raise InputError(f"The feature {labels[repeat]!r} is given more than once.")
    site_gauge = gauge_on(gauge, space)
    if features is not None:
        chosen = Features.parse(space, features)
        site_gauge.check_features(chosen.words)
        fixed = _entries(given, values, chosen, site_gauge)
    elif site_gauge.eta == 1 and given.orders.max() < space.length:
        chosen, fixed = _low_order(by_order, values, site_gauge)
    else:
        chosen, fixed = _all_order(given, values, site_gauge)
    result = pd.DataFrame(fixed.T, pd.Index(chosen.labels, name="feature"), table.columns)
    result.attrs["gauge"] = site_gauge.description
    return result if isinstance(weights, pd.DataFrame) else result.iloc[:, 0].rename("weight")


def _space_of(
    labels: list[str], alphabet: str | Sequence[str] | None, reference: str | None
) -> Space:
    seen: dict[Position, set[str]] = {}
    for part in pc.utf8_split_whitespace(label_array(labels)).flatten().unique().to_pylist():
        name, equals, letter = part.partition("=")
        if name and equals and letter:
            is_number = name.removeprefix("-").isdecimal()
            seen.setdefault(int(name) if is_number else name, set()).add(letter)
    if not seen:
        raise InputError(f"No feature names a position, as 3=A does; the first is {labels[0]!r}.")
    numbers = sorted(position for position in seen if isinstance(position, int))
    positions: list[Position] = [
        *numbers,
        *(position for position in seen if isinstance(position, str)),
    ]
    # A reference longer than the table covers sites that have no weights.
    every = range(1, len(reference or "") + 1)
    if all(position in every for position in positions):
        positions = list(every)
    if alphabet is not None:
        return Space([alphabet_letters(alphabet)] * len(positions), positions)
    letters = [seen.get(position, set()) for position in positions]
    if reference is not None and len(reference) == len(positions):
        letters = [
            site if site & {own, own.swapcase()} else {*site, own}
            for site, own in zip(letters, reference, strict=True)
        ]
    elif any(site != letters[0] for site in letters) or _lacks_one(letters[0]):
        raise InputError(
            "The sites list different letters, or too few, as when a reference's letters are left "
            "out. Averages depend on those letters, so give --alphabet or --wild-type."
        )
    return Space([sorted(site) for site in letters], positions)


def _lacks_one(letters: set[str]) -> bool:
    upper = {letter.upper() for letter in letters}
    wholes = [set(whole) for whole in (DNA, RNA, PROTEIN) if len(whole) == len(letters) + 1]
    return len(letters) == 1 or any(upper < whole for whole in wholes)


def _by_order(given: Features) -> ByOrder:
    owners, sites = given.places
    letters, orders = given.words[owners, sites] - 1, given.orders[owners]
    found = {}
    for order in np.unique(given.orders).tolist():
        own = np.flatnonzero(given.orders == order)
        found[order] = own, *(a[orders == order].reshape(len(own), order) for a in (sites, letters))
    return found


def _low_order(given: ByOrder, values: Floats, gauge: SiteGauge) -> tuple[Features, Floats]:
    space, blocks = gauge.space, {}
    for order, (own, sites, letters) in given.items():
        sets, which = distinct_sets(sites)
        _require(len(sets) * (space.width + 1) ** order, len(values), space.length)
        blocks[order] = Block(sets, np.zeros((len(values), len(sets), *[space.width] * order)))
        np.moveaxis(blocks[order].values, 0, -1)[tuple(np.c_[which, letters].T)] = values[:, own].T
    # A basis averages over the other sites as a hierarchical gauge does, up to a factor a site.
    is_basis, factors = gauge.gauge.name in BASES, gauge.tables[:, 0].sum(axis=1)
    averaging = replace(gauge, gauge=Gauge.zero_sum(), pi=gauge.tables[:, 0] / factors[:, None])
    words, fixed = [], []
    for _, block in sorted(fix_low_order(space, blocks, averaging).items()):
        which, *codes = np.nonzero(listed := block.among(gauge.listed))
        words.append(np.zeros((len(which), space.length), np.int16))
        tensor = block.values
        for sites, code in zip(block.sets.T, codes, strict=True):
            words[-1][np.arange(len(which)), sites[which]] = code + 1
            if is_basis:
                tensor = np.einsum("dsc...,sec->ds...e", tensor, gauge.tables[sites, 1:])
        fixed.append(tensor[:, listed])
        if is_basis:
            log_factors = np.log(factors).sum() - np.log(factors)[block.sets].sum(axis=1)
            _require_range(log_factors + np.log(max(np.abs(tensor).max(), 1)))
            fixed[-1] *= np.exp(log_factors)[which]
    return Features(space, np.concatenate(words)), np.hstack(fixed)


def _all_order(given: Features, values: Floats, gauge: SiteGauge) -> tuple[Features, Floats]:
    space = given.space
    shape = (space.sizes + 1).tolist()
    _require(math.prod(shape), len(values), space.length)
    tensor = np.zeros((len(values), *shape))
    tensor[(slice(None), *given.words.T)] = values
    words = words_up_to(gauge.listed, space.length)
    return Features(space, words), gauge.coefficients(tensor)[(slice(None), *words.T)]


def _entries(given: Features, values: Floats, chosen: Features, gauge: SiteGauge) -> Floats:
    from gaugewise.core.expansion import Expansion  # It loads numba, which the rest does not need.

    rows = chosen.rows(gauge)
    log_size = rows.log_product(np.abs(rows.tables).sum(axis=2))[1]
    _require_range(log_size[np.isfinite(log_size)] + np.log(np.abs(values).max() or 1))
    return Expansion.one_hot(given.space, given.words).apply(rows, values.T).T


def _require_range(log_sizes: Floats) -> None:
    if (np.abs(log_sizes) > 650).any():
        raise RangeError(
            "These coefficients lie outside the range of double-precision numbers. "
            "Use a hierarchical gauge."
        )


def _require(count: int, columns: int, length: int) -> None:
    require_memory(
        count * (300 + 32 * columns + 4 * length),
        f"Writing all {count_text(count)} weights that this model has in this gauge",
        "Use a hierarchical gauge, which keeps a model's order, or name the features you need.",
    )
