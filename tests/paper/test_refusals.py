"""Requests that are too large, answers outside the range of doubles, and invalid input."""

import math
import tracemalloc

import brute
import numpy as np
import pytest
from paper import cases

import gaugewise as gw
from gaugewise import regularizers

LONG = gw.Space.of("protein", 240)
SMALL = gw.Space.of("dna", 3)
KERNELS = {
    "product": lambda space: gw.ProductKernel.geometric(space, 0.95),
    "graded": lambda space: gw.GradedKernel.variance_components(space, np.ones(space.length + 1)),
    "additive": lambda space: gw.GradedKernel.variance_components(space, [1, 1]),
    "subsets": lambda space: gw.SubsetKernel.neighbour(space, [1, 1, 1]),
    "sum": lambda space: KERNELS["additive"](space) + KERNELS["product"](space),
}
SOLVERS = [
    *((k, s) for k in KERNELS for s in ("dense", "blocked", "grid", "weight-space")),
    ("product", "near-reference"),
]


def long_fit(name="product", solver="dense", space=LONG, **prior):
    """Double mutants of three sites, which every solver can take."""
    rng, codes = np.random.default_rng(0), np.zeros((30, space.length), np.int16)
    codes[:, :3] = rng.integers(3, size=(30, 3)) * (np.arange(30)[:, None] % 3 != np.arange(3))
    data = gw.Measurements.from_codes(space, codes, rng.normal(size=30), lists_whole_alphabet=True)
    return gw.GaussianProcess(data, gw.Prior(KERNELS[name](space), 0.1, **prior), solver)


def test_too_many_coefficients_are_refused_before_any_work(monkeypatch):
    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "1")
    fit = long_fit()
    count = sum(math.comb(240, k) * 20**k for k in range(4))
    tracemalloc.start()
    with pytest.raises(gw.LimitError, match=rf"{count:,} coefficients.*order 1 or less \(4,801"):
        fit.weights("zero-sum", 3)
    with pytest.raises(gw.LimitError, match=r"2\.2e317 coefficients.*name the features"):
        fit.weights("zero-sum", None)
    with pytest.raises(gw.LimitError, match=r"2\.2e317 weights.*hierarchical gauge"):
        gw.fix_gauge({"1=A": 1}, gw.Gauge.lambda_pi(1), alphabet=LONG)
    regularizer = gw.Regularizer.for_prior(fit.prior.kernel, "zero-sum")
    for form in (regularizer.dense, regularizer.sparse, regularizer.operator):
        with pytest.raises(gw.LimitError, match=r"2\.2e317 weights.*single entries"):
            form()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert "conditioned" not in vars(fit)


def check_scaled(table, expected, power):
    for column in ("mean", "sd", "lower", "upper"):
        found = table[column] * 10 ** (table["log10_scale"] - power)
        assert ((found - expected[column]).abs() < 1e-5 * expected["sd"]).all()


def logs(table, column):
    return np.log10(np.abs(table[column])) + table.get("log10_scale", 0)


@pytest.mark.parametrize(("name", "solver"), SOLVERS)
@pytest.mark.parametrize("mean_var", [0, 1])
def test_weights_below_doubles_are_refused_or_rescaled(name, solver, mean_var):
    """A free site brings a factor of eta, so these are rows of ordinary size times eta ** 49."""
    space, eta = gw.Space.of("dna", 50), 1e-8
    gauge, features = gw.Gauge.lambda_pi(eta / (1 - eta)), ["constant", "2=C"]
    fit, plain = (
        long_fit(name, own, space, mean=0.5 * mean_var, mean_var=mean_var)
        for own in (solver, "dense")
    )
    for question in (fit.weights, fit.weight_covariance, fit.weight_draws):
        with pytest.raises(gw.RangeError, match="rescale"):
            question(gauge, features=features)
    with pytest.raises(gw.RangeError):
        fit.means(gw.Features.parse(space, features).rows(gauge.on(space)))
    factors = np.full((2, 50, 4), 1 / 4)
    factors[:, 1] = np.full(4, eta / 4), np.eye(4)[1] - eta / 4
    table = fit.weights(gauge, features=features, rescale=True)
    check_scaled(table, plain.summary(gw.Rows.from_factors(space, factors)), 49 * math.log10(eta))


