"""How large a model can be sampled. These checks need no PyMC, so they come before its import."""

from __future__ import annotations

import math

import numpy as np

from gaugewise.core.basis import basis_size
from gaugewise.core.errors import LimitError
from gaugewise.core.features import count_by_order
from gaugewise.core.gauges import SiteGauge
from gaugewise.core.kernels import Kernel
from gaugewise.core.library import Library
from gaugewise.core.limits import count_text, memory_budget
from gaugewise.core.space import Space
from gaugewise.models.description import Description

MAX_COEFFICIENTS = 1_000_000
MAX_CENTRED_WEIGHTS = 4096


def require_samplable(kernel: Kernel, library: Library) -> None:
    size = sum(basis_size(term, library.counts > 0) for term in kernel.terms)
    if size > MAX_COEFFICIENTS:
        raise LimitError(
            f"The space is too large to sample with this kernel: its model has {count_text(size)} "
            f"free weights, and the limit is {MAX_COEFFICIENTS:,}. Use a low-order kernel, such as "
            "additive or neighbour, or the closed form (fit), which needs no weights."
        )


def require_centred(space: Space) -> None:
    if (count := math.prod((space.sizes + 1).tolist())) > MAX_CENTRED_WEIGHTS:
        raise LimitError(
            f"The space is too large to sample in the centred form: it has {count_text(count)} "
            f"weights, and the limit is {MAX_CENTRED_WEIGHTS:,}. Use the kronecker form."
        )


def stored_order(description: Description, gauge: SiteGauge, n_draws: int) -> int:
    """The highest order, up to 2, that the model has and whose draws take little memory."""
    words = [term.expansion.words for term in description.terms]
    top = max(2 if own is None else int(np.count_nonzero(own, axis=1).max()) for own in words)
    counts = np.cumsum(
        count_by_order(gauge.listed.sum(axis=1), min(top, 2) if gauge.eta == 1 else 2)
    )
    return max(0, int((8.0 * n_draws * counts <= memory_budget() / 16).sum()) - 1)
