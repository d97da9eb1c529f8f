"""Time each command and public function on a small and a large generated input.

    python benchmarks/sweep.py [GROUP-small GROUP-large ...]

A command's time is that of a whole process: start-up, reading, any compiling of a model, and
writing. The function's is that of the same job in this process. Numba's cache should be warm.
"""

import contextlib
import io
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import gemmi
import numpy as np
import pandas as pd
from common import GAUGEWISE, parser, run, show, write_table

import gaugewise as gw
from gaugewise import contacts

type Jobs = Iterator[tuple[str, Callable[[], object]]]
"""Each is a command line, or the name of a function with no command, and the call in Python."""


def plots(path: str, kinds: str) -> Jobs:
    for kind in kinds.split():
        draw = getattr(gw.plots, kind.replace("-", "_"))
        yield (
            f"plot {path} {kind} --out out.png",
            lambda draw=draw: draw(gw.load(path)).savefig(io.BytesIO(), dpi=300),
        )


def questions(path: str, data: gw.Measurements) -> Jobs:
    """What any fit answers. Each call opens it anew, so that none gains from another's work."""
    for line, ask in {
        "predict {} table.csv": lambda fit: fit.predict(data),
        "weights {}": lambda fit: fit.weights(),
        "effects {} A1C --background average": lambda fit: fit.effects("A1C", {}),
        "variance {}": lambda fit: fit.variance_shares(),
        "rank {}": gw.rank,
        "report {}": lambda fit: gw.report(fit, "out.html"),
    }.items():
        yield f"{line.format(path)} --out out", lambda ask=ask: ask(gw.load(path))
    for name, ask in {
        "load": lambda fit: fit,
        "save": lambda fit: gw.save(fit, "out.nc"),
        "weight_covariance": lambda fit: fit.weight_covariance(max_order=1),
        "weight_draws": lambda fit: fit.weight_draws(max_order=1),
        "region_mean": lambda fit: fit.region_mean([{1: "AC"}]),
        "contrast": lambda fit: fit.contrast({"A" * data.space.length: 1}),
        "log_predictive_density": lambda fit: fit.log_predictive_density(data.take(slice(2000))),
    }.items():
        yield f"gw.{name} {path}", lambda ask=ask: ask(gw.load(path))


def fitting(is_large: bool) -> Jobs:
    write_table(Path("table.csv"), *(("dna", 9, 100_000) if is_large else ("protein", 12, 500)))
    data = gw.read_measurements("table.csv")
    yield "gw.read_measurements", lambda: gw.read_measurements("table.csv")
    yield "gw.read_sequences", lambda: gw.read_sequences("table.csv", data)
    yield "fit table.csv --out fit.nc", lambda: gw.fit(data)
    for model in ("student-t", "global-epistasis"):
        yield (
            f"fit table.csv --model {model} --kernel additive --out {model}.nc",
            lambda model=model: gw.fit(data, "additive", model=model),
        )
    yield from questions("fit.nc", data)
    yield "gw.provenance", lambda: gw.provenance("fit.nc")
    yield "cross-validate fit.nc", lambda: gw.cross_validate(gw.load("fit.nc"))
    yield from plots("fit.nc", "weights heatmap logo interactions variance correlation held-out")
    yield from plots("global-epistasis.nc", "curve")
    yield "fit table.csv --kernel jenga --out jenga.nc", lambda: gw.fit(data, "jenga")
    yield "sensitivities jenga.nc --out out", lambda: gw.sensitivities(gw.load("jenga.nc"))


def sampling(is_large: bool) -> Jobs:
    write_table(Path("table.csv"), "dna", *((7, 10_000) if is_large else (4, 200)))
    data = gw.read_measurements("table.csv")
    yield "sample table.csv --out mcmc.nc", lambda: gw.sample(gw.build_model(data))
    yield (
        "sample table.csv --model global-epistasis --out curve.nc",
        lambda: gw.sample(gw.build_model(data, model="global-epistasis")),
    )
    fit = gw.fit(data, "jenga")
    yield (
        "validate table.csv --kernel jenga",
        lambda: gw.validate(fit, gw.sample(gw.models.weight_space(data, fit.prior))),
    )
    yield "diagnose mcmc.nc", lambda: gw.diagnose(gw.load("mcmc.nc"))
    yield (
        "compare mcmc.nc curve.nc",
        lambda: gw.compare({path: gw.load(path) for path in ("mcmc.nc", "curve.nc")}),
    )
    yield from questions("mcmc.nc", data)
    yield "gw.raw_weights", lambda: gw.load("mcmc.nc").raw_weights(100)
    yield from plots("mcmc.nc", "trace rank ess forest energy predictive-check loo-pit")


