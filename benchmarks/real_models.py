"""The model collection on real assays, with default options.

    python benchmarks/real_models.py [JOB ...]

`smn1`, `pard3`, `amyloid` and `mpsa` sample a whole table through the command line, and report
convergence for the weights of order 2 or less. `curve-NAME` holds out a tenth of a table, and
compares global epistasis over a Gaussian-process latent with the default Gaussian fit.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import GAUGEWISE, parser, read, run, show, split

import gaugewise as gw

SAMPLED = {
    "smn1": (),
    "pard3": ("--sample-hyperparameters",),
    "amyloid": ("--model", "global-epistasis"),
    "mpsa": ("--model", "negative-binomial"),
}
LATENT_KERNELS = {"pard3": "shared-letters", "smn1": "jenga", "gb1": "shared-letters"}


def sampled(name: str, data: Path, folder: Path) -> None:
    read(data, name).to_csv(folder / "table.csv", index=False)
    done = run(
        GAUGEWISE, "sample", folder / "table.csv", "--out", folder / "fit.nc", *SAMPLED[name]
    )
    fit = gw.load(folder / "fit.nc")
    diagnosis = gw.diagnose(fit)
    is_weight = diagnosis.table.index.str.contains("=|constant")
    weights, others = diagnosis.table[is_weight], diagnosis.table[~is_weight]
    show(
        job=name,
        kernel=fit.description.kernel_name,
        draws=f"{fit.shape[0]} x {fit.shape[1]}",
        weights=len(weights),
        r_hat=float(weights["r_hat"].max()),
        ess=float(weights["ess_bulk"].min()),
        other_ess=float(others["ess_bulk"].min()) if len(others) else None,
        divergences=diagnosis.divergences,
        steps=float(fit.samples["sample_stats"]["n_steps"].mean()),
        seconds=done.seconds,
        gb=done.gigabytes,
    )


def curve(name: str, data: Path) -> None:
    training, test = map(gw.read_measurements, split(read(data, name)))
    figures = {}
    for label, options in (
        ("gaussian", {}),
        ("curve", {"kernel": LATENT_KERNELS[name], "curve": "sigmoid"}),
    ):
        start = time.perf_counter()
        fit = gw.fit(training, **options)
        figures[f"{label}_seconds"] = time.perf_counter() - start
        figures[f"{label}_mse"] = float(np.mean((fit.predict(test)["mean"] - test.y) ** 2))
        figures[f"{label}_lpd"] = float(fit.log_predictive_density(test).mean())
    show(
        job=f"curve-{name}", **figures, reduction=1 - figures["curve_mse"] / figures["gaussian_mse"]
    )


if __name__ == "__main__":
    options = parser(__doc__, *SAMPLED, *(f"curve-{name}" for name in LATENT_KERNELS)).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for job in options.jobs:
            if job in SAMPLED:
                sampled(job, options.data, Path(scratch))
            else:
                curve(job.removeprefix("curve-"), options.data)
