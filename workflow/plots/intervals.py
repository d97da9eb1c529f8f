"""Estimates with their intervals: the strongest weights, and shares of variance."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge
from gaugewise.core.posterior import Posterior
from gaugewise.core.space import Position
from gaugewise.plots import style
from gaugewise.plots.selection import Selection, caveat, largest
from gaugewise.plots.style import Plot, literal, styled

_MOST_ORDERS = 8


@styled
def weights(
    fit: Posterior | Selection | pd.DataFrame,
    gauge: Gauge | str | None = None,
    *,
    top: int = 20,
    condition: str | None = None,
    positions: Iterable[Position] | None = None,
) -> Plot:
    """The `top` largest weights of order 1 and of order 2, with 95% intervals.

    A table from `fit.weights` may stand in for the fit, and gets a panel for each of its orders.
    """
    if isinstance(fit, pd.DataFrame):
        if missing := {"feature", "order", "mean", "lower", "upper", "scale"} - set(fit):
            raise InputError(f"This is no table of weights: it lacks {', '.join(sorted(missing))}.")
        groups = [group for order, group in fit.groupby("order") if order]
        if not groups:
            raise InputError("The table has no weights other than the constant.")
        tables = [group.iloc[largest(group["mean"].to_numpy(), top)] for group in groups]
        scale, notes = fit["scale"].iloc[0], [f"Gauge: {fit.attrs.get('gauge', 'not stated')}."]
        notes.append(fit.attrs.get("conditioning", ""))
    else:
        chosen = Selection.of(fit, gauge, condition, positions)
        tables = [table for order in (1, 2) if len(table := chosen.strongest(order, top))]
        scale, notes = chosen.fit.scale, [chosen.note, chosen.pairs.note if chosen.pairs else ""]
        if any((table["sequences"] == 0).any() for table in tables):
            notes.insert(0, "† No measured sequence has this; the weight is an extrapolation.")
    columns, tallest = min(len(tables), 2), max(map(len, tables))
    rows = -(-len(tables) // columns)
    figure = Plot(style.WIDTH if columns > 1 else 4.8, rows * (0.9 + 0.145 * tallest))
    for index, table in enumerate(tables):
        axes = figure.add_subplot(rows, columns, index + 1)
        table = table.sort_values("mean", ascending=False)
        unseen = table["sequences"] == 0 if "sequences" in table else np.zeros(len(table), bool)
        draw_intervals(axes, table, np.where(unseen, "† ", "") + table["feature"])
        order = table["order"].iloc[0]
        title = {1: "Single sites", 2: "Pairs of sites"}.get(order, f"Order {order}")
        axes.set(title=title, xlabel=style.weight_label(scale))
    figure.caption(
        "The largest weights, with 95% intervals; an open circle's includes zero.", *notes
    )
    return figure


def draw_intervals(axes: Axes, table: pd.DataFrame, labels: Iterable[object]) -> None:
    at = np.arange(len(table))
    colours = np.where(table["mean"] > 0, style.VERMILION, style.BLUE)
    unsure = (table["lower"] <= 0) & (table["upper"] >= 0)
    axes.axvline(0, color=style.GREY, linewidth=0.7)
    axes.hlines(at, table["lower"], table["upper"], list(colours), linewidth=1.4)
    faces = np.where(unsure, "white", colours)
    axes.scatter(table["mean"], at, 13, faces, edgecolors=list(colours), linewidths=0.9, zorder=3)
    axes.set_yticks(at, [literal(label) for label in labels])
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color="#EEEEEE", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)


@styled
def variance(fit: Posterior | pd.DataFrame, *, top: int = 10) -> Plot:
    """Shares of the function's variance by order, and for the `top` sites and pairs of sites.

    The table from `fit.variance_shares` may stand in for the fit.
    """
    shares = fit if isinstance(fit, pd.DataFrame) else fit.variance_shares()
    orders = shares[shares["kind"] == "order"]
    panels = {"By order": orders.iloc[:_MOST_ORDERS]}
    for kind, title in (("site", "Single sites"), ("pair", "Pairs of sites")):
        own = shares[(shares["kind"] == kind) & (shares["upper"] > 1e-12)]
        if len(own):
            panels[title] = own.iloc[largest(own["mean"].to_numpy(), top)]
    figure = Plot(height=1.0 + 0.17 * max(4, *map(len, panels.values())))
    for axes, (title, table) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        at = np.arange(len(table))
        axes.barh(at, 100 * table["mean"], 0.7, color=style.SKY)
        axes.hlines(at, 100 * table["lower"], 100 * table["upper"], style.INK, linewidth=1.2)
        axes.set_yticks(at, [literal(part, 20) for part in table["part"]])
        axes.xaxis.set_major_formatter("{x:g}%")
        axes.locator_params(axis="x", nbins=4)
        axes.set(title=title, xlabel="Share of variance", ylim=(len(table) - 0.4, -0.6))
    rest = orders["mean"].iloc[_MOST_ORDERS:]
    figure.caption(
        f"Means with 95% intervals, over sequences with letters from pi ({shares['pi'].iloc[0]}).",
        f"Higher orders hold {rest.sum():.1%}." if len(rest) else "",
        shares.attrs.get("method", ""),
        "" if isinstance(fit, pd.DataFrame) else caveat(fit),
    )
    return figure
