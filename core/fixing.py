"""Gauge fixing for weights from elsewhere, as arrays, with no dense projection.

Leading axes, such as draws, are carried along. This module needs only NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Ints
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge, SiteGauge
from gaugewise.core.space import Space


def fix_all_order(space: Space, weights: ArrayLike, gauge: Gauge | SiteGauge) -> Floats:
    """Fix a tensor with one axis a site, of size letters + 1, where index 0 is "any letter"."""
    tensor, shape = _finite(weights), tuple((space.sizes + 1).tolist())
    if tensor.shape[-space.length :] != shape:
        raise InputError(f"The weights' last axes must have shape {shape}, not {tensor.shape}.")
    return _on(gauge, space).project(tensor)


def fix_pairwise(
    space: Space,
    constant: ArrayLike,
    fields: ArrayLike,
    couplings: ArrayLike,
    gauge: Gauge | SiteGauge,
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
    fixed = fix_low_order(space, blocks, gauge)
    return fixed[0].values[..., 0], fixed[1].values, fixed[2].values


@dataclass(frozen=True, eq=False)
class Block:
    """The weights of one order."""

    sets: Ints
    """(sets, order): the sites of each set, in increasing order and counted from 0."""
    values: Floats
    """(..., sets, width, ..., width), with one axis of letters for each site of a set."""

    @classmethod
    def of_words(cls, words: Codes, values: Floats, width: int) -> Block:
        """From words of one order, and values whose last axis runs over them."""
        members = np.nonzero(words)[1].reshape(len(words), -1)
        sets, which = np.unique(members, axis=0, return_inverse=True)
        tensor = np.zeros((*values.shape[:-1], len(sets), *[width] * sets.shape[1]))
        tensor[(..., which, *(np.take_along_axis(words, members, axis=1).T - 1))] = values
        return cls(sets, tensor)


def fix_low_order(
    space: Space, blocks: Mapping[int, Block], gauge: Gauge | SiteGauge
) -> dict[int, Block]:
    """Fix a model of any sets of sites. In a hierarchical gauge, weight moves only to subsets."""
    site_gauge = _on(gauge, space)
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
    sets, which = np.unique(every, axis=0, return_inverse=True)
    if len(parts) == 1 and np.array_equal(sets, every):
        return Block(sets, np.array(parts[0].values, order="C"))
    order = np.argsort(which, kind="stable")
    values = np.concatenate([part.values for part in parts], axis=n_lead).take(order, axis=n_lead)
    starts = np.searchsorted(which[order], np.arange(len(sets)))
    return Block(sets, np.ascontiguousarray(np.add.reduceat(values, starts, axis=n_lead)))


def _on(gauge: Gauge | SiteGauge, space: Space) -> SiteGauge:
    return gauge.on(space) if isinstance(gauge, Gauge) else gauge


def _finite(values: ArrayLike) -> Floats:
    array = np.asarray(values, float)
    if not np.isfinite(array.sum()):
        raise InputError("The weights must all be finite numbers.")
    return array
