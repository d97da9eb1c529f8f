"""ArviZ's plots of chains, for the few weights that say most: the slowest and the strongest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.lines import Line2D

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.features import Features, count_by_order
from gaugewise.core.gauges import Gauge
from gaugewise.core.posterior import Posterior
from gaugewise.diagnosis import ENOUGH_ESS, LEAST_BFMI, Diagnosis, diagnose
from gaugewise.plots import style
from gaugewise.plots.canvas import draw_with_arviz, one_panel
from gaugewise.plots.selection import Selection, largest
from gaugewise.plots.style import Plot, literal, styled
from gaugewise.sampled import SampledFit

_MOST_PANELS = 24
_MOST_LISTED = 200_000


@dataclass(frozen=True, eq=False)
class Watched:
    """The draws of a few quantities. Plots take it in place of a fit, to share the work."""

    fit: SampledFit
    diagnosis: Diagnosis
    labels: list[str]
    reasons: list[str]
    draws: Floats
    """(chains, draws, quantities)."""
    note: str

    @classmethod
    def of(
        cls,
        fit: Posterior | Watched,
        gauge: Gauge | str | None = None,
        features: Iterable[str] | None = None,
        diagnosis: Diagnosis | None = None,
    ) -> Watched:
        """`features`, or else the worst by R-hat and by ESS and then the strongest weights."""
        if isinstance(fit, Watched):
            return fit
        fit = sampled(fit)
        chosen = Selection(fit, gauge)
        if diagnosis is None:
            listable = sum(count_by_order(chosen.listed.sum(axis=1), 2)) <= _MOST_LISTED
            diagnosis = diagnose(fit, gauge, 2 if listable else 1)
        table, parameters = diagnosis.table, fit.parameter_draws
        reasons: dict[str, str] = {}
        if features is not None:
            reasons = dict.fromkeys([features] if isinstance(features, str) else features, "")
            if not 0 < len(reasons) <= _MOST_PANELS:
                raise InputError(f"Name between 1 and {_MOST_PANELS} features, not {len(reasons)}.")
        else:
            for column, sign, reason in (
                ("r_hat", -1, "highest R-hat"),
                ("ess_bulk", 1, "lowest bulk ESS"),
                ("ess_tail", 1, "lowest tail ESS"),
            ):
                if len(known := table[column].dropna()):
                    reasons.setdefault(str((sign * known).idxmin()), reason)
            means = fit.means(chosen.rows(chosen.single_words))
            for label in Features(fit.space, chosen.single_words[largest(means, 6)]).labels:
                if len(reasons) < 6:
                    reasons.setdefault(label, "strong")
        names = [label for label in reasons if label not in parameters]
        if names:
            drawn = fit.draws(chosen.rows(fit.features(gauge, 0, names)[1].words))
            parameters |= dict(zip(names, drawn.T.reshape(-1, *fit.shape), strict=True))
        draws = np.stack([parameters[label] for label in reasons], axis=-1)
        return cls(fit, diagnosis, list(reasons), list(reasons.values()), draws, chosen.note)

    @property
    def dataset(self) -> xr.Dataset:
        dims = ("chain", "draw", "quantity")
        coords = {dim: np.arange(n) for dim, n in zip(dims, self.draws.shape, strict=True)}
        return xr.Dataset({"value": (dims, self.draws)}, coords)

    @property
    def colours(self) -> list[str]:
        return list(islice(cycle(style.COLOURS), len(self.draws)))

    def panels(self, name: str, by_chain: bool, extra_rows: int = 0, **options: Any) -> Plot:
        """ArviZ's plot `name`, with a panel for each quantity, below `extra_rows` left empty."""
        columns = 3 if extra_rows else min(3, len(self.labels))
        rows = -(-len(self.labels) // columns) + extra_rows
        figure = Plot(height=0.3 + 1.6 * rows)
        grid = figure.add_gridspec(rows, columns)
        axes = [figure.add_subplot(grid[extra_rows * columns + i]) for i in range(len(self.labels))]
        data = self.dataset
        stats = self.fit.samples["sample_stats"]["diverging"].values
        diverging = xr.Dataset(
            {"diverging": (("chain", "draw"), stats)}, data.drop_dims("quantity").coords
        )
        draw_with_arviz(
            name,
            xr.DataTree.from_dict({"posterior": data, "sample_stats": diverging}),
            data,
            figure,
            xr.DataArray(np.array(axes, object), {"quantity": data["quantity"]}),
            {"aes": {"color": ["chain"], "overlay": ["chain"]}, "color": self.colours}
            if by_chain
            else {"aes": {"overlay": ["chain"]}},
            visuals={"title": False, **options.pop("visuals", {})},
            **options,
        )
        for index, (panel, label) in enumerate(zip(axes, self.labels, strict=True)):
            reason = self.reasons[index]
            panel.set_title(literal(label, 30) + (f"\n{reason}" if reason else ""), size=8)
            if index < len(axes) - columns:
                panel.set_xlabel("")
            if index % columns:
                panel.set_ylabel("")
        return figure


@styled
def trace(
    fit: Posterior | Watched,
    gauge: Gauge | str | None = None,
    features: Iterable[str] | None = None,
) -> Plot:
    """Draws in order, a colour for each chain. `features` names weights or sampled parameters."""
    watched = Watched.of(fit, gauge, features)
    figure = watched.panels("plot_trace", True, visuals={"trace": {"width": 0.35, "alpha": 0.75}})
    figure.caption(
        "Chains that have mixed overlap, with no drift. Black ticks are divergences.", watched.note
    )
    return figure


@styled
def rank(
    fit: Posterior | Watched,
    gauge: Gauge | str | None = None,
    features: Iterable[str] | None = None,
) -> Plot:
    """How far each chain's ranks, among all the draws, are from uniform."""
    watched = Watched.of(fit, gauge, features)
    if len(watched.draws) < 2:
        raise InputError("A rank plot compares chains, and this fit has one.")
    visuals = {"remove_axis": False}
    figure = watched.panels("plot_rank", True, envelope_prob=0.99, visuals=visuals)
    for axes in figure.axes:  # Lift the p value clear of the lines.
        reach = axes.get_ylim()[1]
        axes.set_ylim(-1.1 * reach, 1.4 * reach)
        for text in axes.texts:
            text.set(y=1.22 * reach, size=7)
    for axes in figure.axes[::3]:
        axes.set_ylabel("ECDF less uniform")
    figure.caption(
        "A line for each chain. Mixed chains stay near zero; black points mark where ArviZ's test "
        f"finds that they do not. The worst of {len(watched.diagnosis.table):,} quantities may "
        "fail it by chance.",
        watched.note,
    )
    return figure


@styled
def ess(
    fit: Posterior | Watched,
    gauge: Gauge | str | None = None,
    features: Iterable[str] | None = None,
) -> Plot:
    """ESS and R-hat over all the quantities diagnosed, and ESS by quantile for a few."""
    watched = Watched.of(fit, gauge, features)
    visuals = {"ess": {"size": 10}}
    figure = watched.panels(
        "plot_ess", False, 1, kind="quantile", n_points=10, min_ess=ENOUGH_ESS, visuals=visuals
    )
    for axes in figure.axes:
        axes.set_ylim(0, 1.08 * axes.dataLim.y1)
    table, cell = watched.diagnosis.table, figure.axes[0].get_subplotspec()
    assert cell is not None
    top = cell.get_gridspec()
    for index, (column, label) in enumerate(
        (("ess_bulk", "Bulk ESS"), ("ess_tail", "Tail ESS"), ("r_hat", "R-hat"))
    ):
        axes, values = figure.add_subplot(top[0, index]), table[column].to_numpy()
        axes.hist(values[np.isfinite(values)], 30, color=style.SKY)
        axes.axvline(1.01 if column == "r_hat" else ENOUGH_ESS, color=style.GREY, linestyle="--")
        axes.locator_params(nbins=4)
        axes.set(xlabel=label, ylabel="" if index else "Quantities")
    figure.caption(
        f"Top: all {len(table):,} quantities diagnosed. Dashed lines are the usual targets, an ESS "
        f"above {ENOUGH_ESS} and an R-hat below 1.01; among many, a few pass that by chance.",
        watched.note,
    )
    return figure


@styled
def forest(
    fit: Posterior | Watched,
    gauge: Gauge | str | None = None,
    features: Iterable[str] | None = None,
) -> Plot:
    """Each chain's own 50% and 95% intervals, in units of the pooled posterior."""
    watched = Watched.of(fit, gauge, features)
    data, (chains, _, count) = watched.dataset, watched.draws.shape
    mean, sd = data.mean(("chain", "draw")), data.std(("chain", "draw"))
    data = (data - mean) / sd.where(sd > 0, 1)
    figure = Plot(6.0, 0.8 + count * (0.16 + 0.06 * chains))
    unused, axes = Plot().add_subplot(), figure.add_subplot()  # ArviZ wants a panel for labels.
    offsets = (np.arange(chains) - (chains - 1) / 2) * 0.7 / chains
    heights = xr.DataArray(offsets, {"chain": data["chain"]}) + data["quantity"]
    aesthetics = xr.DataTree.from_dict(
        {
            "y": xr.Dataset({"mapping": heights}),
            "alpha": xr.Dataset({"mapping": ("chain", np.ones(chains))}, {"chain": data["chain"]}),
            "color": xr.Dataset({"mapping": ("chain", watched.colours)}, {"chain": data["chain"]}),
        }
    )
    draw_with_arviz(
        "plot_forest",
        xr.DataTree.from_dict({"posterior": data}),
        data.expand_dims(column=["labels", "forest"]),
        figure,
        xr.DataArray(np.array([unused, axes], object), {"column": ["labels", "forest"]}),
        {"aes_dt": aesthetics},
        ci_probs=(0.5, 0.95),
        ci_kind="eti",
        labels=[],
        visuals={"remove_axis": False, "point_estimate": {"size": 8}},
    )
    labels = [
        f"{literal(label, 30)} ({centre:.3g} ± {spread:.2g})"
        for label, centre, spread in zip(watched.labels, mean["value"], sd["value"], strict=True)
    ]
    axes.set_yticks(range(count), labels)
    axes.set(xlabel="Distance from the pooled mean, in sds", ylim=(count - 0.5, -0.5))
    handles = [Line2D([], [], color=colour) for colour in watched.colours]
    figure.legend(handles, [f"Chain {i + 1}" for i in range(chains)], loc="outside right upper")
    figure.caption("50% and 95% intervals, which line up when the chains agree.", watched.note)
    return figure


@styled
def energy(fit: Posterior) -> Plot:
    """The energy's distribution beside that of its changes. Alike, they show free movement."""
    from arviz_stats.base import array_stats

    stats = sampled(fit).samples["sample_stats"].to_dataset()[["energy"]]
    figure, kinds = Plot(4.8, 2.5), ["marginal", "transition"]
    axes = one_panel(figure)
    colours = [style.BLUE, style.ORANGE]
    draw_with_arviz(
        "plot_energy",
        xr.DataTree.from_dict({"sample_stats": stats}),
        xr.Dataset({"Energy": (("energy",), [0, 0])}, {"energy": kinds}),
        figure,
        axes.expand_dims(column=["energy"]),
        {"aes": {"color": ["energy"]}, "color": colours},
        show_bfmi=False,
        visuals={"legend": False, "title": False},
    )
    panel = figure.axes[0]
    panel.legend([Line2D([], [], color=c) for c in colours], ["Energy", "Change in a step"])
    panel.set_xlabel("Energy, less its mean")
    bfmi = ", ".join(f"{value:.2f}" for value in array_stats.bfmi(stats["energy"].values))
    figure.caption(f"BFMI by chain: {bfmi}. Under {LEAST_BFMI}, the tails may be thinly sampled.")
    return figure


def sampled(fit: Posterior) -> SampledFit:
    if not isinstance(fit, SampledFit):
        raise InputError("This plot is of MCMC draws, so it needs a fit from `sample`.")
    return fit
