"""What the benchmark scripts share: the data, the split, and timing a process."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gaugewise as gw

HERE = Path(__file__).parent
GAUGEWISE = str(Path(sys.executable).with_name("gaugewise"))


def parser(description: str | None, *jobs: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("jobs", nargs="*", default=list(jobs), help=f"Any of {', '.join(jobs)}.")
    arguments.add_argument("--data", type=Path, default=HERE / "data", help="From build_data.py.")
    return arguments


def read(folder: Path, name: str) -> pd.DataFrame:
    if name == "pard3":
        table = read(folder, "pard")
        table = table[table["sequence"].str.endswith("3")]
        return table.assign(sequence=table["sequence"].str[:3]).reset_index(drop=True)
    return pd.read_csv(folder / f"{name}.csv.gz", dtype={"sequence": str}, keep_default_na=False)


def split(table: pd.DataFrame, rows: int | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows, cut to the first `rows`, and the tenth that is held out."""
    order, held = np.random.default_rng(0).permutation(len(table)), len(table) // 10
    return table.iloc[order[held:][:rows]], table.iloc[order[:held]]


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


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str


def run(*command: object, statuses: tuple[int, ...] = (0,)) -> Run:
    """The wall time and the peak memory of one process."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if os.waitstatus_to_exitcode(status) not in statuses:
            raise RuntimeError(f"{command} failed:\n{errors.read()[-2000:]}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, output.read())


def show(**figures: Any) -> None:
    rounded = {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in figures.items()}
    print(json.dumps(rounded), flush=True)
