"""Effective samples per second, against the dense PyMC model that one would write first.

    python benchmarks/sampling_speed.py [JOB ...]

Both sides use nutpie with 2 chains, and compilation is left out. ESS is the lowest bulk ESS among
the zero-sum weights of order 2 or less. The baseline has one standard normal for each one-hot
weight, and the product of a dense design matrix and a dense root of the Theorem 1 prior.
"""

import time
import tracemalloc
import warnings

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from common import parser, read, show, split
from threadpoolctl import threadpool_limits

import gaugewise as gw
from gaugewise.core.expansion import Expansion
from gaugewise.models.description import description_of
from gaugewise.models.sampler import draw_samples

DRAWS = 1000


def simulated(length: int) -> gw.Measurements:
    """Every DNA sequence of this length, measured once."""
    space, rng = gw.Space.of("dna", length), np.random.default_rng(0)
    root = np.linalg.cholesky(gw.ProductKernel.geometric(space, 0.6).dense())
    y = rng.normal(root @ rng.normal(size=len(root)), 0.3)
    return gw.Measurements.from_codes(space, space.all_codes(), y)


def lowest_ess(weights: np.ndarray) -> float:
    """Of (weights, chains, draws)."""
    return float(array_stats.ess(weights[weights.std(axis=(1, 2)) > 1e-9], method="bulk").min())


def ours(model: pm.Model, order: int) -> tuple[float, float]:
    draw_samples(model, 10, 10, 2, 0, None)  # Compiles it.
    start = time.perf_counter()
    tree = draw_samples(model, DRAWS, None, 2, 0, None)
    seconds = time.perf_counter() - start
    draws = gw.SampledFit(description_of(model), tree).weight_draws("zero-sum", order)
    return lowest_ess(draws.to_numpy().T.reshape(-1, 2, DRAWS)), seconds


def dense(model: pm.Model, job: str, order: int, draws: int) -> tuple[float, float]:
    description = description_of(model)
    data, prior = description.data, description.prior
    gauge = gw.Gauge.zero_sum().on(data.library)
    regularizer = gw.Regularizer.for_prior(prior.kernel, gauge)
    expansion = Expansion.one_hot(data.space, regularizer.features.words)
    design = expansion.loadings(gw.Rows.sequences(data.space, data.codes))
    root = np.linalg.cholesky(np.linalg.inv(regularizer.dense()))
    with pm.Model() as baseline:
        scale = 1.0 if job.startswith("dna") else pm.LogNormal("scale", 0, 1)
        z = scale * pm.Normal("z", shape=len(root))
        pm.Deterministic("w", pt.dot(root, z))
        latent = pt.dot(design @ root, z)
        if prior.mean_var:
            latent += pm.Normal("mean", prior.mean, prior.mean_var**0.5)
        if job.startswith("counts"):
            before, after = data.columns["input_count"] + 0.5, data.columns["selected_count"]
            shape = 1 / (pm.LogNormal("dispersion", -2.3, 1.5) + 1 / before)
            pm.NegativeBinomial("y", mu=before * pt.exp(latent), alpha=shape, observed=after)
        else:
            if job == "global-epistasis":
                low, span = np.quantile(data.y, 0.05), np.ptp(data.y)
                height = pm.LogNormal("height", np.log(span), 0.5)
                latent = pm.Normal("bottom", low, span / 2) + height * pt.sigmoid(latent)
            noise = prior.noise_var if job.startswith("dna") else pm.LogNormal("noise", -2, 3)
            pm.Normal("y", latent, pt.sqrt(noise), observed=data.y)
    compiled = nutpie.compile_pymc_model(baseline)
    with threadpool_limits(1):
        start = time.perf_counter()
        tree = nutpie.sample(
            compiled, draws=draws, tune=min(draws, 400), chains=2, seed=0, progress_bar=False
        )
        seconds = time.perf_counter() - start
    rows = gw.Features.up_to(data.space, gauge.listed, order).rows(gauge)
    weights = expansion.apply(rows, tree["posterior"]["w"].values.reshape(-1, len(root)).T)
    if prior.mean_var:
        weights[0] += tree["posterior"]["mean"].values.ravel()
    return lowest_ess(weights.reshape(-1, 2, draws)), seconds


def sub_library(
    table: pd.DataFrame, sites: list[int], letters: str | None = None
) -> gw.Measurements:
    """The rows that vary only at these sites, cut down to them, which the baseline can run."""
    chars = np.array([list(sequence) for sequence in table["sequence"]])
    usual = np.array(
        [max(sorted(set(column)), key=list(column).count) for column in chars[:2000].T]
    )
    kept = (np.delete(chars == usual, sites, axis=1)).all(axis=1)
    if letters:
        kept &= np.isin(chars[:, sites], list(letters)).all(axis=1)
    table = table[kept].assign(sequence=["".join(row) for row in chars[kept][:, sites]])
    alphabet = letters or "".join(sorted(set(chars[kept][:, sites].ravel())))
    return gw.read_measurements(table.drop(columns="y_var", errors="ignore"), alphabet=alphabet)


def long_sequences() -> None:
    space, rng = gw.Space.of("dna", 100), np.random.default_rng(0)
    codes = rng.integers(4, size=(2000, 100)).astype(np.int16)
    y = rng.normal(rng.normal(size=(100, 4))[np.arange(100), codes].sum(axis=1) / 10, 0.3)
    start = time.perf_counter()
    fit = gw.fit(gw.Measurements.from_codes(space, codes, y))
    middle = time.perf_counter()
    tracemalloc.start()
    count = len(fit.weights("zero-sum", 2))
    seconds, peak = time.perf_counter() - middle, tracemalloc.get_traced_memory()[1]
    show(
        job="2,000 of length 100",
        fit_s=middle - start,
        weights=count,
        weights_s=seconds,
        gb=peak / 1e9,
    )


if __name__ == "__main__":
    jobs = ("dna-4", "dna-5", "hyperparameters", "global-epistasis", "counts-4", "counts-5", "long")
    options = parser(__doc__, *jobs).parse_args()
    warnings.simplefilter("ignore")
    for job in options.jobs:
        if job == "long":
            long_sequences()
            continue
        if job.startswith("dna"):
            data = simulated(int(job[-1]))
            model = gw.models.weight_space(
                data, gw.Prior(gw.ProductKernel.geometric(data.space, 0.6), 0.09)
            )
        elif job == "hyperparameters":
            data = sub_library(read(options.data, "pard3"), [0, 1, 2], "ADEKLSW")
            model = gw.build_model(data, "geometric", {"beta": 0.7}, sample_hyperparameters=True)
        elif job == "global-epistasis":
            data = sub_library(split(read(options.data, "amyloid"))[0], list(range(28, 42)))
            model = gw.build_model(data, model="global-epistasis")
        else:
            data = sub_library(read(options.data, "mpsa"), [0, 1, 2, 5, 6][: int(job[-1])])
            model = gw.build_model(data, "geometric", model="negative-binomial")
        order = 1 if job == "global-epistasis" else 2
        ess, seconds = ours(model, order)
        their_ess, their_seconds = dense(model, job, order, 200 if job.endswith("5") else DRAWS)
        show(
            job=job,
            rows=len(data),
            ess=ess,
            seconds=seconds,
            dense_ess=their_ess,
            dense_seconds=their_seconds,
            ratio=ess / seconds / (their_ess / their_seconds),
        )
