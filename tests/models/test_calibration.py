"""Simulation-based calibration: the truth must rank uniformly among the posterior's draws.

Truths and data are simulated here with NumPy and SciPy, not by the models under test.
"""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import gaugewise as gw
from gaugewise.models.description import description_of
from gaugewise.models.sampler import draw_samples

pytestmark = pytest.mark.slow

SPACE = gw.Space(["ABC", "ABC", "01"])
CODES = np.tile(SPACE.all_codes(), (3, 1))
N, RUNS, THINNED = len(CODES), 60, 40
DEPTH = np.tile([8, 20, 40], N // 3)
likelihoods = gw.likelihoods


def positive(typical, spread=0.4, lower=0.0):
    return gw.Parameter("log", typical, (0.0,) * np.ndim(typical) + (spread,), lower)


def real(typical, spread):
    return gw.Parameter("identity", typical, (spread,))


NOISE = {"noise_var": positive(0.1)}
SIGMOID = {"bottom": real(0.0, 0.3), "height": positive(3.0, 0.2), "noise_var": positive(0.1)}
SPLINE = {"level": real(0.0, 0.5), "slopes": positive(np.ones(9)), **NOISE}
GEOMETRIC = {"variance": positive(1.0), "beta": gw.Parameter("logit", 0.6, (0.6,))}
ADDITIVE = {"variances": positive(np.array([0.3, 1.0]))}
FAMILIES = {
    "unknown hyperparameters": ("geometric", {**GEOMETRIC, **NOISE}, {}),
    "variance components": (
        "vc",
        {"variances": positive(np.array([0.5, 1, 0.5, 0.2])), **NOISE},
        {},
    ),
    "student-t": (
        "additive",
        {**ADDITIVE, **NOISE, "nu": positive(4.0, lower=2.1)},
        {"likelihood": likelihoods.StudentT()},
    ),
    "censored": (
        "additive",
        {**ADDITIVE, **NOISE},
        {"likelihood": likelihoods.Censored(-0.7, 1.5)},
    ),
    "bernoulli": ("additive", ADDITIVE, {"likelihood": likelihoods.Bernoulli()}),
    "binomial": ("additive", ADDITIVE, {"likelihood": likelihoods.Binomial()}),
    "beta-binomial": (
        "additive",
        {**ADDITIVE, "concentration": positive(15.0)},
        {"likelihood": likelihoods.BetaBinomial()},
    ),
    "negative-binomial": (
        "additive",
        {**ADDITIVE, "dispersion": positive(0.1)},
        {"likelihood": likelihoods.NegativeBinomial()},
    ),
    "sort-seq": (
        "additive",
        {**ADDITIVE, "gaps": positive(np.ones(2))},
        {"likelihood": likelihoods.OrderedBins()},
    ),
    "sigmoid": ("additive", {**ADDITIVE, **SIGMOID}, {"curve": gw.curves.Sigmoid()}),
    "spline": ("additive", {**ADDITIVE, **SPLINE}, {"curve": gw.curves.Spline()}),
    "laplace": ("additive", {**ADDITIVE, **NOISE}, {"interactions": "laplace"}),
    "horseshoe": ("additive", {**ADDITIVE, **NOISE}, {"interactions": "horseshoe"}),
    "conditions": (
        "by-condition-1",
        {**ADDITIVE, "differences": positive(np.array([0.2, 0.2])), **NOISE},
        {},
    ),
}


def simulate(name, rng):
    """True parameters, the true latent, and a table."""
    kernel, priors, options = FAMILIES[name]
    truth = {
        key: p.constrain(p.centre + p.spreads[-1] * rng.normal(size=p.shape), np)
        for key, p in priors.items()
    }
    library = gw.Measurements.from_codes(SPACE, CODES, np.zeros(N)).library
    covariance = gw.families.as_family(kernel).kernel(truth, library).dense()
    latent = rng.multivariate_normal(np.zeros(18), covariance + 0.25, method="eigh")
    if "interactions" in options:
        latent += sparse_function(name, rng)
    if name == "spline":
        latent = (latent - latent.mean()) / latent.std()
    eta, columns = np.tile(latent, 3), {}
    if name == "sigmoid":
        eta = truth["bottom"] + truth["height"] * expit(eta)
    if name == "spline":
        paths = np.linspace(0, eta, 400)
        eta = truth["level"] + np.trapezoid(
            np.interp(paths, np.linspace(-3, 3, 9), truth["slopes"]), paths, axis=0
        )
    noise = rng.standard_t(truth["nu"], N) if name == "student-t" else rng.normal(size=N)
    y = eta + np.sqrt(truth.get("noise_var", 1)) * noise
    if name == "censored":
        y = np.clip(y, -0.7, 1.5)
    elif name == "bernoulli":
        y = rng.binomial(1, expit(eta))
    elif name == "binomial":
        columns = {"successes": rng.binomial(DEPTH, expit(eta)), "trials": DEPTH}
    elif name == "beta-binomial":
        a, b = truth["concentration"] * expit([eta, -eta])
        columns = {"successes": stats.betabinom.rvs(DEPTH, a, b, random_state=rng), "trials": DEPTH}
    elif name == "negative-binomial":
        shape, mean = 1 / (truth["dispersion"] + 1 / (DEPTH + 0.5)), (DEPTH + 0.5) * np.exp(eta)
        columns = {
            "input_count": DEPTH,
            "selected_count": rng.negative_binomial(shape, shape / (shape + mean)),
        }
    elif name == "sort-seq":
        cuts = np.r_[0, np.cumsum(truth["gaps"])]
        cells = [
            np.digitize(rng.logistic(e, size=d), cuts - cuts.mean())
            for e, d in zip(eta, DEPTH, strict=True)
        ]
        columns = {f"bin_{b}": [np.sum(row == b) for row in cells] for b in range(4)}
    return truth, latent, gw.Measurements.from_codes(SPACE, CODES, y, columns=columns)


def sparse_function(name, rng):
    codes = SPACE.all_codes()
    features = [
        (codes[:, p] == a) & (codes[:, q] == b)
        for p, q in itertools.combinations(range(3), 2)
        for a in range(SPACE.sizes[p])
        for b in range(SPACE.sizes[q])
    ]
    count = len(features)
    if name == "laplace":
        return rng.laplace(0, abs(rng.normal(0, 0.25)), count) @ features
    local = 3 / (count - 3) / np.sqrt(N) * abs(rng.standard_cauchy() * rng.standard_cauchy(count))
    slab = stats.invgamma.rvs(2, scale=2, random_state=rng)
    return rng.normal(0, (local**-2 + 1 / slab) ** -0.5) @ features


def smallest_p_value(name, shift=0.0, runs=RUNS):
    """Of the tests that each quantity's ranks are uniform. `shift` gives the model wrong priors."""
    kernel, priors, options = FAMILIES[name]
    wrong = {
        key: gw.Parameter(p.link, p.constrain(p.centre + shift, np), p.spreads, p.lower)
        for key, p in priors.items()
    }
    mean = {} if name == "spline" else {"mean": real(0.0, 0.5)}
    if "interactions" in options:
        options = {**options, "interaction_unit": 1.0}
    rng, ranks = np.random.default_rng(7), []
    while len(ranks) < runs:
        truth, latent, data = simulate(name, rng)
        if name == "censored" and not ((data.y > -0.7) & (data.y < 1.5)).any():
            continue  # Selecting on the data alone leaves the posterior, and so the ranks, intact.
        model = gw.models.regression(data, kernel, priors=wrong | mean, **options)
        tree = draw_samples(model, 400, 300, 1, len(ranks), 0.9)
        fit = gw.SampledFit(description_of(model), tree)
        drawn = fit.draws(gw.Rows.sequences(SPACE, SPACE.all_codes()), THINNED)
        found = [
            (drawn[:, 0] < latent[0]).sum(),
            (drawn[:, 7] - drawn[:, 16] < latent[7] - latent[16]).sum(),
        ]
        for key, value in truth.items():
            draws = fit.values[key].reshape(400, -1)[:: 400 // THINNED, -1]
            found.append((draws < np.ravel(value)[-1]).sum())
        ranks.append(found)
    uniform = (np.array(ranks) + rng.random(np.shape(ranks))) / (THINNED + 1)
    folded = np.abs(2 * uniform - 1)  # Sensitive to a posterior that is too wide or too narrow.
    p_values = [stats.kstest(column, "uniform").pvalue for column in np.hstack([uniform, folded]).T]
    return min(p_values) * len(p_values)


@pytest.mark.parametrize("name", FAMILIES)
def test_ranks_are_uniform_and_are_not_under_a_wrong_model(name):
    assert smallest_p_value(name) > 0.001
    assert smallest_p_value(name, shift=1.5, runs=25) < 0.001