@pytest.mark.parametrize("name", KERNELS)
def test_fourier_coefficients_above_doubles_are_refused_or_rescaled(name):
    fit = long_fit(name, space=gw.Space.of("protein", 500), mean_var=1)
    with pytest.raises(gw.RangeError, match=r"about 1e32\d"):
        fit.weights("fourier", 0)
    table = fit.weights("fourier", 0, rescale=True)
    check_scaled(table, fit.weights("zero-sum", 0), 250 * math.log10(20))


@pytest.mark.parametrize("name", KERNELS)
def test_no_lambda_gives_a_silent_zero_or_infinity(name):
    fit, answered = long_fit(name, mean_var=1), 0
    for lam in np.geomspace(0.04, 0.07, 6):
        try:
            table = fit.weights(gw.Gauge.lambda_pi(lam), features=["constant", "1=C 2=D"])
        except gw.RangeError:
            continue
        answered += 1
        assert (np.abs(logs(table, "sd")) < 307).all()
        assert (np.abs(logs(table, "mean")) < 308).all()
    assert 0 < answered < 6


def test_a_weight_that_the_prior_forbids_is_an_exact_zero():
    table = long_fit("additive", mean_var=1).weights("zero-sum", features="1=C 2=D")
    assert table[["mean", "sd"]].to_numpy().tolist() == [[0, 0]]


def test_other_numbers_beyond_doubles():
    space = gw.Space.of("protein", 500)
    whole = dict.fromkeys(space.positions, "A")
    graded, rough = KERNELS["graded"](space), gw.ProductKernel.geometric(space, 0.01)
    for question in (
        lambda: graded.lambdas,
        lambda: gw.GradedKernel.from_lambdas(space, np.ones(501)),
        lambda: gw.Regularizer.for_prior(graded, "zero-sum").entry(whole, "constant"),
        lambda: gw.Regularizer.for_prior(rough, "zero-sum").entry("1=A", "2=C"),
        lambda: gw.Regularizer.lambda_pi(space, 1).kernel,
        lambda: gw.Regularizer.lambda_pi(space, 1).entry(whole, whole),
        lambda: gw.fix_gauge({"1=A": 1}, "fourier", alphabet=space),
        lambda: gw.fix_gauge({"1=A": 1}, gw.Gauge.lambda_pi(0.1), alphabet=space, features="1=A"),
    ):
        with pytest.raises(gw.RangeError):
            question()


def small_fit():
    return cases.fitted(SMALL, "geometric", np.random.default_rng(0))[0]


