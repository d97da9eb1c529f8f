"""Contact prediction against CCMpred and adabmDCA. See docs/contacts.md.

python benchmarks/contacts.py accuracy FOLDER [--method contrastive-divergence]
python benchmarks/contacts.py speed FOLDER [--adabmdca PROGRAM]
python benchmarks/contacts.py memory

FOLDER is laid out as for `gaugewise contacts evaluate`, and also holds ccmpred.csv.
"""

import argparse
import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import GAUGEWISE, Run, run, show
from threadpoolctl import threadpool_limits

import gaugewise as gw
from gaugewise import contacts
from gaugewise.core.space import PROTEIN

CCMPRED_GFLOPS = 46
"""The float64 matrix product of one core of the machine that ccmpred.csv was timed on."""
PEER_FAMILY = "1fnaA"


def predict(alignment: Path, scratch: Path, *settings: str) -> Run:
    return run(
        "env", *settings, GAUGEWISE, "contacts", "predict", alignment, "--out", scratch / "out.csv"
    )


def gflops() -> float:
    matrix, times = np.ones((2000, 2000)), []
    with threadpool_limits(1):
        for _ in range(3):
            start = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - start)
    return 2 * 2000**3 / min(times) / 1e9


def accuracy(folder: Path, method: str) -> None:
    families = contacts.read_families(folder, "test")
    with gw.batch.workers() as workers:
        evaluation = contacts.evaluate(families, method=method, executor=workers)
    table, pairs = evaluation.summary, evaluation.pairs
    table.loc["CCMpred"] = pd.read_csv(folder / "ccmpred.csv").mean(numeric_only=True)
    print(table.round(3).to_string(na_rep=""))
    truth = pairs["structure_distance"]
    covered = truth.between(pairs["distance_lower"], pairs["distance_upper"]).mean()
    error = (truth - pairs["distance_mean"]).abs().mean()
    print(f"Distances: 95% intervals cover {covered:.1%}; mean absolute error {error:.1f} A")


def speed(folder: Path, adabmdca: Path | None, scratch: Path) -> None:
    sample = folder / f"{PEER_FAMILY}.aln.gz"
    predict(sample, scratch)  # Fills numba's cache, as a user's first run does.
    families = contacts.read_families(folder, "test")
    ours = sum(predict(f.alignment, scratch, "OMP_NUM_THREADS=1").cpu_seconds for f in families)
    recorded, rate = pd.read_csv(folder / "ccmpred.csv")["cpu_s"].sum(), gflops()
    scaled = recorded * CCMPRED_GFLOPS / rate
    print(f"{len(families)} families, one thread: {ours:.0f} CPU s")
    print(
        f"CCMpred: {recorded:.0f} CPU s as recorded, {scaled:.0f} at this core's {rate:.0f} GFLOP/s"
    )
    print(f"Ratio: {scaled / ours:.1f}", flush=True)
    if adabmdca:
        rows = gzip.decompress(sample.read_bytes()).decode().split()
        fasta = scratch / "family.fasta"
        fasta.write_text("".join(f">{k}\n{row}\n" for k, row in enumerate(rows)))
        peer = run(adabmdca, "contacts", "-d", fasta, "-o", scratch / "peer", "--device", "cpu")
        own = predict(fasta, scratch).seconds
        show(family=PEER_FAMILY, seconds=own, adabmdca=peer.seconds, ratio=peer.seconds / own)


def memory(scratch: Path, length: int = 500, n_rows: int = 20_000) -> None:
    """Random column profiles serve: the peak depends on the alignment's shape alone."""
    rng = np.random.default_rng(0)
    letters = np.frombuffer(f"{PROTEIN}-".encode(), np.uint8)
    columns = [rng.choice(letters, n_rows, p=p) for p in rng.dirichlet(np.full(21, 0.3), length)]
    chars = np.column_stack([*columns, np.full(n_rows, ord("\n"), np.uint8)])
    chars[0, :-1] = rng.choice(letters[:-1], length)
    (scratch / "large.aln").write_bytes(chars.tobytes())
    done = predict(scratch / "large.aln", scratch)
    show(length=length, rows=n_rows, seconds=done.seconds, gb=done.gigabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["accuracy", "speed", "memory"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--method", default="pseudo-likelihood")
    parser.add_argument("--adabmdca", type=Path, help="adabmDCA's program, in its own environment")
    args = parser.parse_args()
    if args.job != "memory" and args.folder is None:
        parser.error(f"{args.job} needs the folder of families")
    with tempfile.TemporaryDirectory() as scratch:
        if args.job == "accuracy":
            accuracy(args.folder, args.method)
        elif args.job == "speed":
            speed(args.folder, args.adabmdca, Path(scratch))
        else:
            memory(Path(scratch))


if __name__ == "__main__":
    main()
