"""Whether chains can be trusted for the gauge-fixed weights, in plain words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtri

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge
from gaugewise.sampled import SampledFit

R_HAT = 1.01
ENOUGH_ESS = 400
LEAST_ESS = 100
LEAST_BFMI = 0.3
_MOST_CHECKED = 5000


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    table: pd.DataFrame
    """`r_hat`, `ess_bulk` and `ess_tail` for each weight and sampled parameter."""
    divergences: int
    bfmi: float
    """The lowest over the chains."""
    problems: tuple[str, ...]
    """Reasons not to trust the draws, each with what to change."""
    remarks: tuple[str, ...]

    @property
    def converged(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        table = self.table
        return "\n".join(
            [
                "The chains have converged."
                if self.converged
                else "The chains have NOT converged.",
                f"Over {len(table):,} quantities: highest R-hat {table['r_hat'].max():.3f}, "
                f"lowest bulk ESS {table['ess_bulk'].min():,.0f} "
                f"(median {table['ess_bulk'].median():,.0f}), "
                f"lowest tail ESS {table['ess_tail'].min():,.0f}.",
                f"Divergences: {self.divergences}. Lowest energy BFMI: {self.bfmi:.2f}.",
                *self.problems,
                *self.remarks,
            ]
        )


def diagnose(fit: SampledFit, gauge: Gauge | str | None = None, max_order: int = 2) -> Diagnosis:
    """R-hat, ESS, divergences and energy, for the weights in a gauge and the sampled parameters.

    Of over 5,000 weights, the first 2,500 and an even sample of the others are checked.
    """
    if not isinstance(fit, SampledFit):
        raise InputError("Only a sampled fit has chains to diagnose; this one came from `fit`.")
    site_gauge, features = fit.features(gauge, max_order)
    chosen = spread_indices(len(features), _MOST_CHECKED)
    features = type(features)(fit.space, features.words[chosen])
    draws = fit.draws(features.rows(site_gauge)).T.reshape(len(features), *fit.shape)
    return diagnose_draws(fit, draws, features.labels)


def diagnose_draws(fit: SampledFit, weights: Floats, labels: list[str]) -> Diagnosis:
    """The same, for weights of shape (weights, chains, draws)."""
    from arviz_stats.base import array_stats

    parameters, n_weights = fit.parameter_draws, len(weights)
    labels = [*labels, *parameters]
    draws = np.concatenate([weights, np.reshape(list(parameters.values()), (-1, *fit.shape))])
    # A weight that the gauge sets to zero varies by rounding at most. A stuck chain does not move.
    moves = np.ptp(draws, axis=(1, 2)) > 1e-10 * np.abs(draws).max(axis=(1, 2))
    is_weight = (np.arange(len(draws)) < n_weights)[moves]
    draws, chains = draws[moves], fit.shape[0]
    with np.errstate(all="ignore"):
        table = pd.DataFrame(
            {
                "r_hat": array_stats.rhat(draws) if chains > 1 and len(draws) else np.nan,
                "ess_bulk": array_stats.ess(draws, method="bulk") if len(draws) else [],
                "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
                if len(draws)
                else [],
            },
            pd.Index(np.array(labels)[moves], name="quantity"),
        )
        stats = fit.samples["sample_stats"]
        bfmi = float(np.min(array_stats.bfmi(stats["energy"].values)))
    divergences = int(stats["diverging"].sum())
    problems, remarks = (
        _judge(table[is_weight], chains) if is_weight.any() else (["The chains never moved."], [])
    )
    if divergences:
        problems.append(
            f"{divergences} of {chains * fit.shape[1]:,} draws diverged, so part of the posterior "
            "may be missed. Raise --target-accept toward 0.99, or fix some hyperparameters."
        )
    if not is_weight.all() and (slow := _judge(table[~is_weight], chains)[0]) and chains > 1:
        remarks += [f"Among the other parameters: {sentence}" for sentence in slow]
    if bfmi < LEAST_BFMI:
        remarks.append(
            f"The energy moves slowly (BFMI {bfmi:.2f}, under {LEAST_BFMI}), so the tails may be "
            "thinly sampled. Take more draws, or fix some hyperparameters."
        )
    for name in {"maxdepth_reached", "reached_max_treedepth"} & set(stats.data_vars):
        if (share := float(stats[name].mean())) > 0.1:
            remarks.append(f"{share:.0%} of the draws hit the longest trajectory; raise --tune.")
    if "draws_asked_for" in stats.attrs:
        remarks.append(
            f"The run was interrupted before its {stats.attrs['draws_asked_for']} draws."
        )
    return Diagnosis(table, divergences, bfmi, tuple(problems), tuple(remarks))


def spread_indices(total: int, most: int) -> np.ndarray:
    """Up to `most` indices: the first half of them in a row, and the others evenly spread."""
    if total <= most:
        return np.arange(total)
    return np.r_[: most // 2, np.linspace(most // 2, total - 1, most - most // 2).astype(int)]


def _judge(table: pd.DataFrame, chains: int) -> tuple[list[str], list[str]]:
    problems: list[str] = []
    remarks: list[str] = []
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False).fillna(0)
    if chains < 2:
        problems.append("One chain cannot show convergence. Run two or more.")
    else:
        # Among thousands of weights, some pass 1.01 by chance; this is how far chance reaches.
        # R-hat also compares the chains' spreads, for which about half as many draws count.
        halves, counted = 2 * chains, np.maximum(ess / 2, 1)
        chance = chdtri(halves - 1, 0.002 / len(table)) * halves / (halves - 1) / counted
        limit = np.clip(np.sqrt(1 + chance), R_HAT, 1.05)
        if (apart := ~(table["r_hat"] <= limit)).any():
            worst = table["r_hat"][apart].fillna(np.inf).idxmax()
            problems.append(
                f"The chains disagree on {apart.sum():,} of {len(table):,} quantities, most on "
                f"{worst} (R-hat {table['r_hat'][worst]:.3f}). Raise --draws and --tune."
            )
    if ess.min() < ENOUGH_ESS:
        (problems if ess.min() < LEAST_ESS else remarks).append(
            f"{ess.idxmin()} has only {ess.min():.0f} effective draws, under {ENOUGH_ESS}. "
            f"Multiply --draws by {np.ceil(1.2 * ENOUGH_ESS / max(ess.min(), 10)):.0f}."
        )
    return problems, remarks
