"""Small tables drawn from known functions."""

import numpy as np
from scipy.special import expit

import gaugewise as gw


def landscape(space, rng, beta=0.7):
    """A function on the whole space, drawn from the geometric prior."""
    covariance = gw.ProductKernel.geometric(space, beta).dense()
    return np.linalg.cholesky(covariance) @ rng.normal(size=len(covariance))


def table(space=None, n=150, seed=0, noise=0.3, reported=False):
    """Measurements with repeats, and the true function at each row."""
    space, rng = space or gw.Space.of("dna", 3), np.random.default_rng(seed)
    cells = rng.integers(space.n_sequences, size=n)
    truth = 1 + landscape(space, rng)[cells]
    variances = noise**2 * (rng.uniform(0.2, 2, n) if reported else np.ones(n))
    y = rng.normal(truth, np.sqrt(variances))
    data = gw.Measurements.from_codes(
        space, space.all_codes()[cells], y, variances if reported else None
    )
    return data, truth


def additive(length, n, seed=0, letters="dna", noise=0.3):
    """Random long sequences under an additive function, and its zero-sum effects."""
    space, rng = gw.Space.of(letters, length), np.random.default_rng(seed)
    effects = rng.normal(size=(length, space.width)) / np.sqrt(length)
    effects -= effects.mean(axis=1, keepdims=True)
    codes = rng.integers(space.width, size=(n, length)).astype(np.int16)
    y = rng.normal(effects[np.arange(length), codes].sum(axis=1), noise)
    return gw.Measurements.from_codes(space, codes, y), effects


def assay(name, data, latent, rng):
    """The same sequences, as the assay of each model would report them."""
    n, columns = len(data), {}
    depth = rng.integers(10, 60, n)
    y = rng.normal(latent, 0.3)
    if name == "censored":
        y = np.clip(y, -0.8, 1.2)
    elif name == "student-t":
        y = latent + 0.3 * rng.standard_t(4, n)
    elif name == "global-epistasis":
        y = rng.normal(2 + 3 * expit(2 * latent), 0.15)
    elif name == "bernoulli":
        y = 1.0 * (rng.random(n) < expit(latent))
    elif name in ("binomial", "beta-binomial"):
        chance = (
            expit(latent)
            if name == "binomial"
            else rng.beta(30 * expit(latent), 30 * expit(-latent))
        )
        columns = {"successes": rng.binomial(depth, chance), "trials": depth}
        y = columns["successes"] / depth
    elif name == "negative-binomial":
        rate = rng.gamma(10, depth * np.exp(latent) / 10)
        columns = {"input_count": rng.poisson(depth), "selected_count": rng.poisson(rate)}
        y = np.log2((columns["selected_count"] + 0.5) / (columns["input_count"] + 0.5))
    elif name == "sort-seq":
        below = np.c_[np.zeros(n), expit(np.array([-1.2, 0.2, 1.0]) - latent[:, None]), np.ones(n)]
        reads = rng.multinomial(depth, np.diff(below))
        columns = {f"bin_{index}": reads[:, index] for index in range(4)}
        y = reads @ np.arange(4) / depth
    return gw.Measurements.from_codes(data.space, data.codes, y, columns=columns)
