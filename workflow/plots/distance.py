"""Whether the prior decorrelates with distance as the data do."""

from __future__ import annotations

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.spatial.distance import pdist

from gaugewise.core.errors import InputError
from gaugewise.core.gaussian import centred_draws
from gaugewise.core.posterior import Posterior
from gaugewise.core.rows import Rows
from gaugewise.plots import style
from gaugewise.plots.outcomes import Outcomes
from gaugewise.plots.selection import some_rows
from gaugewise.plots.style import Plot, styled
from gaugewise.sampled import SampledFit

_MOST_ROWS = 1200
_MOST_PAIRS = 20_000
_LEAST_PAIRS = 10
_MOST_DISTANCES = 30
_TABLES = 200


@styled
def correlation(fit: Posterior) -> Plot:
    """The correlation of measurements by Hamming distance, beside tables drawn from the prior.

    The simulated tables have the same sequences and noise, so uneven libraries compare fairly.
    """
    description = fit.description if isinstance(fit, SampledFit) else None
    if description and description.interactions:
        raise InputError("A sparse prior has no kernel to set beside the data's correlation.")
    rows, rng = some_rows(len(fit.data), _MOST_ROWS), np.random.default_rng(0)
    codes, outcomes = fit.data.codes[rows], Outcomes(fit, rows)
    latent = centred_draws(fit.prior.kernel.gram(codes), _TABLES, rng).T
    latent -= latent.mean(axis=1, keepdims=True)
    if outcomes.observation.standardises:
        latent /= latent.std(axis=1, keepdims=True)
    if not outcomes.observation.is_gaussian:  # Then the level matters, through a floor or a curve.
        latent += fit.means(Rows.sequences(fit.space, codes)).mean()
    scores = np.vstack(outcomes.scores(latent)).T
    scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-300)

    first, second = np.triu_indices(len(rows), 1)
    distance = np.rint(pdist(codes, "hamming") * fit.space.length).astype(int)
    group = -(-distance // max(1, -(-np.ptp(distance) // _MOST_DISTANCES))) if len(first) else first
    at, values = [], []
    for value in np.flatnonzero(np.bincount(group) >= _LEAST_PAIRS):
        pairs = np.flatnonzero(group == value)
        pairs = pairs[some_rows(len(pairs), _MOST_PAIRS)]
        at.append(distance[pairs].mean())
        values.append(
            np.einsum("pt,pt->t", scores[first[pairs]], scores[second[pairs]]) / len(pairs)
        )
    if len(at) < 2:
        raise InputError("Too few pairs of sequences lie at different distances to show a trend.")
    real, simulated = np.array(values)[:, 0], np.array(values)[:, 1:]

    figure = Plot(4.8, 2.8)
    axes = figure.add_subplot()
    axes.axhline(0, color=style.GREY, linewidth=0.7)
    lower, middle, upper = np.quantile(simulated, [0.025, 0.5, 0.975], axis=1)
    axes.fill_between(at, lower, upper, color=style.SKY, alpha=0.3, linewidth=0)
    axes.plot(at, middle, color=style.BLUE, label="Prior: median and 95% range")
    axes.plot(at, real, "o", color=style.INK, markersize=4, label="Data")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Hamming distance", ylabel="Correlation")
    axes.legend()
    figure.caption(
        f"Mean product of standardised scores over pairs among {len(rows):,} of {len(fit.data):,} "
        f"rows, and the same for {_TABLES} tables simulated from the prior, with noise.",
        "The kernel is at its starting values." if description and description.sampled else "",
    )
    return figure
