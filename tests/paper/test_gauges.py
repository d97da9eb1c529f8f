"""The lambda-pi family and the coefficient systems of Table 1."""

import itertools
import math

import brute
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paper import cases
from paper.cases import close, lambdas, make_pi, pi_kinds, rngs, spaces

import gaugewise as gw

quick = settings(max_examples=30)


def check(table, matrix, mean, covariance):
    close(table["mean"], np.atleast_2d(matrix) @ mean)
    close(table["sd"] ** 2, np.diag(np.atleast_2d(matrix) @ covariance @ np.atleast_2d(matrix).T))
    close(table["upper"] - table["lower"], 2 * 1.959963984540054 * table["sd"])


@given(spaces(), lambdas, pi_kinds, rngs)
def test_projection(space, lam, kind, rng):
    pi = make_pi(space, kind, rng)
    matrix = gw.LinearGauge.of(gw.Gauge.lambda_pi(lam, pi).on(space)).projection
    close(matrix, cases.projection(space, lam, pi))
    close(brute.one_hot(space) @ matrix, brute.one_hot(space))
    assert np.linalg.matrix_rank(matrix) == space.n_sequences
    other = gw.LinearGauge.of(gw.Gauge.lambda_pi(1.3, make_pi(space, "uneven", rng)).on(space))
    close(matrix @ other.projection, matrix)


@given(spaces(), lambdas, pi_kinds, rngs)
def test_marginalization(space, lam, kind, rng):
    pi, eta = make_pi(space, kind, rng), 1 if math.isinf(lam) else lam / (1 + lam)
    fixed = gw.fix_all_order(space, rng.normal(size=space.sizes + 1), gw.Gauge.lambda_pi(lam, pi))
    for site in range(space.length):
        along = np.moveaxis(fixed, site, -1)
        close(eta * along[..., 1:] @ pi[site], (1 - eta) * along[..., 0])


@quick
@given(spaces(), rngs)
def test_hierarchical_weights_are_conditional_means_and_best_approximations(space, rng):
    pi, phi, words = make_pi(space, "uneven", rng), brute.one_hot(space), brute.words(space)
    raw, chance = rng.normal(size=space.sizes + 1), cases.chances(space, pi)
    f, fixed = phi @ raw.ravel(), gw.fix_all_order(space, raw, gw.Gauge.hierarchical(pi)).ravel()
    within = ((words[:, None] == words) | (words == 0)).all(axis=2)
    close(within @ fixed, (chance * f) @ phi / (chance @ phi))
    close(fixed**2 @ (chance @ phi), chance @ f**2)
    low, root = cases.orders(space) <= 1, np.sqrt(chance)
    best = np.linalg.lstsq(root[:, None] * phi[:, low], root * f)[0]
    close(phi[:, low] @ fixed[low], phi[:, low] @ best)


@settings(max_examples=60)
@given(spaces(2), st.sampled_from(brute.KERNELS), lambdas, pi_kinds, rngs)
def test_posterior_of_lambda_pi_weights(space, name, lam, kind, rng):
    fit, mean, covariance = cases.fitted(space, name, rng)
    pi = make_pi(space, kind, rng)
    gauge, matrix = gw.Gauge.lambda_pi(lam, pi), brute.function_to_weights(space, lam, pi)
    names = cases.labels(space)
    check(fit.weights(gauge, None).set_index("feature").loc[names], matrix, mean, covariance)
    close(fit.weight_covariance(gauge, None).loc[names, names], matrix @ covariance @ matrix.T)


@quick
@given(spaces(2), st.sampled_from(["zero-sum", "hierarchical", "trivial"]), rngs)
def test_named_gauges(space, name, rng):
    fit, mean, covariance = cases.fitted(space, "product", rng)
    pi, distinct = make_pi(space, "uniform", rng), np.unique(fit.data.codes, axis=0)
    if name == "hierarchical":
        pi = [np.eye(a)[c].mean(axis=0) for c, a in zip(distinct.T, space.sizes, strict=True)]
    matrix = brute.function_to_weights(space, 0 if name == "trivial" else math.inf, pi)
    table = fit.weights(name, None).set_index("feature").loc[cases.labels(space)]
    check(table, matrix, mean, covariance)


@pytest.mark.parametrize(
    "system", ["wild-type", "background-averaged", "fourier", "walsh-hadamard"]
)
@quick
@given(space=spaces(2), name=st.sampled_from(brute.KERNELS), rng=rngs)
def test_systems_with_a_reference(system, space, name, rng):
    if system == "walsh-hadamard":
        space = cases.space_of([2] * space.length)
    fit, mean, covariance = cases.fitted(space, name, rng)
    reference = rng.integers(space.sizes).tolist()
    rows = cases.table_one(space, system, reference)
    table = fit.weights(gw.Gauge.named(system, wild_type=space.decode(reference)[0]), None)
    assert sorted(table["feature"]) == sorted(rows)
    check(table, np.array([rows[feature] for feature in table["feature"]]), mean, covariance)