ADDITIVE = gw.GradedKernel.variance_components(SMALL, [1, 1])
GAPPED = gw.GradedKernel.variance_components(SMALL, [1, 0, 1, 1])
BINARY = gw.Space.of("binary", 1)
INVALID = {
    "beta must lie between": lambda: gw.ProductKernel.geometric(SMALL, 1.2),
    "position 2 is not positive definite": lambda: gw.ProductKernel.connectedness(
        SMALL, [0, -0.4, 0]
    ),
    "position 1 is not positive definite": lambda: gw.ProductKernel.jenga(SMALL, 0.6, sign=-1),
    "not symmetric": lambda: gw.ProductKernel(BINARY, [[[1, 0.5], [0, 1]]]),
    "needs a 4 by 4": lambda: gw.ProductKernel(SMALL, [np.eye(3)] * 3),
    "one number": lambda: gw.ProductKernel.geometric(SMALL, 0.5, [1, 2]),
    "not negative": lambda: gw.GradedKernel.variance_components(SMALL, [1, -1]),
    "must be numbers": lambda: gw.GradedKernel.variance_components(SMALL, "abc"),
    "at most 3": lambda: gw.GradedKernel.from_lambdas(SMALL, np.ones(5)),
    "order 1 would have a negative": lambda: gw.GradedKernel.from_covariances(BINARY, [1, 2]),
    "no position 9": lambda: gw.SubsetKernel.gnk(SMALL, [[1, 9]]),
    "same space": lambda: ADDITIVE + gw.ProductKernel.geometric(BINARY, 0.5),
    "Unknown gauge": lambda: gw.Gauge.named("zero"),
    "between 0 and infinity": lambda: gw.Gauge.lambda_pi(math.nan),
    "needs a lambda": lambda: gw.Gauge.named("lambda-pi"),
    "sets its own pi": lambda: gw.Gauge.named("zero-sum", pi="library"),
    "sum to 1": lambda: gw.Gauge.hierarchical([0.5, 0.5, 0.5, -0.5]).on(SMALL),
    "2 numbers for the 4": lambda: gw.Gauge.hierarchical([0.5, 0.5]).on(SMALL),
    "given for 2 sites": lambda: gw.Gauge.hierarchical([[0.25] * 4] * 2).on(SMALL),
    "Cannot read pi None": lambda: gw.Gauge.hierarchical(None),
    "Cannot read pi 0.5": lambda: gw.Gauge.hierarchical([0.5, [1, 0], [1, 0]]).on(SMALL),
    "needs a wild type": lambda: gw.Gauge.wild_type().on(SMALL),
    "has length 2": lambda: gw.Gauge.wild_type("AC").on(SMALL),
    "two letters a site": lambda: gw.Gauge.walsh_hadamard().on(SMALL),
    "reference's letter": lambda: small_fit().weights(gw.Gauge.fourier("AAA"), features="1=A"),
    "Cannot read the feature 3": lambda: small_fit().weights(features=[3]),
    "background has C": lambda: small_fit().effects("A1G", "CCC"),
    "each once": lambda: small_fit().effects("C1G:C1T", "CCC"),
    "letters by position": lambda: small_fit().region_mean("ACG"),
    "a basis, not a gauge": lambda: gw.Regularizer.for_prior(ADDITIVE, "fourier"),
    "only in a hierarchical": lambda: gw.Regularizer.for_prior(ADDITIVE, gw.Gauge.lambda_pi(1)),
    "always zero": lambda: gw.Regularizer.for_prior(ADDITIVE, "zero-sum").entry("1=A 2=A", "1=A"),
    "it is singular": lambda: gw.Regularizer.for_prior(GAPPED, "zero-sum").dense(),
    "K.-1 does not exist": lambda: gw.Regularizer.for_prior(
        gw.ProductKernel.jenga(BINARY, 1.0, sign=-1), "zero-sum"
    ).dense(),
    "prior is improper": lambda: gw.Regularizer.lambda_pi(SMALL, 1, [1, 0, 0, 0]),
    "not positive definite, so": lambda: gw.Regularizer.from_matrix(BINARY, [1, 1, 0]),
    "not a gauge:": lambda: gw.LinearGauge.from_span(BINARY, [[1, 0], [-1, 1], [-1, 0]]),
    "one alphabet size": lambda: regularizers.has_diagonal_regularizer(
        gw.GradedKernel.variance_components(brute.MIXED, [1, 1])
    ),
    "spread to every order": lambda: gw.fix_pairwise(
        SMALL, 0, np.zeros((3, 4)), np.zeros((3, 4, 4)), gw.Gauge.lambda_pi(1)
    ),
    "need shape": lambda: gw.fix_pairwise(SMALL, 0, np.zeros(3), np.zeros((3, 4, 4)), "zero-sum"),
    "no library": lambda: gw.fix_all_order(BINARY, [1, 2, 3], "hierarchical"),
    "all be finite": lambda: gw.fix_all_order(BINARY, [1, 2, math.nan], "zero-sum"),
}


@pytest.mark.parametrize("cause", INVALID)
def test_invalid_input_is_named(cause):
    with pytest.raises(gw.InputError, match=cause):
        INVALID[cause]()
