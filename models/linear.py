"""Expansions as PyTensor graphs: small matrix products and look-ups, with no design matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.basis import Basis
from gaugewise.core.expansion import Expansion
from gaugewise.core.kronecker import merge_factors
from gaugewise.core.limits import require_memory
from gaugewise.core.recognition import consensus
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space

type Tensor = Any

_SMALL_DESIGN = 200_000
_LARGEST_DETERMINISTIC = 4_000_000


def given(value: ArrayLike) -> Tensor:
    """Numbers that a compiled model can swap for others of their shape, with no new compilation.

    They are slices of one shared vector for each type, since the time that nutpie takes to compile
    grows with the square of the number of shared variables.
    """
    array, model = np.asarray(value), pm.modelcontext(None)
    name, dtype = ("indices", "int64") if array.dtype.kind == "i" else ("numbers", "float64")
    packs = packs_of(model)
    if name not in packs:
        packs[name] = pytensor.shared(np.zeros(0, dtype), name=f"gaugewise_{name}")
    pack, start = packs[name], len(earlier := packs[name].get_value(borrow=True))
    pack.set_value(np.concatenate([earlier, array.ravel()]), borrow=True)
    if array.ndim == 0:
        return pack[start]
    part = pt.specify_shape(pack[start : start + array.size], array.size)
    return part.reshape(array.shape) if array.ndim > 1 else part


def packs_of(model: pm.Model) -> dict[str, Tensor]:
    """The shared vectors that hold what a model was `given`."""
    return model.__dict__.setdefault("gaugewise_packs", {})


def kronecker(factors: Sequence[Tensor], vector: Tensor) -> Tensor:
    """The Kronecker product of `factors` times a vector; each step moves one axis to the end."""
    for factor in factors:
        vector = pt.dot(vector.reshape((factor.type.shape[1], -1)).T, factor.T)
    return vector.ravel()


def at_sequences(expansion: Expansion, space: Space, z: Tensor, codes: Codes) -> Tensor:
    """The function at sequences of the covered letters."""
    if isinstance(expansion, Basis) and expansion.words is None:
        merged = merge_factors(expansion.site_vectors)
        factors = [given(factor) for factor in merged]
        on_grid = kronecker(factors, given(expansion.sd) * z)
        return on_grid[given(expansion.cells(codes))]
    if len(codes) * expansion.size <= _SMALL_DESIGN:
        return pt.dot(given(expansion.loadings(Rows.sequences(space, codes))), z)
    assert expansion.words is not None
    scaled = pt.concatenate([given(expansion.sd) * z, pt.zeros(1)])
    orders = np.count_nonzero(expansion.words, axis=1)
    terms = [
        _one_order(expansion, scaled, np.flatnonzero(orders == order), codes)
        for order in np.unique(orders[orders > 0])
    ]
    return sum(terms, scaled[np.flatnonzero(orders == 0)].sum() + pt.zeros(len(codes)))


def at_rows(expansion: Expansion, z: Tensor, rows: Rows) -> Tensor | None:
    """Any rows of the covered letters, or None if their graph would be too large to be worth it."""
    if rows.outside(expansion.letters).any():
        return None
    if expansion.words is not None:
        small = len(rows) * expansion.size <= _LARGEST_DETERMINISTIC
        return pt.dot(expansion.loadings(rows), z) if small else None
    if np.prod(rows.used.sum(axis=1), dtype=float) > _LARGEST_DETERMINISTIC:
        return None
    tables, cells = [], np.zeros(len(rows), np.int64)
    for site, table in enumerate(rows.tables @ expansion.vectors):
        used, picks = np.unique(rows.index[:, site], return_inverse=True)
        tables.append(table[used, : expansion.shape[site]])
        cells = cells * len(used) + picks
    return kronecker([pt.constant(t) for t in merge_factors(tables)], expansion.sd * z)[cells]


def _one_order(expansion: Expansion, scaled: Tensor, which: np.ndarray, codes: Codes) -> Tensor:
    """One order's part of the function: turn its coefficients into a table for each set of sites,
    then add up the entries that each sequence picks."""
    assert expansion.words is not None
    words = expansion.words[which]
    members = np.nonzero(words)[1].reshape(len(words), -1)
    sets, of_word = np.unique(members, axis=0, return_inverse=True)
    order, width, columns = sets.shape[1], expansion.vectors.shape[1], int(words.max())
    require_memory(
        8 * 4 * len(sets) * max(len(codes), width**order),
        f"A model of {len(sets):,} interactions of order {order} in {len(codes):,} sequences",
        "Use a kernel of lower order.",
    )
    slots = np.full((len(sets), *[columns] * order), expansion.size)
    slots[(of_word, *(np.take_along_axis(words, members, axis=1).T - 1))] = which
    tables = scaled[given(slots.ravel())]
    for axis in range(order):
        vectors: Floats = expansion.vectors[sets[:, axis], :, 1 : columns + 1].transpose(0, 2, 1)
        tables = tables.reshape((len(sets), columns, -1, 1))
        tables = (tables * given(vectors[:, :, None, :])).sum(axis=1)
    powers = width ** np.arange(order)[::-1]
    offsets = width**order * np.arange(len(sets))
    usual = offsets + consensus(codes)[sets] @ powers
    picks = offsets + sum(codes[:, sets[:, axis]] * powers[axis] for axis in range(order))
    # Entries are taken relative to the consensus, so that a near-reference row needs only a few.
    changed = picks != usual
    needed = np.argsort(~changed, axis=1, kind="stable")[:, : max(1, changed.sum(axis=1).max())]
    picks = np.take_along_axis(picks, needed, axis=1)
    at_consensus = tables.ravel()[given(usual)]
    relative = (tables.reshape((len(sets), -1)) - at_consensus[:, None]).ravel()
    picked = relative[given(picks.T.ravel())].reshape(picks.T.shape)
    return at_consensus.sum() + picked.sum(axis=0)
