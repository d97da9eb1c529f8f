"""Predictions against measurements."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtri
from scipy.stats import binom

from gaugewise.analytic.cross_validation import CrossValidation, cross_validate
from gaugewise.analytic.laplace import LaplaceFit
from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.posterior import TAILS, Z_95, Posterior
from gaugewise.core.rows import Rows
from gaugewise.plots import style
from gaugewise.plots.outcomes import Outcomes
from gaugewise.plots.selection import caveat, some_rows
from gaugewise.plots.style import Plot, styled
from gaugewise.sampled import SampledFit

_MOST_POINTS = 8000
_MOST_BARS = 40


@styled
def held_out(fit: CrossValidation | GaussianProcess | LaplaceFit) -> Plot:
    """Held-out predictions against measurements, and how often their intervals hold.

    It takes the result of `cross_validate`, or a fit to run that on.
    """
    result = fit if isinstance(fit, CrossValidation) else cross_validate(fit)
    y, mean, sd = (result.table[name].to_numpy() for name in ("y", "mean", "sd_observed"))
    figure = Plot(height=3.1)
    points, coverage = figure.subplots(1, 2)
    shown = some_rows(len(y), _MOST_POINTS)
    _scatter(points, mean[shown], y[shown])
    bars = np.argsort(mean)[np.linspace(0, len(y) - 1, min(len(y), _MOST_BARS)).astype(int)]
    lower, upper = (mean[bars] + side * Z_95 * sd[bars] for side in (-1, 1))
    points.vlines(mean[bars], lower, upper, style.ORANGE, linewidth=0.7, alpha=0.7)
    points.plot(*[[mean.min(), mean.max()]] * 2, color=style.INK, linewidth=0.8)
    scores = result.scores
    title = f"R² {scores['r2']:.3f}, RMSE {scores['rmse']:.3g}"
    points.set(title=title, xlabel="Held-out prediction", ylabel="Measured y")

    levels = np.linspace(0.01, 0.99, 99)
    inside = np.searchsorted(np.sort(np.abs(y - mean) / sd), ndtri((1 + levels) / 2)) / len(y)
    chance = [binom.ppf(tail, len(y), levels) / len(y) for tail in TAILS]
    coverage.fill_between(levels, *chance, color=style.PALE, linewidth=0)
    coverage.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.7)
    coverage.plot(levels, inside, color=style.BLUE, linewidth=1.6)
    for axis in (coverage.xaxis, coverage.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    title = f"95% intervals hold {scores['coverage']:.1%}"
    coverage.set(title=title, xlabel="Stated chance of the interval", ylabel="Measurements inside")
    figure.caption(
        result.method,
        f"Left: {len(shown):,} of {len(y):,} rows, with 95% predictive intervals for {len(bars)}. "
        "Right: calibrated intervals stay in the grey band, and too narrow ones fall below it.",
    )
    return figure


@styled
def curve(fit: Posterior) -> Plot:
    """The global-epistasis curve, over the measurements at their latent values."""
    if not has_curve(fit):
        raise InputError("This fit has no curve. Fit with the global-epistasis model, or a curve.")
    rows = some_rows(len(fit.data), _MOST_POINTS // 2)
    outcomes = Outcomes(fit, rows)
    latent = fit.means(Rows.sequences(fit.space, fit.data.codes[rows]))
    grid = np.linspace(latent.min(), latent.max(), 120)
    figure = Plot(4.8, 3.2)
    axes = figure.add_subplot()
    scores = fit.data.y[rows]
    _scatter(axes, latent, scores, style.GREY)
    values = fit.values if isinstance(fit, SampledFit) else outcomes.values
    curves = outcomes.observation.response(grid[None], values)
    exposure = np.full(len(grid), np.median(outcomes.observed.exposure))
    if not outcomes.likelihood.eta_is_y:
        curves = outcomes.likelihood.moments(curves, values, exposure, fit.data)[0]
    if len(curves) > 1:
        band = np.quantile(curves, TAILS, axis=0)
        label = "95% interval of the curve"
        axes.fill_between(grid, *band, color=style.VERMILION, alpha=0.35, lw=0, label=label)
    middle = curves.mean(axis=0)
    axes.plot(grid, middle, color=style.VERMILION, linewidth=1.5, label="Curve")
    if outcomes.likelihood.eta_is_y:
        new = outcomes.likelihood.draw(
            np.tile(middle, (8000, 1)), outcomes.values, exposure, np.random.default_rng(0)
        )
        lines = axes.plot(grid, np.quantile(new, TAILS, axis=0).T, "--", color=style.BLUE, lw=0.8)
        lines[0].set_label("95% range of the noise")
    few = np.argsort(latent)[np.linspace(0, len(rows) - 1, 12).astype(int)]
    known = fit.summary(Rows.sequences(fit.space, fit.data.codes[rows[few]]))
    label = "95% intervals of some latents"
    axes.hlines(scores[few], known["lower"], known["upper"], style.INK, linewidth=1, label=label)
    axes.set(xlabel="Latent trait (posterior mean)", ylabel="y")
    axes.legend(loc="upper left")
    figure.caption(
        f"{len(rows):,} of {len(fit.data):,} rows. Each latent has seen its own measurement, so "
        "the scatter understates the error of a prediction.",
        "The curve is a point estimate." if len(curves) == 1 else "",
        "" if outcomes.likelihood.eta_is_y else "It is shown as the y expected of a typical row.",
        caveat(fit),
    )
    return figure


def has_curve(fit: Posterior) -> bool:
    holder = fit.description if isinstance(fit, SampledFit) else fit
    return getattr(getattr(holder, "observation", None), "curve", None) is not None


def _scatter(axes: Axes, x: Floats, y: Floats, colour: str = style.BLUE) -> None:
    size, alpha = (14, 0.8) if len(x) < 300 else (6, 0.5) if len(x) < 2000 else (3, 0.35)
    axes.scatter(x, y, size, colour, alpha=alpha, linewidths=0, rasterized=True)