def gauges(is_large: bool) -> Jobs:
    rng, gauge = np.random.default_rng(5), gw.Gauge.zero_sum()
    long, short = (gw.Space.of("protein", 60 if is_large else 8), gw.Space.of("dna", 3))
    labels = gw.Features.up_to(long, long.mask, 2).labels
    weights = pd.Series(rng.normal(size=len(labels)), pd.Index(labels, name="feature"), name="mean")
    weights.to_csv("weights.csv")
    yield "fix-gauge weights.csv --gauge zero-sum --out out", lambda: gw.fix_gauge(weights, gauge)
    fields = rng.normal(size=long.mask.shape)
    couplings = rng.normal(size=(long.length * (long.length - 1) // 2, 20, 20))
    yield "gw.fix_pairwise", lambda: gw.fix_pairwise(long, 0, fields, couplings, gauge)
    whole = gw.Space.of("dna", 10) if is_large else short
    tensor = rng.normal(size=whole.sizes + 1)
    yield "gw.fix_all_order", lambda: gw.fix_all_order(whole, tensor, gauge)
    write_table(Path("table.csv"), "dna", *((5, 1000) if is_large else (3, 60)))
    data = gw.read_measurements("table.csv")
    kernel = gw.ProductKernel.geometric(data.space, 0.5)
    regularizer = gw.Regularizer.for_prior(kernel, gauge.on(data.space))
    yield "gw.penalised_function", lambda: gw.penalised_function(data, kernel, 0.1)
    yield "gw.penalised_weights", lambda: gw.penalised_weights(data, regularizer, 0.1)
    for name in ("dense", "sparse", "induced_covariance", "correlation_decay", "selected_gauge"):
        yield f"gw.Regularizer.{name}", getattr(regularizer, name)
    graded = gw.GradedKernel.variance_components(data.space, kernel.variance_by_order())
    yield "gw.has_diagonal_regularizer", lambda: gw.regularizers.has_diagonal_regularizer(graded)


def write_family(name: str, length: int, rows: int, seed: int) -> None:
    alignment, structure = contacts.simulate_family(length, rows, seed=seed)
    Path(f"{name}.aln").write_text("\n".join(alignment.space.decode(alignment.codes)))
    residues = gemmi.expand_one_letter_sequence(alignment.query, gemmi.ResidueKind.AA)
    places = zip(residues, structure.coordinates, strict=True)
    atoms = [
        f"ATOM  {k:5}  {atom}  {residue} A{k:4}    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00           C"
        for k, (residue, (x, y, z)) in enumerate(places, 1)
        for atom in ("CA", "CB")
    ]
    Path(f"{name}.pdb").write_text("\n".join(atoms))


def contact_maps(is_large: bool) -> Jobs:
    write_family("family", *((250, 5000) if is_large else (40, 300)), seed=5)
    names = [f"f{k}" for k in range(4)]
    for seed, name in enumerate(names):
        write_family(name, *((100, 2000) if is_large else (30, 300)), seed=seed)
    Path("index.csv").write_text("\n".join(["id", *names]))
    families, predict = contacts.read_families("."), "contacts predict family.aln --out out"
    yield "gw.read_alignment", lambda: contacts.read_alignment("family.aln")
    yield predict, lambda: contacts.contact_table("family.aln")
    yield f"{predict} --distances", lambda: contacts.contact_table("family.aln", distances=True)
    yield (
        f"{predict} --method contrastive-divergence",
        lambda: contacts.contact_table("family.aln", method="contrastive-divergence"),
    )
    prediction = contacts.predict("family.aln")
    yield "gw.read_structure", lambda: contacts.read_structure("family.pdb", prediction.alignment)
    yield "gw.plot_contacts", lambda: contacts.plot_contacts(prediction).savefig(io.BytesIO())
    yield "gw.couplings", lambda: prediction.couplings(1, 20)
    yield "gw.write_rr", lambda: prediction.write_rr("out.rr")
    yield "contacts train . --out out", lambda: contacts.train(families)
    yield "contacts evaluate .", lambda: contacts.evaluate(families)
    files = [f"{name}.aln" for name in names]
    yield f"batch contacts {' '.join(files)} --out a", lambda: gw.batch.contacts(files, "b")


def sweep(jobs: Jobs, size: str, launcher: Executor) -> None:
    for line, function in jobs:
        figures = {}
        if not line.startswith("gw."):
            command = launcher.submit(run, GAUGEWISE, *line.split(), statuses=(0, 3)).result()
            figures = {"command_s": command.seconds, "gb": command.gigabytes}
        start = time.perf_counter()
        function()
        show(size=size, job=line, python_s=time.perf_counter() - start, **figures)


if __name__ == "__main__":
    groups = {"fitting": fitting, "sampling": sampling, "gauges": gauges, "contacts": contact_maps}
    choices = [f"{group}-{size}" for group in groups for size in ("small", "large")]
    warnings.simplefilter("ignore")
    # A child's peak memory starts at its parent's, so a small process starts the commands.
    with ProcessPoolExecutor(1) as launcher:
        for choice in parser(__doc__, *choices).parse_args().jobs:
            group, size = choice.split("-")
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                launcher.submit(os.chdir, scratch).result()
                sweep(groups[group](size == "large"), size, launcher)
