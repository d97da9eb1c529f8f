"""Whole libraries through the command line, with default options: accuracy, coverage, time, memory.

python benchmarks/libraries.py [smn1 gb1 gb1_55 aav yeast_qtl] [--tenth] [--keep FOLDER]
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import GAUGEWISE, parser, read, run, show, split

import gaugewise as gw
from gaugewise.analytic.solvers import GridSolver

WEIGHT_GAUGES = {"gb1": "zero-sum", "gb1_55": "wild-type"}


def pearson_r2(y: np.ndarray, mean: np.ndarray) -> tuple[float, float]:
    """With its bootstrap standard error."""
    rng = np.random.default_rng(0)
    samples = (rng.integers(len(y), size=len(y)) for _ in range(300))
    resampled = [np.corrcoef(y[rows], mean[rows])[0, 1] ** 2 for rows in samples]
    return float(np.corrcoef(y, mean)[0, 1] ** 2), float(np.std(resampled))


def against_exact_solves(fit: gw.GaussianProcess, test: pd.DataFrame, got: pd.DataFrame) -> dict:
    """For the grid solver, on 60 rows: a solve for each sd, and means from those same solves."""
    solver, rows = (
        fit.conditioned.solver,
        gw.Rows.sequences(fit.space, fit.space.encode(test["sequence"][:60])),
    )
    assert isinstance(solver, GridSolver)
    exact_sd = fit.summary(rows)["sd"].to_numpy()
    # The row's own weights on the data, solved to 1e-8, give its mean by another route.
    loadings = solver.loadings(rows)
    centred = fit.data.y - fit.prior.mean - fit.conditioned.shift
    pull = solver._exact.coefficients(
        solver._spread(np.bincount(fit.data.group, centred / fit.prior.noise(fit.data)))
    )
    exact_mean = fit.prior.mean + fit.conditioned.shift + pull @ solver._solve_rows(loadings, 1e-8)
    return {
        "worst_mean_error_in_sds": float(np.abs((got["mean"][:60] - exact_mean) / exact_sd).max()),
        "median_sd_error": float(np.median(np.abs(got["sd"][:60] / exact_sd - 1))),
        "reported_sd_error": float(np.median(got["sd_error"] / got["sd"])),
    }


def benchmark(name: str, table: pd.DataFrame, tenth: bool, folder: Path) -> None:
    training, test = split(table)
    if tenth:
        training, test = training[: len(training) // 10], test[: len(test) // 10]
    training.to_csv(folder / "training.csv", index=False)
    test[[c for c in ("sequence", "y_var") if c in test]].to_csv(folder / "test.csv", index=False)
    saved = folder / f"{name}{'_tenth' * tenth}.nc"
    fitting = run(GAUGEWISE, "fit", folder / "training.csv", "--out", saved)
    predicting = run(GAUGEWISE, "predict", saved, folder / "test.csv", "--out", folder / "got.csv")
    got, fit, y = pd.read_csv(folder / "got.csv"), gw.load(saved), test["y"].to_numpy()
    r2, error = pearson_r2(y, got["mean"].to_numpy())
    usual_noise = fit.prior.noise(fit.data).mean()
    miss = np.abs(y - got["mean"]) / 1.959964
    figures = {
        "data": name,
        "rows": len(training),
        "kernel": fit.learned.family,
        "uses_y_var": fit.prior.y_var_scale > 0,
        "solver": fit.solver_type.name,
        "r2": r2,
        "r2_se": error,
        "coverage": float(np.mean(miss <= got["sd_observed"])),
        "coverage_without_y_var": float(np.mean(miss <= np.sqrt(got["sd"] ** 2 + usual_noise))),
        "fit_s": fitting.seconds,
        "predict_s": predicting.seconds,
        "peak_gb": max(fitting.gigabytes, predicting.gigabytes),
    }
    if "sd_error" in got:
        figures |= against_exact_solves(fit, test, got)
    if name in WEIGHT_GAUGES and not tenth:
        options = ("--gauge", WEIGHT_GAUGES[name], "--max-order", 2, "--out", folder / "w.csv")
        weights = run(GAUGEWISE, "weights", saved, *options)
        count = len(pd.read_csv(folder / "w.csv", usecols=["order"]))
        figures |= {"weights": count, "weights_s": weights.seconds, "weights_gb": weights.gigabytes}
    show(**figures)


if __name__ == "__main__":
    arguments = parser(__doc__, "smn1", "gb1", "gb1_55", "aav", "yeast_qtl")
    arguments.add_argument("--tenth", action="store_true", help="A tenth of the rows, for scaling.")
    arguments.add_argument("--keep", type=Path, help="A folder for the fits.")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for job in options.jobs:
            benchmark(job, read(options.data, job), options.tenth, options.keep or Path(scratch))
