"""How well a fit predicts sequences that it has not seen. Repeats of a sequence stay together."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from gaugewise.analytic.laplace import LaplaceFit, laplace
from gaugewise.analytic.learning import fit as learn
from gaugewise.analytic.partition import shuffled_ranks
from gaugewise.analytic.posterior import GaussianProcess, Learned
from gaugewise.core.arrays import Mask
from gaugewise.core.errors import InputError
from gaugewise.core.posterior import Z_95, normal_log_density
from gaugewise.core.progress import progress

METHODS = ("auto", "leave-one-out", "folds", "refit")
_ROWS_PER_PARAMETER = 30
_REFIT_LIMIT = 3000
_SCORED_LIMIT = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    table: pd.DataFrame
    """For each row scored: `sequence`, `y`, and the held-out `mean`, `sd`, `sd_observed` and
    `log_density`. The index is the row's in the data."""
    method: str

    @property
    def scores(self) -> dict[str, float]:
        """R², squared Pearson r, RMSE, mean log density and the coverage of 95% intervals."""
        y, mean = self.table["y"].to_numpy(), self.table["mean"].to_numpy()
        squared = float(np.mean(np.square(y - mean)))
        varies = y.std() > 0 and mean.std() > 0
        return {
            "r2": 1 - squared / float(y.var()) if y.std() > 0 else np.nan,
            "pearson_r2": float(np.corrcoef(y, mean)[0, 1] ** 2) if varies else np.nan,
            "rmse": squared**0.5,
            "log_predictive_density": float(self.table["log_density"].mean()),
            "coverage": float(np.mean(np.abs(y - mean) <= Z_95 * self.table["sd_observed"])),
        }

    def __repr__(self) -> str:
        scores = self.scores
        return (
            f"{self.method}\n{len(self.table):,} held-out rows: R² {scores['r2']:.3f}, Pearson r² "
            f"{scores['pearson_r2']:.3f}, RMSE {scores['rmse']:.3g}, mean log predictive density "
            f"{scores['log_predictive_density']:.3f}, coverage of 95% intervals "
            f"{scores['coverage']:.1%}"
        )


def cross_validate(
    fit: GaussianProcess | LaplaceFit,
    method: str = "auto",
    folds: int = 5,
    *,
    seed: int = 0,
    executor: Executor | None = None,
) -> CrossValidation:
    """Held-out predictions for the fit's own table.

    `leave-one-out` (exact) and `folds` keep the fitted hyperparameters, which have seen every
    row; `refit` learns them again in each fold. `auto` refits a small table with many
    hyperparameters, where the difference matters, and otherwise leaves one out if the solver can.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    if not isinstance(fit, GaussianProcess | LaplaceFit):
        raise InputError(
            "Cross-validation takes a fit from `fit`. For a sampled one, use LOO (compare)."
        )
    data, n = fit.data, len(fit.data.distinct)
    if folds < 2 or n < 2:
        raise InputError("Cross-validation needs at least two folds and two distinct sequences.")
    if method == "auto" and isinstance(fit, GaussianProcess):
        count = sum(np.size(fit.learned.values[name]) for name in fit.learned.free)
        method = "refit" if 10 <= n < min(_REFIT_LIMIT, _ROWS_PER_PARAMETER * count) else method
    if method in ("auto", "leave-one-out"):
        left_out = fit.conditioned.leave_one_out() if isinstance(fit, GaussianProcess) else None
        if left_out is not None:
            mean, variance = left_out
            observed = np.sqrt(variance + fit.prior.noise(data))
            table = pd.DataFrame({"mean": mean, "sd": np.sqrt(variance), "sd_observed": observed})
            table["log_density"] = normal_log_density(data.y, mean, observed)
            return _finished(fit, table, "Exact leave-one-out, at the fitted hyperparameters.")
        if method == "leave-one-out":
            raise InputError("This fit's solver has no exact leave-one-out. Use folds or refit.")

    refit, folds = method == "refit" or isinstance(fit, LaplaceFit), min(folds, n)
    fold = shuffled_ranks(data, seed) % folds
    # On a large table, a fold or two already give the scores to three digits.
    scored = min(folds, -(-_SCORED_LIMIT * folds // len(data))) if method == "auto" else folds
    score = partial(_score_fold, _unsolved(fit), refit)
    tables = []
    with progress("Cross-validating", scored) as advance:
        for table in (executor.map if executor else map)(score, [fold == k for k in range(scored)]):
            tables.append(table)
            advance()
    how = "learning the hyperparameters again in each" if refit else "at the fitted hyperparameters"
    which = f"{folds} folds" if scored == folds else f"{scored} of {folds} folds"
    return _finished(fit, pd.concat(tables).sort_index(), f"Cross-validation on {which}, {how}.")


def _unsolved(fit: GaussianProcess | LaplaceFit) -> GaussianProcess | LaplaceFit:
    """A copy with no factorisation attached, which is light to send to a worker."""
    return (
        replace(fit, working=replace(fit.working)) if isinstance(fit, LaplaceFit) else replace(fit)
    )


def _score_fold(fit: GaussianProcess | LaplaceFit, refit: bool, held: Mask) -> pd.DataFrame:
    training, test = fit.data.take(~held), fit.data.take(held)
    other: GaussianProcess | LaplaceFit
    if isinstance(fit, LaplaceFit):
        other = laplace(training, observation=fit.observation, **_options(fit.working.learned))
    elif refit and fit.learned.free:
        other = learn(training, **_options(fit.learned))
    else:
        other = GaussianProcess(training, fit.prior, fit.solver)
    table = other.predict_codes(test.codes, test.y_var, test.columns)[["mean", "sd", "sd_observed"]]
    if isinstance(other, LaplaceFit):
        table["log_density"] = other.log_predictive_density(test)
    else:
        table["log_density"] = normal_log_density(test.y, table["mean"], table["sd_observed"])
    return table.set_index(np.flatnonzero(held))


def _options(learned: Learned) -> dict:
    if learned.options.get("kernel") is None:
        raise InputError("This fit's kernel family was defined in Python and not saved. Use folds.")
    return dict(learned.options)


def _finished(
    fit: GaussianProcess | LaplaceFit, table: pd.DataFrame, method: str
) -> CrossValidation:
    rows = table.index.to_numpy()
    table.insert(0, "sequence", fit.space.decode(fit.data.codes[rows]))
    table.insert(1, "y", fit.data.y[rows])
    return CrossValidation(table, method)
