"""Do MCMC and the closed form agree, to within Monte Carlo error?"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.features import count_by_order
from gaugewise.core.gauges import Gauge
from gaugewise.diagnosis import Diagnosis, diagnose_draws, spread_indices
from gaugewise.sampled import SampledFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FALSE_ALARM = 0.001
"""The chance of "disagree" when the two are the same, over all the comparisons together."""
_MOST_WEIGHTS = 12_000
_MOST_DIAGNOSED = 2000
_MOST_JOINT = 1500
_MOST_JOINT_ITERATIVE = 150
_PAIRED = 30


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    verdict: Literal["agree", "disagree", "inconclusive"]
    table: pd.DataFrame
    """For each weight, both routes' mean and sd, and their differences as z scores."""
    checks: pd.DataFrame
    """For each kind of comparison, how many were made and the worst z score."""
    threshold: float
    """The largest z score that Monte Carlo error explains, among so many."""
    diagnosis: Diagnosis
    gauge: str

    @property
    def agree(self) -> bool:
        return self.verdict == "agree"

    def plot(self) -> Figure:
        from gaugewise.plots import agreement

        return agreement(self)

    def __repr__(self) -> str:
        count = int(self.checks["comparisons"].sum())
        reason = {
            "agree": f"all {count:,} comparisons are within Monte Carlo error",
            "disagree": "the differences exceed Monte Carlo error",
            "inconclusive": "the chains have not converged",
        }[self.verdict]
        return "\n".join(
            [
                f"{len(self.table):,} weights in the gauge: {self.gauge}.",
                self.checks.to_string(index=False, float_format="{:.2f}".format),
                f"The limit for z is {self.threshold:.2f}.",
                *self.diagnosis.problems,
                f"Verdict: {self.verdict}; {reason}.",
            ]
        )


def validate(
    fit: GaussianProcess,
    sampled: SampledFit,
    gauge: Gauge | str | None = None,
    max_order: int | None = None,
    *,
    sampled_gauge: Gauge | str | None = None,
) -> Validation:
    """Compare the weights' means, sds and joint structure in units of Monte Carlo error.

    Both sides report in `gauge`, by default the model's, unless `sampled_gauge` gives MCMC another.
    By default every order is compared, or as many as stay under 12,000 weights.
    """
    if not isinstance(fit, GaussianProcess) or not isinstance(sampled, SampledFit):
        raise InputError("validate takes a closed-form fit from `fit`, then one from `sample`.")
    if why := sampled.description.why_no_closed_form:
        raise InputError(f"This model has no closed form to validate against: {why}.")
    if fit.space != sampled.space:
        raise InputError("The two fits are on different spaces, so their weights do not match up.")
    gauge = gauge or sampled.default_gauge
    if max_order is None:
        sizes = fit.features(gauge, 0)[0].listed.sum(axis=1)
        totals = np.cumsum(np.array(count_by_order(sizes, min(fit.space.length, 14)), object))
        max_order = max(1, int((totals <= _MOST_WEIGHTS).sum()) - 1)
    site_gauge, features = fit.features(gauge, max_order)
    rows = features.rows(site_gauge)
    exact = fit.summary(rows)
    mean, sd = exact["mean"].to_numpy(), exact["sd"].to_numpy()
    other = sampled.features(sampled_gauge or gauge, 0)[0]
    draws = sampled.draws(features.rows(other)).T.reshape(len(features), *sampled.shape)

    free = sd > 0
    standard = (draws[free] - mean[free, None, None]) / sd[free, None, None]
    sd_error = exact["sd_error"].to_numpy()[free] / sd[free] if "sd_error" in exact else 0.0
    table = pd.DataFrame(
        {
            "feature": features.labels,
            "order": features.orders,
            "mean": mean,
            "sampled_mean": draws.mean(axis=(1, 2)),
            "z_mean": 0.0,
            "sd": sd,
            "sampled_sd": draws.std(axis=(1, 2), ddof=1),
            "z_sd": 0.0,
        }
    )
    table.loc[free, "z_mean"], table.loc[free, "z_sd"] = mean_z(standard), sd_z(standard, sd_error)
    stray = np.abs(draws[~free] - mean[~free, None, None]).max(axis=(1, 2), initial=0)
    table.loc[~free, "z_mean"] = np.where(stray > 1e-7 * np.abs(draws).max(), np.inf, 0.0)

    most = _MOST_JOINT if fit.solver_type.accuracy == "exact" else _MOST_JOINT_ITERATIVE
    joint = spread_indices(int(free.sum()), most)
    covariance = fit.covariance(rows[free][joint])
    exact_sd = np.sqrt(np.diagonal(covariance))
    standard = standard[joint] * (sd[free][joint] / exact_sd)[:, None, None]
    scores = {"means": table["z_mean"].to_numpy(), "sds": table["z_sd"].to_numpy()}
    if free.any():
        scores |= _joint_scores(standard, covariance / np.outer(exact_sd, exact_sd))
    checks = pd.DataFrame(
        [(name, len(z), np.abs(z).max(initial=0)) for name, z in scores.items()],
        columns=["check", "comparisons", "worst_z"],
    )
    threshold = float(-ndtri(FALSE_ALARM / 2 / checks["comparisons"].sum()))
    checks["passed"] = checks["worst_z"] <= threshold
    watched = spread_indices(len(draws), _MOST_DIAGNOSED)
    if not checks["passed"].all():  # A slow weight must not be taken for a wrong one.
        worst = np.argsort(-np.maximum(table["z_mean"].abs(), table["z_sd"].abs()).to_numpy())[:50]
        watched = np.union1d(watched, worst)
    diagnosis = diagnose_draws(sampled, draws[watched], [features.labels[i] for i in watched])
    verdict: Literal["agree", "disagree", "inconclusive"] = "inconclusive"
    if diagnosis.converged:
        verdict = "agree" if checks["passed"].all() else "disagree"
    return Validation(verdict, table, checks, threshold, diagnosis, site_gauge.description)


