"""Time `read_measurements` against `pandas.read_csv` on the same generated tables.

Run `python benchmarks/reading.py [ROWS]`. The exit status is 1 if a ratio is over its target.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from gaugewise.core.readers import read_measurements
from gaugewise.core.space import DNA, PROTEIN

REPEATS = 2
THREE_LETTERS = "AlaCysAspGluPheGlyHisIleLysLeuMetAsnProGlnArgSerThrValTrpTyr"


def sequences(rng: np.random.Generator, n: int, letters: str, length: int) -> list[str]:
    chars = np.frombuffer(letters.encode(), "S1")[rng.integers(len(letters), size=(n, length))]
    return chars.view(f"S{length}").ravel().astype(str).tolist()


def mutation_lists(
    rng: np.random.Generator, n: int, length: int, names: list[str], separator: str
) -> list[str]:
    """One to four substitutions a row, each in its own quarter of a protein."""
    reference = rng.choice(names, length)
    singles = [f"{old}{site + 1}{new}" for site, old in enumerate(reference) for new in names]
    quarter = length // 4 * len(names)
    picks = rng.permuted(rng.integers(quarter, size=(n, 4)) + quarter * np.arange(4), axis=1)
    rows = np.array(singles, object)[picks].tolist()
    return [separator.join(row[: 1 + index % 4]) for index, row in enumerate(rows)]


def best_times(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    """The least wall time and the least CPU time."""
    times = []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        read(path)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(wall for wall, _ in times), min(cpu for _, cpu in times)


def main(n: int) -> bool:
    rng = np.random.default_rng(0)
    names = [THREE_LETTERS[start : start + 3] for start in range(0, 60, 3)]
    cases: dict[str, tuple[int, str, Callable[[], list[str]]]] = {
        "DNA, length 12": (3, "sequence", lambda: sequences(rng, n, DNA, 12)),
        "protein, length 55": (3, "sequence", lambda: sequences(rng, n, PROTEIN, 55)),
        "A24G:D30N, length 240": (
            10,
            "mutant",
            lambda: mutation_lists(rng, n, 240, list(PROTEIN), ":"),
        ),
        "HGVS, length 100": (
            10,
            "hgvs_pro",
            lambda: [f"p.[{row}]" for row in mutation_lists(rng, n, 100, names, ";")],
        ),
    }
    scores = [f"{y:.6f}" for y in rng.normal(size=n)]
    print(f"{n:,} rows{'pandas s':>20} {'ours s':>8} {'ratio':>7} {'CPU ratio':>10} {'target':>7}")
    met = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (target, column, variants) in cases.items():
            rows = map(",".join, zip(variants(), scores, strict=True))
            path.write_text("\n".join([f"{column},score", *rows, ""]))
            theirs, their_cpu = best_times(pd.read_csv, path)
            ours, our_cpu = best_times(read_measurements, path)
            print(
                f"{name:25} {theirs:8.2f} {ours:8.2f} {ours / theirs:7.1f} "
                f"{our_cpu / their_cpu:10.1f} {target:7}"
            )
            met &= ours <= target * theirs
    return met


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
