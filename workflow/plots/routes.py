"""MCMC against the closed form."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from gaugewise.plots import style
from gaugewise.plots.style import Plot, shortened, styled

if TYPE_CHECKING:
    from gaugewise.validation import Validation


@styled
def agreement(validation: Validation) -> Plot:
    """Both routes' means and sds, and their differences in units of Monte Carlo error."""
    table, limit = validation.table, validation.threshold
    free = table[table["sd"] > 0]
    figure = Plot(height=2.7)
    means, sds, scores = figure.subplots(1, 3)
    size = 14 if len(table) < 300 else 4
    for axes, name, rows in ((means, "mean", table), (sds, "sd", free)):
        outside = rows[f"z_{name}"].abs() > limit
        for part, colour, marker in ((~outside, style.BLUE, "o"), (outside, style.VERMILION, "X")):
            points = rows.loc[part, name], rows.loc[part, f"sampled_{name}"]
            axes.scatter(*points, size, colour, marker=marker, linewidths=0, rasterized=True)
        if len(rows):
            ends = [rows[name].min(), rows[name].max()]
            axes.plot(ends, ends, color=style.GREY, linewidth=0.7, zorder=0)
        axes.set(title=f"Posterior {name}s", xlabel="Closed form", ylabel="MCMC")
        axes.locator_params(nbins=5)
    if len(free) and free["sd"].max() > 20 * free["sd"].min():
        sds.set(xscale="log", yscale="log")
        for axis in (sds.xaxis, sds.yaxis):
            axis.set_major_locator(LogLocator(numticks=5))
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())

    reach = 1.5 * limit
    edges = np.linspace(-reach, reach, 61 if len(free) > 1000 else 25)
    for name, colour, line in (("mean", style.BLUE, "-"), ("sd", style.ORANGE, "--")):
        counts = np.histogram(free[f"z_{name}"].clip(-reach, reach), edges)[0]
        density = counts / max(len(free), 1) / (edges[1] - edges[0])
        scores.stairs(density, edges, color=colour, linestyle=line, label=f"{name}s")
    z = np.linspace(-reach, reach, 200)
    scores.fill_between(
        z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), color=style.PALE, linewidth=0, zorder=0
    )
    for side in (-limit, limit):
        scores.axvline(side, ymax=0.7, color=style.VERMILION, linestyle=":")
    scores.set(title="Differences", xlabel="z (Monte Carlo errors)", yticks=[])
    scores.spines["left"].set_visible(False)
    scores.legend(loc="upper right", handlelength=1.2, borderaxespad=0, handletextpad=0.4)
    failed = "; ".join(validation.checks.loc[~validation.checks["passed"], "check"])
    figure.suptitle(f"Verdict: {validation.verdict}", x=0.01, ha="left", size=10, weight="bold")
    figure.caption(
        f"{len(table):,} weights. Monte Carlo error alone is no wider than the grey curve, and "
        f"stays within the dotted lines (|z| = {limit:.2f}); weights beyond them are crosses.",
        f"Failed checks: {failed}." if failed else "",
        f"Gauge: {shortened(validation.gauge, 120)}.",
    )
    return figure
