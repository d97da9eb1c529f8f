"""Time each command and its Python function on a small and a large generated table.

    python benchmarks/sweep.py [small large startup refusals]

A command's time includes start-up, reading and writing, with the caches of compiled code warm.
`startup` compares `fit` and `weights` on 500 rows with importing the libraries that they need.
`refusals` gives each limit an input beyond it, under a 4 GB cap on the address space.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import GAUGEWISE, parser, run, show

import gaugewise as gw

SIZES = {"small": ("protein", 12, 500), "large": ("dna", 9, 100_000)}
IMPORTS = (
    "import autograd.scipy.special, click, h5netcdf, h5py, numba, pandas, pyarrow.csv, "
    "rich.progress, scipy.linalg, scipy.sparse, xarray"
)


def write_table(path: Path, alphabet: str, length: int, rows: int) -> None:
    """A saturating function of an additive trait, with reported variances."""
    space, rng = gw.Space.of(alphabet, length), np.random.default_rng(5)
    codes = rng.integers(space.width, size=(rows, length)).astype(np.int16)
    trait = rng.normal(size=space.mask.shape)[np.arange(length), codes].sum(axis=1) / length**0.5
    variances = rng.uniform(0.005, 0.05, rows)
    y = rng.normal(np.tanh(trait), np.sqrt(variances))
    pd.DataFrame({"sequence": space.decode(codes), "y": y, "y_var": variances}).to_csv(
        path, index=False
    )


def sweep(size: str, folder: Path) -> None:
    table, saved, out = folder / "table.csv", folder / "fit.nc", folder / "out.csv"
    write_table(table, *SIZES[size])
    data, weights = gw.read_measurements(table), folder / "weights.csv"
    jobs = {
        f"fit {table} --out {saved}": lambda: gw.fit(data),
        f"fit {table} --model student-t --kernel additive --out {folder / 't.nc'}": lambda: gw.fit(
            data, "additive", model="student-t"
        ),
        f"predict {saved} {table} --out {out}": lambda: gw.load(saved).predict(data),
        f"weights {saved} --out {weights}": lambda: gw.load(saved).weights(),
        f"effects {saved} A1C --background average": lambda: gw.load(saved).effects("A1C", {}),
        f"fix-gauge {weights} --out {out}": lambda: gw.fix_gauge(
            pd.read_csv(weights, index_col=0)["mean"], "zero-sum"
        ),
        f"variance {saved} --out {out}": lambda: gw.load(saved).variance_shares(),
        f"sensitivities {saved} --out {out}": lambda: gw.sensitivities(gw.load(saved)),
        f"rank {saved} --out {out}": lambda: gw.rank(gw.load(saved)),
        f"cross-validate {saved}": lambda: gw.cross_validate(gw.load(saved)),
        f"report {saved} --out {folder / 'r.html'}": lambda: gw.report(
            gw.load(saved), folder / "r.html"
        ),
    }
    for line, function in jobs.items():
        command = run(GAUGEWISE, *line.split())
        start = time.perf_counter()
        function()
        name = line.split()[0] + " student-t" * ("student-t" in line)
        show(
            size=size,
            job=name,
            command_s=command.seconds,
            python_s=time.perf_counter() - start,
            gb=command.gigabytes,
        )


def startup(folder: Path) -> None:
    table, saved = folder / "table.csv", folder / "fit.nc"
    write_table(table, "dna", 8, 500)
    commands = {
        "imports": (sys.executable, "-c", IMPORTS),
        "fit": (GAUGEWISE, "fit", table, "--out", saved),
        "weights": (GAUGEWISE, "weights", saved, "--out", folder / "out.csv"),
    }
    best = {name: min(run(*line).seconds for _ in range(3)) for name, line in commands.items()}
    show(
        **best,
        fit_ratio=best["fit"] / best["imports"],
        weights_ratio=best["weights"] / best["imports"],
    )


def refusals(folder: Path) -> None:
    write_table(folder / "long.csv", "dna", 25_000, 6)
    write_table(folder / "many.csv", "dna", 30, 320_000)
    write_table(folder / "table.csv", "protein", 12, 50)
    write_table(folder / "short.csv", "dna", 4, 50)
    (folder / "long.aln").write_text("\n".join(["ACDEFGHIKL" * 500, "LKIHGFEDCA" * 500] * 5))
    run(GAUGEWISE, "fit", folder / "table.csv", "--out", folder / "fit.nc")
    for limit, line in {
        "length": "fit long.csv",
        "rows": "fit many.csv",
        "coefficients": "weights fit.nc --max-order 6",
        "weights to sample": "sample table.csv",
        "draws": "sample short.csv --draws 10000000",
        "alignment": "contacts predict long.aln",
    }.items():
        script = f'cd "$0" && ulimit -v 4000000 && exec "$1" {line} --out out 2>&1'
        done = run("bash", "-c", script, folder, GAUGEWISE, statuses=(2,))
        show(limit=limit, seconds=done.seconds, message=done.output.splitlines()[-1])


if __name__ == "__main__":
    for job in parser(__doc__, *SIZES, "startup", "refusals").parse_args().jobs:
        with tempfile.TemporaryDirectory() as scratch:
            if job in SIZES:
                sweep(job, Path(scratch))
            else:
                {"startup": startup, "refusals": refusals}[job](Path(scratch))
