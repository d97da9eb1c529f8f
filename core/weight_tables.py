"""Gauge fixing for labelled weights from elsewhere: point values, or one column a draw."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError, RangeError
from gaugewise.core.expansion import Expansion
from gaugewise.core.features import Feature, Features, words_up_to
from gaugewise.core.fixing import Block, fix_low_order
from gaugewise.core.gauges import LAMBDA_PI_GAUGES, Gauge, SiteGauge
from gaugewise.core.library import Library
from gaugewise.core.limits import count_text, require_memory
from gaugewise.core.measurements import checked_numbers, distinct_rows
from gaugewise.core.space import Space, alphabet_letters

_PART = re.compile(r"(-?\d+)=(\S+)")


def fix_gauge(
    weights: pd.Series | pd.DataFrame | Mapping[str, float],
    gauge: Gauge | str,
    *,
    alphabet: str | Sequence[str] | Space | None = None,
    features: Iterable[Feature] | None = None,
) -> pd.Series | pd.DataFrame:
    """The weights of the same function in another gauge. Features that are absent count as zero.

    `weights` is indexed by labels such as `constant` and `1=A 3=C`. In a hierarchical gauge a
    low-order model stays one. Otherwise the result has every order, or just `features`.
    """
    gauge = Gauge.named(gauge) if isinstance(gauge, str) else gauge
    table = weights if isinstance(weights, pd.DataFrame) else pd.Series(weights).to_frame()
    labels = [str(label) for label in table.index]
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
    first, which = distinct_rows(given.words)
    for repeat in np.flatnonzero(first[which] != np.arange(len(labels)))[:1]:
        raise InputError(f"The feature {labels[repeat]!r} is given more than once.")
    if gauge.pi == "library":
        raise InputError("Weights alone have no library to take letter frequencies from; give pi.")
    site_gauge = gauge.on(Library.complete(space))
    if features is not None:
        chosen = Features.parse(space, features)
        site_gauge.check_features(chosen.words)
        fixed = _entries(given, values, chosen, site_gauge)
    elif (
        gauge.name in LAMBDA_PI_GAUGES and site_gauge.eta == 1 and given.orders.max() < space.length
    ):
        chosen, fixed = _low_order(given, values, site_gauge)
    else:
        chosen, fixed = _all_order(given, values, site_gauge)
    result = pd.DataFrame(fixed.T, pd.Index(chosen.labels, name="feature"), table.columns)
    result.attrs["gauge"] = site_gauge.description
    return result if isinstance(weights, pd.DataFrame) else result.iloc[:, 0].rename("weight")


def _space_of(
    labels: list[str], alphabet: str | Sequence[str] | None, reference: str | None
) -> Space:
    seen: dict[int, set[str]] = {}
    for position, letter in set(_PART.findall(" ".join(labels))):
        seen.setdefault(int(position), set()).add(letter.upper() if len(letter) == 1 else letter)
    if not seen:
        raise InputError(f"No feature names a position, as 3=A does; the first is {labels[0]!r}.")
    if (
        reference is not None
        and len(reference) > len(seen)
        and 1 <= min(seen) <= max(seen) <= len(reference)
    ):
        seen = {position: seen.get(position, set()) for position in range(1, len(reference) + 1)}
    positions = sorted(seen)
    if alphabet is not None:
        return Space([alphabet_letters(alphabet)] * len(positions), positions)
    letters = [seen[position] for position in positions]
    if reference is not None and len(reference) == len(positions):
        letters = [{*site, own} for site, own in zip(letters, reference.upper(), strict=True)]
    elif any(site != letters[0] for site in letters) or len(letters[0]) == 1:
        raise InputError(
            "The sites list different letters, or only one, as when a reference's letters are left "
            "out. Averages depend on those letters, so give --alphabet or --wild-type."
        )
    return Space([sorted(site) for site in letters], positions)


def _low_order(given: Features, values: Floats, gauge: SiteGauge) -> tuple[Features, Floats]:
    space, blocks = given.space, {}
    for order in np.unique(given.orders).tolist():
        own = given.orders == order
        n_sets = len(distinct_rows((given.words[own] > 0).astype(np.int16))[0])
        _require(n_sets * (space.width + 1) ** order, len(values), space.length)
        blocks[order] = Block.of_words(given.words[own], values[:, own], space.width)
    words, fixed = [], []
    for order, block in sorted(fix_low_order(space, blocks, gauge).items()):
        listed = np.ones(len(block.sets), bool)
        for axis in range(order):
            letters = gauge.listed[block.sets[:, axis]]
            listed = listed[..., None] & letters.reshape(len(letters), *[1] * axis, -1)
        which, *codes = np.nonzero(listed)
        words.append(np.zeros((len(which), space.length), np.int16))
        for axis, code in enumerate(codes):
            words[-1][np.arange(len(which)), block.sets[which, axis]] = code + 1
        fixed.append(block.values[:, listed])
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
    rows = chosen.rows(gauge)
    log_size = rows.log_product(np.abs(rows.tables).sum(axis=2))[1]
    if (np.abs(log_size[np.isfinite(log_size)]) > 650).any():
        raise RangeError("These coefficients lie outside the range of double-precision numbers.")
    return Expansion.one_hot(given.space, given.words).apply(rows, values.T).T


def _require(count: int, columns: int, length: int) -> None:
    require_memory(
        count * (300 + 32 * columns + 4 * length),
        f"Writing all {count_text(count)} weights that this model has in this gauge",
        "Use a hierarchical gauge, which keeps a model's order, or name the features that you need.",
    )
