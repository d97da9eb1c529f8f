"""What a command costs before it does any work.

    python benchmarks/overheads.py [startup refusals]

`startup` compares `fit` and `weights` on 500 rows with importing the libraries that they need.
`refusals` gives each limit an input beyond it, under a 4 GB cap on the address space.
"""

import sys
import tempfile
from pathlib import Path

from common import GAUGEWISE, parser, run, show, write_table

IMPORTS = (
    "import autograd.scipy.special, click, h5netcdf, h5py, numba, pandas, pyarrow.csv, "
    "rich.progress, scipy.linalg, scipy.sparse, xarray"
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
    jobs = {"startup": startup, "refusals": refusals}
    for job in parser(__doc__, *jobs).parse_args().jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[job](Path(scratch))
