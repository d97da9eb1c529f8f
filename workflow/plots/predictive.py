"""ArviZ's checks of a sampled model against its own measurements, on a sample of the rows."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from matplotlib.lines import Line2D
from scipy.special import logsumexp

from gaugewise.core.arrays import Floats
from gaugewise.core.posterior import Posterior
from gaugewise.core.rows import Rows
from gaugewise.plots import style
from gaugewise.plots.canvas import draw_with_arviz, one_panel
from gaugewise.plots.chains import sampled
from gaugewise.plots.outcomes import Outcomes
from gaugewise.plots.selection import caveat, some_rows
from gaugewise.plots.style import Plot, styled

_MOST_ROWS = 1000
_REPLICATES = 30
_GOOD_K = 0.7


@dataclass(frozen=True, eq=False)
class Replicates:
    """Real and simulated scores. The plots here take it in place of a fit, to share the work."""

    real: Floats
    simulated: Floats
    """(draws, rows), as is `log_density`."""
    log_density: Floats
    label: str
    note: str

    @classmethod
    def of(cls, fit: Posterior | Replicates) -> Replicates:
        if isinstance(fit, Replicates):
            return fit
        fit = sampled(fit)
        rows = some_rows(len(fit.data), _MOST_ROWS)
        outcomes = Outcomes(fit, rows)
        latent = fit.draws(Rows.sequences(fit.space, fit.data.codes[rows]))
        density = fit.observation.log_density(latent, fit.values, outcomes.observed)
        note = f"From {len(rows):,} of {len(fit.data):,} rows. {caveat(fit)}".strip()
        return cls(*outcomes.scores(latent, fit.values), density, outcomes.label, note)

    @cached_property
    def left_out(self) -> tuple[Floats, Floats]:
        """PSIS log weights that take each row out of the posterior, and each row's Pareto k."""
        from arviz_stats.base import array_stats

        with warnings.catch_warnings(action="ignore"):  # The caller reports the doubtful rows.
            log_weights, k = array_stats.psislw(self.log_density.T)
        return log_weights.T - logsumexp(log_weights, axis=1), k

    @property
    def unreliable(self) -> int:
        return int((~(self.left_out[1] <= _GOOD_K)).sum())

    @property
    def log_predictive_density(self) -> Floats:
        return logsumexp(self.left_out[0] + self.log_density, axis=0)

    @property
    def pit(self) -> Floats:
        """Each row's place in its leave-one-out predictive distribution; ties fall at random."""
        weights = np.exp(self.left_out[0])
        below = (weights * (self.simulated < self.real)).sum(axis=0)
        tied = (weights * (self.simulated == self.real)).sum(axis=0)
        return below + np.random.default_rng(0).random(len(tied)) * tied


@styled
def predictive_check(fit: Posterior | Replicates) -> Plot:
    """The distribution of the measurements, over those of tables simulated from the posterior."""
    replicates = Replicates.of(fit)
    simulated = replicates.simulated[some_rows(len(replicates.simulated), _REPLICATES)]
    draws = xr.Dataset({"y": (("sample", "row"), simulated)}, {"sample": range(len(simulated))})
    chain = draws.rename(sample="draw").expand_dims(chain=[0])
    observed = xr.Dataset({"y": ("row", replicates.real)})
    figure = Plot(4.8, 2.7)
    draw_with_arviz(
        "plot_ppc_dist",
        xr.DataTree.from_dict({"posterior_predictive": chain, "observed_data": observed}),
        draws,
        figure,
        one_panel(figure),
        {"aes": {"overlay_ppc": ["sample"]}},
        kind="ecdf",
        num_samples=len(simulated),
        visuals={
            "title": False,
            "remove_axis": False,
            "predictive_dist": {"color": style.SKY, "width": 0.7},
            "observed_dist": {"color": style.INK},
        },
    )
    axes = figure.axes[0]
    low, high = replicates.real.min(), replicates.real.max()
    margin = 0.15 * (high - low) or 1.0
    axes.set(
        xlabel=replicates.label, ylabel="Share of rows below", xlim=(low - margin, high + margin)
    )
    handles = [Line2D([], [], color=colour) for colour in (style.INK, style.SKY)]
    axes.legend(handles, ["Measured", f"{len(simulated)} simulated tables"])
    figure.caption("A model that fits has the black line among the blue ones.", replicates.note)
    return figure


@styled
def loo_pit(fit: Posterior | Replicates) -> Plot:
    """Whether each measurement falls where the model, fitted without it, expects."""
    replicates = Replicates.of(fit)
    edge = 0.5 / len(replicates.simulated)  # The draws cannot resolve a smaller chance.
    values = xr.Dataset({"y": ("row", np.clip(replicates.pit, edge, 1 - edge))})
    figure = Plot(4.8, 2.7)
    draw_with_arviz(
        "plot_ecdf_pit",
        xr.DataTree.from_dict({"loo_pit": values}),
        values,
        figure,
        one_panel(figure),
        {},
        group="loo_pit",
        sample_dims=["row"],
        envelope_prob=0.99,
        visuals={
            "title": False,
            "remove_axis": False,
            "ecdf_lines": {"color": style.BLUE},
            "p_value_text": {"size": 8},
            "suspicious_points": {"color": style.VERMILION, "size": 8},
        },
    )
    limits = 1.15 * np.array(figure.axes[0].get_ylim())
    figure.axes[0].set(xlabel="LOO-PIT", ylabel="ECDF less uniform", ylim=limits)
    figure.caption(
        "Calibrated predictions stay near zero; points mark where ArviZ's test finds that they do "
        "not. A rise and then a dip means intervals that are too narrow, and the reverse too wide.",
        replicates.note,
        f"PSIS is unreliable for {replicates.unreliable:,} of them." * bool(replicates.unreliable),
    )
    return figure
