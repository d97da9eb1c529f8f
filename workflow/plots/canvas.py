"""Lets ArviZ draw on our own axes, so that its plots stay out of pyplot too."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from gaugewise.plots.style import Plot


def draw_with_arviz(
    name: str,
    tree: xr.DataTree | xr.Dataset,
    data: xr.Dataset,
    figure: Plot,
    axes: xr.DataArray,
    aesthetics: dict[str, Any],
    **options: Any,
) -> None:
    """Run ArviZ's plot `name` on `tree`. `aesthetics` and `axes` follow the dims of `data`."""
    import arviz_plots

    layout = xr.Dataset({"figure": ((), np.array(figure, object)), "plot": axes})
    canvas = arviz_plots.PlotCollection(
        data, xr.DataTree(layout), backend="matplotlib", **aesthetics
    )
    plot: Callable[..., Any] = getattr(arviz_plots, name)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # From xarray.
        plot(tree, plot_collection=canvas, backend="matplotlib", **options)


def one_panel(figure: Plot) -> xr.DataArray:
    return xr.DataArray(np.array(figure.add_subplot(), object))
