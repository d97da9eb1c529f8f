"""Figures of fits. Each function returns a Matplotlib figure; none needs pyplot or a display."""

from gaugewise.plots.chains import energy, ess, forest, rank, trace
from gaugewise.plots.distance import correlation
from gaugewise.plots.intervals import variance, weights
from gaugewise.plots.pairs import interactions
from gaugewise.plots.predictions import curve, held_out
from gaugewise.plots.predictive import loo_pit, predictive_check
from gaugewise.plots.routes import agreement
from gaugewise.plots.sites import heatmap, logo

__all__ = [
    "agreement",
    "correlation",
    "curve",
    "energy",
    "ess",
    "forest",
    "heatmap",
    "held_out",
    "interactions",
    "logo",
    "loo_pit",
    "predictive_check",
    "rank",
    "trace",
    "variance",
    "weights",
]
