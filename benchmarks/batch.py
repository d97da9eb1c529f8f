"""Time `gaugewise batch fit` on two workers against one, single-threaded, start-up included.

Run `python benchmarks/batch.py [TABLES [ROWS]]` with two idle cores. The exit status is 1 if the
ratio is under its target, or if the two runs' fits differ.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gaugewise as gw

TARGET = 1.7
LENGTH = 10


def write_table(path: Path, rows: int, seed: int) -> Path:
    """DNA with additive and neighbouring pairwise effects, and noise."""
    rng, sites = np.random.default_rng(seed), np.arange(LENGTH)
    codes = rng.integers(4, size=(rows, LENGTH))
    single = rng.normal(size=(LENGTH, 4))[sites, codes]
    pairs = rng.normal(0, 0.5, (LENGTH, 4, 4))[sites[1:], codes[:, :-1], codes[:, 1:]]
    y = single.sum(axis=1) + pairs.sum(axis=1) + rng.normal(0, 0.5, rows)
    sequences = list(map("".join, np.array(list("ACGT"))[codes]))
    pd.DataFrame({"sequence": sequences, "y": y}).to_csv(path, index=False)
    return path


def seconds(files: list[Path], out: Path, workers: int) -> float:
    command = [sys.executable, "-c", "from gaugewise.cli import main; main()", "batch", "fit"]
    command += [*map(str, files), f"--out={out}", f"--workers={workers}"]
    # Bytecode is cached, as in an ordinary installation.
    caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(out.parent / "bytecode")}
    environment = os.environ | caching | {"OMP_NUM_THREADS": "1"}
    started = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def main(tables: int = 40, rows: int = 600) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [write_table(folder / f"t{seed}.csv", rows, seed) for seed in range(tables)]
        seconds(files[:1], folder / "warm", 1)  # Fills the caches, for both runs alike.
        one, two = seconds(files, folder / "1", 1), seconds(files, folder / "2", 2)
        gap = 0.0
        for file in files:
            a, b = (gw.load(folder / run / f"{file.stem}.nc").weights(max_order=1) for run in "12")
            gap = max(gap, np.abs((a[["mean", "sd"]] - b[["mean", "sd"]]).to_numpy()).max())
    print(f"{tables} tables of {rows:,} rows: one worker {one:.1f} s, two workers {two:.1f} s")
    print(f"ratio {one / two:.2f} (target {TARGET}); largest difference in a weight {gap:.1e}")
    return one / two >= TARGET and gap < 1e-8


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
