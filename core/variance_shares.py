"""How a function's variance over sequence space divides among orders, sites and pairs of sites."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gaugewise.core.arrays import Floats, Mask
from gaugewise.core.basis import grid_size
from gaugewise.core.expansion import Expansion
from gaugewise.core.features import Features, count_by_order
from gaugewise.core.gauges import SiteGauge
from gaugewise.core.kernels import InteractionKernel, Kernel
from gaugewise.core.rows import Rows

if TYPE_CHECKING:
    from gaugewise.core.posterior import Posterior

_MAX_GRID = 200_000
_MAX_JOINT = 6000
_MAX_PAIR_WEIGHTS = 1_000_000
_SAMPLED_SEQUENCES = 1500

type Parts = tuple[dict[str, Floats], Floats, Floats, str]
"""Draws of the variance by order, by site and by pair, and how they were made."""


def variance_shares(
    fit: Posterior, gauge: SiteGauge, draws: int, rng: np.random.Generator
) -> pd.DataFrame:
    letters = gauge.pi > 0
    sites = np.flatnonzero(letters.sum(axis=1) > 1)
    if grid_size(letters) <= (_MAX_GRID if fit.draws_many_rows(letters) else _MAX_JOINT):
        by_order, by_site, by_pair, method = _on_grid(fit, gauge, letters, draws, rng)
    else:
        by_order, by_site, by_pair, method = _from_weights(fit, gauge, letters, draws, rng)
    names = [str(fit.space.positions[site]) for site in sites]
    pairs = [f"{a} {b}" for a, b in combinations(names, 2)][: len(by_pair)]
    total = np.sum(list(by_order.values()), axis=0)
    shares = np.vstack([*by_order.values(), by_site, by_pair]) / np.where(total > 0, total, 1)
    lower, upper = np.quantile(shares, [0.025, 0.975], axis=1)
    table = pd.DataFrame(
        {
            "kind": ["order"] * len(by_order) + ["site"] * len(names) + ["pair"] * len(pairs),
            "part": [*by_order, *names, *pairs],
            "mean": shares.mean(axis=1),
            "sd": shares.std(axis=1, ddof=1),
            "lower": lower,
            "upper": upper,
            "pi": gauge.gauge.pi if isinstance(gauge.gauge.pi, str) else "given",
        }
    )
    table.attrs.update(method=method, variance=float(total.mean()), conditioning=fit.conditioning)
    return table


def _on_grid(
    fit: Posterior, gauge: SiteGauge, letters: Mask, count: int, rng: np.random.Generator
) -> Parts:
    """Draw every coefficient of a basis that is orthonormal under pi, and add up their squares."""
    tables = np.zeros((*letters.shape, letters.shape[1]))
    for site, covered in enumerate(letters):
        root = np.sqrt(gauge.pi[site, covered])
        rotation = np.linalg.qr(root[:, None], mode="complete")[0]
        tables[site][np.ix_(range(len(root)), covered)] = rotation.T * root
    words = Expansion(letters, tables, None).all_words
    squares = np.square(fit.draws(Rows(tables, words), count, rng)).T
    inside = words[:, letters.sum(axis=1) > 1] > 0
    orders, n_sites = inside.sum(axis=1), inside.shape[1]
    by_order = {str(k): squares[orders == k].sum(axis=0) for k in range(1, n_sites + 1)}
    by_site = inside[orders == 1].T @ squares[orders == 1]
    paired, of_pairs = inside[orders == 2], squares[orders == 2]
    by_pair = [(paired[:, p] & paired[:, q]) @ of_pairs for p, q in combinations(range(n_sites), 2)]
    method = "Exact for each posterior draw."
    return by_order, by_site, np.reshape(by_pair, (-1, squares.shape[1])), method


def _from_weights(
    fit: Posterior, gauge: SiteGauge, letters: Mask, count: int, rng: np.random.Generator
) -> Parts:
    """Orders 1 and 2 come from their weights, and the rest from random sequences."""
    space = fit.space
    letters = letters & (letters.sum(axis=1, keepdims=True) > 1)
    counts = count_by_order(letters.sum(axis=1), 2)
    has_pairs = counts[2] <= _MAX_PAIR_WEIGHTS
    features = Features.up_to(space, letters, 2 if has_pairs else 1)
    rows, orders = features.rows(gauge), features.orders
    chances = rows.product(np.c_[np.ones(space.length), gauge.pi])
    is_joint = len(features) <= _MAX_JOINT
    n_drawn = len(features) if is_joint else sum(counts[:2])
    codes = np.array([rng.choice(len(pi), _SAMPLED_SEQUENCES, p=pi) for pi in gauge.pi], np.int16).T
    sequences = Rows.sequences(space, np.ascontiguousarray(codes))
    weights, values = np.split(fit.draws(rows[:n_drawn].joined(sequences), count, rng).T, [n_drawn])
    values -= Expansion.one_hot(space, features.words[:n_drawn]).apply(sequences, weights)
    # Random weights on the sequences put their sampling error into the intervals.
    rest = (rng.dirichlet(np.ones(len(values)), values.shape[1]).T * values**2).sum(axis=0)

    inside = features.words > 0
    starts = np.flatnonzero(np.r_[True, (inside[1:] != inside[:-1]).any(axis=1)])
    squares = chances[:n_drawn, None] * weights**2
    by_set = np.add.reduceat(squares, starts[starts < n_drawn], axis=0)
    n_sites = int((orders[starts] == 1).sum())
    by_site, by_pair = by_set[1 : 1 + n_sites], by_set[1 + n_sites :]
    if not has_pairs:
        method = f"Order 1 is exact for each draw; the rest is from {len(values):,} sequences."
        method += f" Pairs of sites are left out, since they have {counts[2]:,} weights."
        return {"1": by_site.sum(axis=0), "2+": rest}, by_site, by_pair, method
    method = f"Orders 1 and 2 are exact for each draw; the rest is from {len(values):,} sequences."
    if not is_joint:
        summary, pair_starts = fit.summary(rows[n_drawn:]), starts[starts >= n_drawn] - n_drawn
        mean, variance = (
            chances[n_drawn:] * summary[name].to_numpy() ** 2 for name in ("mean", "sd")
        )
        expected = np.add.reduceat(mean + variance, pair_starts)[:, None] + 1e-300
        spread = np.add.reduceat(4 * mean * variance + 2 * variance**2, pair_starts)[:, None]
        shape = 1 / np.maximum(spread / expected / expected, 1e-12)
        by_pair = rng.gamma(shape, expected / shape, (len(shape), len(rest)))
        # The difference of two estimates would show noise where the prior allows nothing.
        rest = np.maximum(rest - by_pair.sum(axis=0), 0) * _has_high_orders(fit.prior.kernel)
        method += " There are too many pair weights to draw jointly, so their expected variance is"
        method += " exact, but its interval takes them as independent."
    return (
        {"1": by_site.sum(axis=0), "2": by_pair.sum(axis=0), "3+": rest},
        by_site,
        by_pair,
        method,
    )


def _has_high_orders(kernel: Kernel) -> bool:
    return any(not isinstance(term, InteractionKernel) or term.order > 2 for term in kernel.terms)
