"""Every solver against dense algebra."""

import math

import brute
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.analytic.solvers import blocked, design
from gaugewise.core.features import Features
from gaugewise.core.gauges import Gauge
from gaugewise.core.prior import Prior
from gaugewise.core.rows import Rows
from gaugewise.core.space import Space

CASES = [
    *((k, s) for k in brute.KERNELS for s in ("dense", "grid", "weight-space", "blocked")),
    *((k, "near-reference") for k in brute.PRODUCT_KERNELS),
]
SPACE = Space(["ABC", "01", "WXYZ", "PQ"])


def problem(name, solver, *, unseen=False, mean_var=4.0, space=SPACE):
    rng = np.random.default_rng(1)
    kernel, matrix = brute.kernel_and_matrix(name, space, rng)
    everything = np.array(brute.sequences(space))
    allowed = np.ones(len(everything), bool)
    if unseen:  # One site is constant, and another lacks a letter.
        allowed = (everything[:, 1] == 0) & (everything[:, 2] != 1)
    pool = np.flatnonzero(allowed)
    if solver == "near-reference":
        pool = np.flatnonzero(allowed & ((everything != 0).sum(axis=1) <= 2))
    data, cells = brute.measurements(space, rng, 70, pool)
    prior = Prior(kernel, noise_var=0.05, y_var_scale=0.7, mean=1.2, mean_var=mean_var)
    return GaussianProcess(data, prior, solver), *brute.posterior(matrix, cells, data, prior)


def check_rows(fit, rows, matrix, mean, covariance):
    table, expected = fit.summary(rows), matrix @ covariance @ matrix.T
    assert_allclose(table["mean"], matrix @ mean, atol=1e-9, rtol=0)
    assert_allclose(table["sd"] ** 2, np.diag(expected), atol=1e-9, rtol=0)
    assert_allclose(fit.covariance(rows), expected, atol=1e-9, rtol=0)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(blocked, "TILE", 16)


@pytest.mark.parametrize(("name", "solver"), CASES)
def test_weights_equal_dense_algebra(name, solver):
    fit, mean, covariance, evidence = problem(name, solver)
    rng = np.random.default_rng(2)
    uneven = [rng.dirichlet(np.ones(size)) for size in SPACE.sizes]
    point_mass = [np.eye(size)[-1] for size in SPACE.sizes]
    features = Features(SPACE, brute.words(SPACE))
    for lam, pi in [
        (0, uneven),
        (0.6, uneven),
        (2.5, point_mass),
        (math.inf, uneven),
        (math.inf, point_mass),
    ]:
        rows = features.rows(Gauge.lambda_pi(lam, pi).on(SPACE))
        check_rows(fit, rows, brute.function_to_weights(SPACE, lam, pi), mean, covariance)
    if solver not in ("grid", "blocked"):
        assert fit.log_evidence == pytest.approx(evidence, abs=1e-9)


@pytest.mark.parametrize(("name", "solver"), CASES)
@pytest.mark.parametrize("mean_var", [0.0, 4.0])
def test_unseen_letters_and_arbitrary_rows(name, solver, mean_var):
    fit, mean, covariance, _ = problem(name, solver, unseen=True, mean_var=mean_var)
    check_rows(fit, Rows.sequences(SPACE, SPACE.all_codes()), np.eye(len(mean)), mean, covariance)
    factors = np.random.default_rng(3).normal(size=(40, *SPACE.mask.shape))
    matrix = np.array(
        [
            brute.kron([f[:size] for f, size in zip(row, SPACE.sizes, strict=True)])
            for row in factors
        ]
    )
    check_rows(fit, Rows.from_factors(SPACE, factors), matrix, mean, covariance)


@pytest.mark.parametrize(
    ("name", "solver"),
    [("product", s) for s in ("dense", "grid", "near-reference", "blocked")]
    + [("pairwise", "weight-space"), ("sum", "grid")],
)
def test_draws_lie_in_the_gauge_and_have_the_right_moments(name, solver):
    fit, mean, covariance, _ = problem(name, solver, unseen=True)
    pi = [np.arange(1.0, size + 1) / (size * (size + 1) / 2) for size in SPACE.sizes]
    rows = Features(SPACE, brute.words(SPACE)).rows(Gauge.lambda_pi(1.5, pi).on(SPACE))
    matrix, count = brute.function_to_weights(SPACE, 1.5, pi), 3000
    draws = fit.draws(rows, count, seed=4)
    assert_allclose(draws @ (matrix @ brute.one_hot(SPACE)).T, draws, atol=1e-7)
    exact = matrix @ covariance @ matrix.T
    sd = np.sqrt(np.diag(exact))
    assert np.abs((draws.mean(axis=0) - matrix @ mean) / sd).max() < 4.5 / np.sqrt(count)
    error = np.sqrt((np.outer(sd, sd) ** 2 + exact**2) / count)
    assert np.abs((np.cov(draws.T) - exact) / error).max() < 5.5
    assert np.abs((np.cov(draws.T) - 1.3 * exact) / error).max() > 5.5


@pytest.mark.parametrize(
    ("name", "solver"),
    [("product", s) for s in ("dense", "near-reference", "blocked")] + [("gnk", "weight-space")],
)
def test_leave_one_out_equals_refitting_without_the_sequence(name, solver):
    fit, *_ = problem(name, solver)
    mean, variance = fit.conditioned.leave_one_out()
    for row in range(0, len(fit.data), 9):
        others = fit.data.take(fit.data.group != fit.data.group[row])
        refit = GaussianProcess(others, fit.prior, "dense").predict_codes(fit.data.codes[[row]])
        assert_allclose([mean[row], variance[row]], [refit["mean"][0], refit["sd"][0] ** 2])


@pytest.mark.parametrize("name", ["additive", "pairwise", "neighbour", "gnk"])
def test_the_sparse_design_equals_dense_algebra(name, monkeypatch):
    monkeypatch.setattr(design, "_SPARSE", 1.0)
    fit, mean, covariance, evidence = problem(name, "weight-space", unseen=True)
    assert isinstance(fit.conditioned.solver._design, design.SparseDesign)
    check_rows(fit, Rows.sequences(SPACE, SPACE.all_codes()), np.eye(len(mean)), mean, covariance)
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-9)
    dense = GaussianProcess(fit.data, fit.prior, "dense")
    assert_allclose(fit.conditioned.leave_one_out(), dense.conditioned.leave_one_out())