@quick
@given(spaces(), rngs)
def test_fourier_rows_are_orthonormal_eigenvectors_of_the_laplacian(space, rng):
    gauge = gw.Gauge.fourier(space.decode(rng.integers(space.sizes))[0]).on(space)
    features = gw.Features.up_to(space, gauge.listed, None)
    matrix = features.rows(gauge).dense(space)
    close(matrix @ matrix.T, np.eye(space.n_sequences))
    edges = brute.pairwise_matrix(space, lambda x, y: np.not_equal(x, y).sum() == 1)
    eigenvalues = (features.words > 0) @ space.sizes
    close(matrix @ (np.diag(edges.sum(axis=1)) - edges), eigenvalues[:, None] * matrix)


def test_background_averaging_inverts_and_is_walsh_hadamard_rescaled():
    for space in (brute.MIXED, cases.space_of([2, 2, 2])):
        gauge = gw.Gauge.background_averaged(space.decode(space.sizes - 1)[0]).on(space)
        features = gw.Features.up_to(space, gauge.listed, None)
        matrix = features.rows(gauge).dense(space)
        codes, words = space.all_codes()[:, None], features.words
        inverse = np.where(words > 0, (codes == words - 1) - 1 / space.sizes, 1).prod(axis=2)
        close(inverse @ matrix, np.eye(space.n_sequences))
    walsh = features.rows(gw.Gauge.walsh_hadamard("BBB").on(space)).dense(space)
    close(matrix, (-2.0) ** features.orders[:, None] * 2**-1.5 * walsh)


@pytest.mark.parametrize("name", brute.KERNELS)
def test_effects_regions_contrasts_and_named_features(name):
    space, rng = brute.MIXED, np.random.default_rng(0)
    fit, mean, covariance = cases.fitted(space, name, rng)
    every = space.decode(np.array(brute.sequences(space)))
    at = dict(zip(every, np.eye(len(every)), strict=True))
    epistasis = at["C1Z"] - at["C1W"] - at["A1Z"] + at["A1W"]
    asked = ["A1C", "A1C:W3Z", ["W3Z", "A1C"], ("W", 3, "X"), "A1A"]
    rows = [at["C1W"] - at["A1W"], epistasis, epistasis, at["A1X"] - at["A1W"], 0 * epistasis]
    check(fit.effects(asked, "A1W"), rows, mean, covariance)

    pi = make_pi(space, "uneven", rng)
    for given_pi, chance in [("uniform", np.ones(len(every))), (pi, cases.chances(space, pi))]:

        def average(first, third, chance=chance):
            weights = chance * [x[0] in first and x[2] in third for x in every]
            return weights / weights.sum()

        table = fit.region_mean([{}, {1: "AB", 3: "Y"}], given_pi)
        check(table, [average("ABC", "WXYZ"), average("AB", "Y")], mean, covariance)
        effect = average("B", "XZ") - average("C", "XZ")
        check(fit.effects("C1B", {3: "XZ"}, given_pi), effect, mean, covariance)

    table = fit.contrast({"A0W": 2, "B1X": -0.5, "C1Z": 1}).to_frame().T
    check(table, 2 * at["A0W"] - 0.5 * at["B1X"] + at["C1Z"], mean, covariance)
    picked = [cases.labels(space).index(f) for f in ("1=B 3=Z", "constant", "2=1")]
    table = fit.weights(gw.Gauge.lambda_pi(2, pi), features=["3=z  1=B", "Constant", {2: "1"}])
    assert list(table["feature"]) == ["1=B 3=Z", "constant", "2=1"]
    check(table, brute.function_to_weights(space, 2, pi)[picked], mean, covariance)


def test_features_are_listed_by_order_and_read_back():
    space = gw.Space([["low", "very high"], "AC", "ACG"], ["heat", -2, 7])
    features = gw.Features.up_to(space, space.mask, 2)
    expected = [w for w in itertools.product(range(3), range(3), range(4)) if 0 in w]
    assert sorted(map(tuple, features.words.tolist())) == expected
    assert list(features.orders) == sorted(features.orders)
    assert "heat=very high -2=C" in features.labels
    assert (gw.Features.parse(space, features.labels).words == features.words).all()
    assert gw.Features.parse(space, {"heat": "low", 7: "G"}).labels == ["heat=low 7=G"]


def test_stops_have_weights_but_are_not_averaged_over():
    space = gw.Space.of("ACDE*", 1)
    fixed = gw.fix_gauge({"1=A": 4.0, "1=*": -9.0}, "zero-sum", alphabet=space)
    close(fixed[["constant", "1=A", "1=*"]], [1, 3, -10])
    assert "leaving out stops" in fixed.attrs["gauge"]