def mean_z(standard: Floats) -> Floats:
    """z scores for a mean of 0, from (quantities, chains, draws) that should have sd 1."""
    ess = _ess(standard)
    return _as_normal(standard.mean(axis=(1, 2)) * np.sqrt(ess), ess)


def sd_z(standard: Floats, reference_error: Floats | float = 0.0) -> Floats:
    """z scores for an sd of 1, which is itself known to within `reference_error`."""
    squares = np.square(standard)
    ess = _ess(squares)
    # A mean of squares is a scaled chi-square, whose cube root is close to normal.
    spread = 2 / 9 * (1 / ess + 2 * np.square(reference_error))
    return _as_normal((np.cbrt(squares.mean(axis=(1, 2))) - 1 + spread) / np.sqrt(spread), ess)


def _joint_scores(standard: Floats, correlation: Floats) -> dict[str, Floats]:
    eigenvalues, vectors = np.linalg.eigh(correlation)
    components = np.tensordot(vectors.T, standard, 1)
    kept = eigenvalues > 1e-4
    white = components[kept] / np.sqrt(eigenvalues[kept, None, None])
    energy = np.square(white).mean(axis=0, keepdims=True)
    leak = np.square(components[~kept]).mean(axis=(1, 2)) > 3 * eigenvalues[~kept] + 1e-4
    combined = []
    for i, j in combinations(spread_indices(len(standard), _PAIRED), 2):
        # The variance of a sum or a difference tests one correlation.
        sign = -1.0 if correlation[i, j] > 0 else 1.0
        if (variance := 2 + 2 * sign * correlation[i, j]) > 1e-3:
            combined.append((standard[i] + sign * standard[j]) / np.sqrt(variance))
    return {
        "principal components, means": mean_z(white),
        "principal components, sds": sd_z(white),
        "overall spread": mean_z((energy - 1) * np.sqrt(len(white) / 2)),
        "correlations": sd_z(np.reshape(combined, (-1, *standard.shape[1:]))),
        "constraints of the gauge": np.where(leak, np.inf, 0.0),
    }


def _ess(draws: Floats) -> Floats:
    """Capped at the number of draws, since estimates above that are too noisy to lean on."""
    from arviz_stats.base import array_stats

    if not len(draws):
        return np.zeros(0)
    with np.errstate(all="ignore"):
        ess = array_stats.ess(draws, method="mean")
    return np.clip(np.nan_to_num(ess, nan=1.0), 1, draws[0].size)


def _as_normal(t: Floats, ess: Floats) -> Floats:
    """An ESS is itself an estimate, which gives a z score the heavier tails of a t."""
    return -np.sign(t) * ndtri(np.maximum(stdtr(np.maximum(ess / 10, 5), -np.abs(t)), 1e-300))
