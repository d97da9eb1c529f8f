"""Sparse priors on pairwise interactions: most near zero, and a few large."""

from __future__ import annotations

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gaugewise.core.errors import InputError
from gaugewise.core.expansion import Expansion
from gaugewise.core.features import Features
from gaugewise.core.library import Library
from gaugewise.models.description import LatentTerm
from gaugewise.models.linear import Tensor, given

SPARSE_PRIORS = ("laplace", "horseshoe")


def sparse_interactions(
    kind: str, library: Library, scale: float, n_rows: int
) -> tuple[LatentTerm, Tensor]:
    """Add a coefficient for each pair of letters at two sites to the current model.

    Sparsity depends on the coding. With a wild type, or two letters a site, only pairs of
    mutations have coefficients; otherwise every pair of letters has one.
    """
    if kind not in SPARSE_PRIORS:
        raise InputError(f"Unknown sparse prior {kind!r}. Choose from {', '.join(SPARSE_PRIORS)}.")
    space, letters = library.space, library.counts > 0
    letters[letters.sum(axis=1) < 2] = False
    reference = library.wild_type
    if reference is None and letters.sum(axis=1).max() <= 2:
        reference = letters.argmax(axis=1).astype(np.int16)
    if reference is not None:
        letters[np.arange(space.length), reference] = False
    features = Features.up_to(space, letters, 2)
    pairs = Features(space, features.words[features.orders == 2])
    if not len(pairs):
        raise InputError("A sparse prior on interactions needs at least two sites that vary.")
    pm.modelcontext(None).add_coord("pair", pairs.labels)
    unit = given(scale)
    if kind == "laplace":
        spread = pm.HalfNormal("interaction_scale", 0.25)
        values = spread * pm.Laplace("interaction_raw", 0, 1, dims="pair")
    else:
        # The global scale expects about one interaction for each site (Piironen and Vehtari 2017).
        expected = min(space.length, len(pairs) / 2)
        typical = given(expected / (len(pairs) - expected) / np.sqrt(n_rows))
        overall = typical * pm.HalfCauchy("interaction_scale", 1)
        local = overall * pm.HalfCauchy("interaction_local", 1, dims="pair")
        slab = pm.InverseGamma("interaction_slab", 2, 2)
        values = pm.Normal("interaction_raw", dims="pair") * local / pt.sqrt(1 + local**2 / slab)
    coefficients = pm.Deterministic("interaction", unit * values, dims="pair")
    expansion = Expansion.one_hot(space, pairs.words)
    return LatentTerm("interaction", expansion, np.zeros(len(pairs))), coefficients
