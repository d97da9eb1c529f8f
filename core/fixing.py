"""Gauge fixing for weights from elsewhere, as arrays, with no dense projection.

Leading axes, such as draws, are carried along. This module needs only NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Floats, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge, SiteGauge
from gaugewise.core.space import Space


def fix_all_order(space: Space, weights: ArrayLike, gauge: Gauge | str | SiteGauge) -> Floats:
    """Fix a tensor with one axis a site, of size letters + 1, where index 0 is "any letter"."""
    tensor, shape = _finite(weights), tuple((space.sizes + 1).tolist())
    if tensor.shape[-space.length :] != shape:
        raise InputError(f"The weights' last axes must have shape {shape}, not {tensor.shape}.")
    return gauge_on(gauge, space).project(tensor)


def fix_pairwise(
    space: Space,
    constant: ArrayLike,
    fields: ArrayLike,
    couplings: ArrayLike,
    gauge: Gauge | str | SiteGauge,
) -> tuple[Floats, Floats, Floats]:
    """Fix a Potts-style model in a hierarchical gauge.

    `fields` is (length, width). `couplings` is (pairs, width, width), with the pairs in the order
    of `numpy.triu_indices(length, 1)`.
    """
    sites = np.arange(space.length)[:, None]
    pairs = np.column_stack(np.triu_indices(space.length, 1))
    blocks = {
        0: Block(np.zeros((1, 0), np.int64), _finite(constant)[..., None]),
        1: Block(sites, _finite(fields)),
        2: Block(pairs, _finite(couplings)),
    }
    if space.length < 2:
        raise InputError("A pairwise model needs at least two sites.")
    fixed = fix_low_order(space, blocks, gauge)
    return fixed[0].values[..., 0], fixed[1].values, fixed[2].values


@dataclass(frozen=True, eq=False)
class Block:
    """The weights of one order."""

    sets: Ints
    """(sets, order): the sites of each set, in increasing order and counted from 0."""
    values: Floats
    """(..., sets, width, ..., width), with one axis of letters for each site of a set."""

    def among(self, letters: Mask) -> Mask:
        """(sets, width, ..., width): which weights have only these letters."""
        kept = np.ones(len(self.sets), bool)
        for axis, sites in enumerate(self.sets.T):
            kept = kept[..., None] & letters[sites].reshape(len(sites), *[1] * axis, -1)
        return kept


def fix_low_order(
    space: Space, blocks: Mapping[int, Block], gauge: Gauge | str | SiteGauge
) -> dict[int, Block]:
    """Fix a model of any sets of sites. In a hierarchical gauge, weight moves only to subsets."""
    site_gauge = gauge_on(gauge, space)
    site_gauge.require_lambda_pi()
    if site_gauge.eta < 1:
        raise InputError(
            "With a finite lambda, a low-order model's weights spread to every order, and cutting "
            "them off would change the function. Use a hierarchical gauge, or name the features."
        )
    top = max(blocks)
    lead = blocks[top].values.shape[: -top - 1]
    fixed: dict[int, Block] = {}
    handed_down: list[Block] = []
    for order in range(top, -1, -1):
        parts = [*handed_down, *([blocks[order]] if order in blocks else [])]
        for part in parts:
            if part.values.shape != (shape := (*lead, len(part.sets), *[space.width] * order)):
                raise InputError(
                    f"The weights of order {order} need shape {shape}, not {part.values.shape}."
                )
        fixed[order] = block = _summed(parts, len(lead))
        handed_down = [_centre(block, axis, site_gauge.pi, len(lead)) for axis in range(order)]
        if not space.mask.all():
            block.values[..., ~block.among(space.mask)] = 0.0
    return fixed


def _centre(block: Block, axis: int, pi: Floats, n_lead: int) -> Block:
    """Take the pi-mean along one site's letters out of the block, and return it."""
    count, width = len(block.sets), pi.shape[1]
    lead, letters = block.values.shape[:n_lead], block.values.shape[n_lead + 2 :]
    values = block.values.reshape(*lead, count, width**axis, width, -1)
    weights = pi[block.sets[:, axis]]
    if values.shape[-1] == 1:
        means = (values[..., 0] @ weights[:, :, None])[..., None]
    else:
        means = weights[:, None, None, :] @ values
    values -= means
    return Block(np.delete(block.sets, axis, axis=1), means.reshape(*lead, count, *letters))


def _summed(parts: list[Block], n_lead: int) -> Block:
    """One new block with each set once, in sorted order."""
    every = np.concatenate([part.sets for part in parts])
    sets, which = distinct_sets(every)
    if len(parts) == 1 and np.array_equal(sets, every):
        return Block(sets, np.array(parts[0].values, order="C"))
    order = np.argsort(which, kind="stable")
    values = np.concatenate([part.values for part in parts], axis=n_lead).take(order, axis=n_lead)
    starts = np.searchsorted(which[order], np.arange(len(sets)))
    return Block(sets, np.ascontiguousarray(np.add.reduceat(values, starts, axis=n_lead)))


def distinct_sets(sets: Ints) -> tuple[Ints, Ints]:
    """The distinct sets in sorted order, and which each one is. Sorting whole rows is slower."""
    first, which = np.zeros(1, np.int64), np.zeros(len(sets), np.int64)
    for sites in sets.T:
        keys = which * (sites.max() + 1) + sites
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return sets[first], which


def gauge_on(gauge: Gauge | str | SiteGauge, space: Space) -> SiteGauge:
    gauge = Gauge.named(gauge) if isinstance(gauge, str) else gauge
    if isinstance(gauge, Gauge) and gauge.pi == "library":
        raise InputError("Weights alone have no library to take letter frequencies from; give pi.")
    return gauge.on(space) if isinstance(gauge, Gauge) else gauge


def _finite(values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError("The weights must be an array of numbers.") from None
    if not np.isfinite(array.sum()):
        raise InputError("The weights must all be finite numbers.")
    return array
